"""Cameras, and clips that play as one. Both give frames at their own pace, timed on `time.perf_counter`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import torch
from av.container import InputContainer

from animator.core.batches import Frames, single_frame
from animator.core.errors import AnimatorError
from animator.media.camera_drivers import is_camera, modes_to_try
from animator.media.video_reader import VideoReader
from animator.media.watchdog import POLL_SECONDS, Watchdog

_FORMAT = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform, "v4l2")
_PATIENCE_SECONDS = 5.0  # without a frame, before a camera counts as stopped
_OPENING_SECONDS = 60.0  # long enough to answer the system's request for permission
_CLOSING_SECONDS = 1.0  # a stalled driver is abandoned after this


@dataclass(frozen=True)
class Camera:
    """A connected camera: its number and name for users, and its address for FFmpeg."""

    number: int
    name: str
    address: str


@dataclass(frozen=True)
class Feed:
    """An open camera or clip: its frame rate, and its frames as they arrive."""

    frame_rate: Fraction
    frames: Iterator[Frames | None]  # one at a time, timed when it was due; None for a moment without one


def list_cameras() -> list[Camera]:
    """Return the connected cameras, sorted by number."""
    try:
        devices = [each for each in av.enumerate_input_devices(_FORMAT) if is_camera(_FORMAT, each)]
    except (av.FFmpegError, ValueError):
        return []
    # Linux users know their cameras by the number in /dev/videoN.
    digits = [each.name.removeprefix("/dev/video") for each in devices]
    numbers = [int(each) if each.isdigit() else place for place, each in enumerate(digits)]
    found = [Camera(number, each.description, each.name) for number, each in zip(numbers, devices, strict=True)]
    return sorted(found, key=lambda camera: camera.number)


def find_camera(wanted: str | None) -> Camera:
    """Return the camera with this number, address, name or part of a name, or the first one for None."""
    cameras = list_cameras()
    exact = [each for each in cameras if wanted in (None, str(each.number), each.address, each.name)][:1]
    alike = [each for each in cameras if wanted and not wanted.isdigit() and wanted.casefold() in each.name.casefold()]
    if len(matches := exact or alike) == 1:
        return matches[0]
    listing = ", ".join(f"{each.number} ({each.name})" for each in matches or cameras)
    remedy = f"Choose from {listing}" if cameras else "Plug one in and allow this program to use it, or name a clip"
    if wanted is None:
        raise AnimatorError(f"No camera was found. {remedy}.")
    cause = "fits several cameras" if matches else "is neither a camera nor a file"
    raise AnimatorError(f"{wanted} {cause}. {remedy}.")


@contextmanager
def open_feed(wanted: str | None) -> Iterator[Feed]:
    """Open a camera by its number or name, or a clip. Reading and closing never block for long."""
    if wanted is not None and not wanted.isdigit() and Path(wanted).exists():
        with VideoReader(Path(wanted)) as reader:
            yield Feed(reader.info.frame_rate, _paced(reader.batches(1)))
        return
    camera = find_camera(wanted)
    # A stalled driver blocks whatever the timeout. One thread makes every call, so none closes it under a read.
    with Watchdog() as watchdog:
        try:
            *_, container = watchdog.poll(lambda: _open(camera), _OPENING_SECONDS)
        except TimeoutError:
            raise _stopped(camera) from None
        assert container is not None
        try:
            stream = container.streams.video[0]
            rate = float(stream.average_rate or stream.guessed_rate or 0)
            frames = _watched(_captured(container, camera), watchdog, camera)
            yield Feed(Fraction(rate if 0 < rate <= 240 else 30).limit_denominator(1001), frames)
        finally:
            with suppress(TimeoutError):
                list(watchdog.poll(container.close, _CLOSING_SECONDS))


@contextmanager
def open_clock(rate: Fraction, seconds: float | None = None) -> Iterator[Feed]:
    """Open a feed of blank frames, which sets the pace when there is no camera. By default it never ends."""
    numbers = range(round(seconds * rate)) if seconds else count()
    blank = torch.zeros(1, 1, 3, dtype=torch.uint8)
    yield Feed(rate, _paced(single_frame(blank, float(number / rate)) for number in numbers))


def _paced(frames: Iterator[Frames]) -> Iterator[Frames | None]:
    lead = None
    for frame in frames:
        lead = time.perf_counter() - frame.times.item() if lead is None else lead
        while (early := frame.times.item() + lead - time.perf_counter()) > POLL_SECONDS:
            time.sleep(POLL_SECONDS)
            yield None
        time.sleep(max(early, 0))
        yield Frames(frame.pixels, frame.times + lead)


def _open(camera: Camera) -> InputContainer:
    address = f"video={camera.address}" if _FORMAT == "dshow" else camera.address
    for mode in modes_to_try(_FORMAT, address):
        try:
            return av.open(address, "r", format=_FORMAT, options=mode, timeout=_PATIENCE_SECONDS)
        except av.FFmpegError as error:
            cause = error.strerror
    remedy = "Close other programs that use it, and check that this one is allowed to"
    raise AnimatorError(f"Camera {camera.number} ({camera.name}) cannot be opened: {cause}. {remedy}.")


def _watched(frames: Iterator[Frames], watchdog: Watchdog, camera: Camera) -> Iterator[Frames | None]:
    with suppress(TimeoutError):
        while True:
            yield from watchdog.poll(lambda: next(frames), _PATIENCE_SECONDS)
    raise _stopped(camera)


def _captured(container: InputContainer, camera: Camera) -> Iterator[Frames]:
    seen = time.perf_counter()
    while time.perf_counter() - seen < _PATIENCE_SECONDS:
        try:
            for frame in container.decode(video=0):
                seen = time.perf_counter()
                pixels = torch.from_numpy(frame.to_ndarray(format="rgb24"))
                yield Frames(pixels[None], torch.tensor([seen], dtype=torch.float64))
            break
        except (av.error.BlockingIOError, av.error.InvalidDataError):  # no frame yet, or a torn one
            time.sleep(0.002)
        except av.FFmpegError as error:
            raise _stopped(camera, error.strerror) from error
    raise _stopped(camera)


def _stopped(camera: Camera, cause: str | None = None) -> AnimatorError:
    cause = cause or "it sends no pictures"
    return AnimatorError(f"Camera {camera.number} ({camera.name}) stopped: {cause}. Plug it in again.")
