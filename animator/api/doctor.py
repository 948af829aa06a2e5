"""Checks an installation, and gives the remedy for anything amiss."""

import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from importlib import metadata
from pathlib import Path
from typing import Literal

import torch

from animator.analysis.estimator import UnitEstimator
from animator.core.batches import Frames
from animator.core.cache import models_folder
from animator.core.errors import AnimatorError
from animator.core.options import Encoding, Precision
from animator.core.state import FaceState
from animator.face.fit import FaceFit
from animator.media import Destination, VideoReader
from animator.media.cameras import find_camera, list_cameras
from animator.media.codecs import working_codecs
from animator.models.face import load_face_model
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import REMIX_KINDS, choose_weights, load_network, load_render_networks
from animator.motion.sliders import apply_sliders, slider_table
from animator.rendering.renderer import Renderer
from animator.runtime.devices import Compute, choose_compute

_EXTRAS = {
    "studio": "starlette",
    "virtual-camera": "pyvirtualcam",
    "ray": "ray",
    "py-feat": "py-feat",
    "face-alignment": "face-alignment",
}
_FRAMES = 8
_REINSTALL_AV = 'Run: pip install --force-reinstall --only-binary av "av>=18,<20"'


@dataclass(frozen=True)
class Finding:
    """One line of the doctor's report."""

    subject: str
    status: Literal["ok", "absent", "broken"]  # what is absent is optional
    text: str


def examine(device: str = "auto", precision: Precision = "auto") -> Iterator[Finding]:
    """Run each check in turn, and yield what it found."""
    compute = choose_compute(device, precision)
    versions = f"animator {metadata.version('animator')}, Python {platform.python_version()}, torch {torch.__version__}"
    yield Finding("Versions", "ok", versions)
    types = f"{compute.dtype} and int8" if compute.is_quantised else compute.dtype
    yield Finding("Device", "ok", f"{compute.device} in {types}, {torch.get_num_threads()} CPU threads")
    checks: dict[str, Callable[[Compute], str]] = {
        "Encoders": _encoders,
        "Video": _video,
        "Models": _models,
        "Rendering": _rendering,
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, "ok", check(compute))
        except AnimatorError as error:
            yield Finding(subject, "broken", str(error))
        except Exception as error:  # naming it is this command's job
            yield Finding(subject, "broken", f'{error!r}. Try `device="cpu"`, or install animator again.')
    try:
        find_camera(None)
        yield Finding("Cameras", "ok", ", ".join(f"{each.number} ({each.name})" for each in list_cameras()))
    except AnimatorError as error:
        yield Finding("Cameras", "absent", str(error))
    for extra, package in _EXTRAS.items():
        try:
            yield Finding(extra, "ok", f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            yield Finding(extra, "absent", f'For this extra, run in animator\'s folder: pip install ".[{extra}]"')


def _encoders(compute: Compute) -> str:
    if "h264" not in (codecs := working_codecs()):
        raise AnimatorError(f"This FFmpeg cannot write H.264. {_REINSTALL_AV}")
    return ", ".join(codecs)


def _video(compute: Compute) -> str:
    """Frames of rising brightness go through an MP4 file."""
    pixels = torch.linspace(30, 220, _FRAMES).byte()[:, None, None, None].repeat(1, 256, 256, 3)
    written, rate = Frames(pixels, torch.arange(_FRAMES, dtype=torch.float64) / 25), Fraction(25)
    with tempfile.TemporaryDirectory() as folder:
        try:
            Destination(path := Path(folder, "trial.mp4"), Encoding(card=compute.card)).write([written], rate)
            with VideoReader(path) as reader:
                (read,) = reader.batches(_FRAMES)
            torch.testing.assert_close(read.pixels.float(), pixels.float(), atol=8, rtol=0)
            torch.testing.assert_close(read.times, written.times)
        except Exception as error:
            raise AnimatorError(f"A trial video could not be written and read: {error!r}. {_REINSTALL_AV}") from error
    return f"wrote and read {_FRAMES} frames of H.264 with av {metadata.version('av')}"


def _models(compute: Compute) -> str:
    load_mediapipe(compute.device)
    load_render_networks("hybrid", compute.device, compute.dtype)
    load_render_networks("cvae", compute.device, compute.dtype)
    UnitEstimator(compute.device, None)
    for path in choose_weights(REMIX_KINDS, []).values():
        load_network(path, compute.device, compute.dtype)
    return f"all load; the tracker is in {models_folder()}"


@torch.no_grad()
def _rendering(compute: Compute) -> str:
    """Render the average face on a colour ramp, and time it."""
    points = load_face_model().mean * 140 + torch.tensor([256, 330, 0])
    picture = (torch.linspace(0.5, 1, 512)[:, None, None] * torch.tensor([220, 170, 140])).byte().repeat(1, 512, 1)
    face, networks = FaceFit.from_points(points), load_render_networks("hybrid", compute.device, compute.dtype)
    renderer = Renderer(picture, face, compute.device, networks)
    targets = FaceState.of(apply_sliders(face, slider_table({"mouth": torch.linspace(0, 1, _FRAMES)}, _FRAMES)))
    renderer(targets)
    started = time.perf_counter()
    frames = renderer(targets).cpu()
    seconds = time.perf_counter() - started
    if torch.equal(frames[-1], picture) or not torch.equal(frames[0], picture):
        raise AnimatorError('The frames came out wrong. Try `precision="fp32"` or `device="cpu"`.')
    return f"{_FRAMES} frames of 512 px in {seconds * 1000:.0f} ms"
