"""New appearances for one boundary map."""

import math
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.api.outputs import Outcome
from animator.core.errors import AnimatorError
from animator.core.options import MOST_SAMPLES, AnyPath, TrackerName, check_range
from animator.formats.files import check_output
from animator.formats.landmarks import LandmarkFile, read_landmarks
from animator.models.cvae import LandmarkScheme
from animator.models.registry import choose_weights, load_network
from animator.ops.sampling import resize
from animator.ops.tensors import make_grid
from animator.rendering.boundary import FACE, used_points
from animator.rendering.generated import GeneratedFace
from animator.runtime.devices import choose_compute
from animator.sources.opening import as_paths
from animator.tracking.setup import TrackerSetup

_TILE, _COLUMNS = 256, 4


def sample(
    source: AnyPath,
    output: AnyPath | None = None,
    *,
    count: int = 8,
    seed: int = 0,
    variety: float = 1,
    landmarks: AnyPath | None = None,
    pose: AnyPath | None = None,
    weights: AnyPath | None = None,
    tracker: TrackerName = "built-in",
    face: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Outcome:
    """A sheet of new appearances for the source's landmarks, by default SOURCE--samples.png.

    `variety` runs from 0, the source's own appearance, to 1, a stranger's. `pose` is a landmark file to draw in place
    of the source's own landmarks.
    """
    check_range("count", count, 1, MOST_SAMPLES)
    check_range("variety", variety, 0, 1)
    check_range("seed", seed, 0, 2**63)
    source, compute = Path(source), choose_compute(device, "fp32")
    output = Path(output or f"{source.stem}--samples.png")
    inputs = [source, *as_paths(landmarks), *as_paths(pose), *as_paths(weights)]
    picture = media.read_photo(source)
    check_output(output, inputs=inputs, overwrite=overwrite)
    network = load_network(choose_weights(["cvae"], as_paths(weights))["cvae"], compute.device, compute.dtype)
    scheme = network.config.scheme
    if landmarks is not None:
        given = read_landmarks(Path(landmarks))
        given.check_fits(picture)
        points = _in_scheme(given, scheme)
    elif scheme == FACE:
        points = TrackerSetup(compute, tracker, face).locate(picture, source)
    else:
        raise AnimatorError(f"{weights} was trained on its own landmarks. Give the source's with --landmarks.")
    shape = points if pose is None else _in_scheme(read_landmarks(Path(pose)), scheme)
    # A row at a time, so that more samples begin with the same ones.
    generator = torch.Generator().manual_seed(seed)
    noise = torch.stack([torch.randn(network.config.code_size, generator=generator) for _ in range(count)])
    generated = GeneratedFace(network, picture.to(compute.device), points)
    samples = torch.cat([generated.sample(shape, part, variety) for part in noise.split(16)])
    columns = min(count, max(_COLUMNS, math.isqrt(count)))
    sheet = make_grid(samples, columns).cpu()
    media.write_photo(output, resize(sheet, columns * _TILE, math.ceil(count / columns) * _TILE))
    return Outcome(output, 1)


def _in_scheme(given: LandmarkFile, scheme: LandmarkScheme) -> Tensor:
    if scheme == FACE:
        return given.face()
    if len(given.points) < (needed := used_points(scheme)[-1] + 1):
        raise AnimatorError(f"{given.path} has {len(given.points)} points, and the model needs {needed}. Add the rest.")
    return given.points
