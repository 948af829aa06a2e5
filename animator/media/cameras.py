"""Cameras, and clips that play as one. Both give frames at their own pace, timed on `time.monotonic`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import torch
from av.container import InputContainer

from animator.batches import Frames
from animator.errors import AnimatorError
from animator.media.video_reader import VideoReader

_FORMAT = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform, "v4l2")
# In order of preference. Uncompressed 720p is slow over USB 2, and AVFoundation refuses FFmpeg's default rate.
_MODES = [{"framerate": "30", "video_size": "640x480"}, {"framerate": "30"}, {}]
_PATIENCE_SECONDS = 5.0


@dataclass(frozen=True)
class Camera:
    number: int
    name: str
    address: str


@dataclass(frozen=True)
class Feed:
    frame_rate: Fraction
    frames: Iterator[Frames]  # one at a time; the time is when it was due


def list_cameras() -> list[Camera]:
    try:
        devices = [each for each in av.enumerate_input_devices(_FORMAT) if "video" in (each.media_types or ["video"])]
    except (av.FFmpegError, ValueError):
        return []
    # Linux users know their cameras by the number in /dev/videoN.
    digits = [each.name.removeprefix("/dev/video") for each in devices]
    numbers = [int(each) if each.isdigit() else place for place, each in enumerate(digits)]
    found = [Camera(number, each.description, each.name) for number, each in zip(numbers, devices, strict=True)]
    return sorted(found, key=lambda camera: camera.number)


def find_camera(wanted: str | None) -> Camera:
    cameras = list_cameras()
    exact = [each for each in cameras if wanted in (None, str(each.number), each.address, each.name)][:1]
    alike = [each for each in cameras if wanted and not wanted.isdigit() and wanted.casefold() in each.name.casefold()]
    if len(matches := exact or alike) == 1:
        return matches[0]
    listing = ", ".join(f"{each.number} ({each.name})" for each in matches or cameras)
    remedy = f"Choose from {listing}" if cameras else "Plug one in and allow this program to use it, or name a clip"
    if wanted is None:
        raise AnimatorError(f"No camera was found. {remedy}.")
    raise AnimatorError(
        f"{wanted} {'fits several cameras' if matches else 'is neither a camera nor a file'}. {remedy}."
    )


@contextmanager
def open_feed(wanted: str | None) -> Iterator[Feed]:
    """`wanted` is a camera's number or name, or a clip."""
    if wanted is not None and not wanted.isdigit() and Path(wanted).is_file():
        with VideoReader(Path(wanted)) as reader:
            yield Feed(reader.info.frame_rate, _paced(reader.batches(1)))
        return
    with _open(camera := find_camera(wanted)) as container:
        stream = container.streams.video[0]
        rate = stream.average_rate or stream.guessed_rate
        yield Feed(rate if rate and rate <= 240 else Fraction(30), _captured(container, camera))


def _paced(frames: Iterator[Frames]) -> Iterator[Frames]:
    lead = None
    for frame in frames:
        lead = time.monotonic() - frame.times.item() if lead is None else lead
        time.sleep(max(frame.times.item() + lead - time.monotonic(), 0))
        yield Frames(frame.pixels, frame.times + lead)


def _open(camera: Camera) -> InputContainer:
    address = f"video={camera.address}" if _FORMAT == "dshow" else camera.address
    for mode in _MODES:
        try:
            return av.open(address, "r", format=_FORMAT, options=mode, timeout=_PATIENCE_SECONDS)
        except av.FFmpegError as error:
            cause = error.strerror
    remedy = "Close other programs that use it, and check that this one is allowed to"
    raise AnimatorError(f"Camera {camera.number} ({camera.name}) cannot be opened: {cause}. {remedy}.")


def _captured(container: InputContainer, camera: Camera) -> Iterator[Frames]:
    seen, cause = time.monotonic(), "it sends no pictures"
    while time.monotonic() - seen < _PATIENCE_SECONDS:
        try:
            for frame in container.decode(video=0):
                seen = time.monotonic()
                pixels = torch.from_numpy(frame.to_ndarray(format="rgb24"))
                yield Frames(pixels[None], torch.tensor([seen], dtype=torch.float64))
            break
        except (av.error.BlockingIOError, av.error.InvalidDataError):  # no frame yet, or a torn one
            time.sleep(0.002)
        except av.FFmpegError as error:
            cause = error.strerror or cause
            break
    raise AnimatorError(f"Camera {camera.number} ({camera.name}) stopped: {cause}. Plug it in again.")
