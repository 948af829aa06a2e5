"""New appearances for one boundary map."""

import math
from pathlib import Path
from typing import Unpack

import torch
from torch import Tensor

from animator import media
from animator.api.options import SampleOptions, as_paths, input_paths
from animator.api.outputs import Outcome
from animator.core.errors import AnimatorError
from animator.core.keywords import takes_options
from animator.core.options import AnyPath
from animator.face.densify import face_from_file
from animator.formats.files import check_output
from animator.formats.landmarks import LandmarkFile, read_landmarks
from animator.models.cvae import LandmarkScheme
from animator.models.registry import choose_weights, load_network
from animator.ops.sampling import resize
from animator.ops.tensors import make_grid
from animator.rendering.boundary import FACE, used_points
from animator.rendering.generated import GeneratedFace
from animator.runtime.devices import choose_compute
from animator.tracking.setup import MARK_BY_HAND, TrackerSetup

_TILE, _COLUMNS = 256, 4


@takes_options
def sample(source: AnyPath, output: AnyPath | None = None, **options: Unpack[SampleOptions]) -> Outcome:
    """Generate a sheet of new appearances for a photo's landmarks, by default as SOURCE--samples.png.

    Raises:
        AnimatorError: An input cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> sample("source.jpg", "samples.png", seed=1)
    """
    source, compute = Path(source), choose_compute(options["device"], "fp32")
    output, weights = Path(output or f"{source.stem}--samples.png"), as_paths(options["weights"])
    landmarks, pose, count = options["landmarks"], options["pose"], options["count"]
    picture = media.read_photo(source)
    check_output(output, inputs=[source, *input_paths(options)], overwrite=options["overwrite"])
    network = load_network(choose_weights(["cvae"], weights)["cvae"], compute.device, compute.dtype)
    scheme = network.config.scheme
    if landmarks is not None:
        given = read_landmarks(Path(landmarks))
        given.check_fits(picture)
        points = _in_scheme(given, scheme)
    elif scheme == FACE:
        points = TrackerSetup(compute, options["tracker"], options["face"]).locate(picture, source, MARK_BY_HAND)
    else:
        raise AnimatorError(f"{weights[0]} was trained on its own landmarks. Give the source's with `landmarks`.")
    shape = points if pose is None else _in_scheme(read_landmarks(Path(pose)), scheme)
    # A row at a time, so that more samples begin with the same ones.
    generator = torch.Generator().manual_seed(options["seed"])
    noise = torch.stack([torch.randn(network.config.code_size, generator=generator) for _ in range(count)])
    generated = GeneratedFace(network, picture.to(compute.device), points)
    samples = torch.cat([generated.sample(shape, part, options["variety"]) for part in noise.split(16)])
    columns = min(count, max(_COLUMNS, math.isqrt(count)))
    sheet = make_grid(samples, columns).cpu()
    media.write_photo(
        output, resize(sheet, columns * _TILE, math.ceil(count / columns) * _TILE), overwrite=options["overwrite"]
    )
    return Outcome(output, 1)


def _in_scheme(given: LandmarkFile, scheme: LandmarkScheme) -> Tensor:
    if scheme == FACE:
        return face_from_file(given)
    if len(given.points) < (needed := used_points(scheme)[-1] + 1):
        raise AnimatorError(f"{given.path} has {len(given.points)} points, and the model needs {needed}. Add the rest.")
    return given.points
