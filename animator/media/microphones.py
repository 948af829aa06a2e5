"""Microphones, and sound files that play as one. Each gives its latest sound, timed on `time.perf_counter`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import torch
from av.audio.frame import AudioFrame
from av.container import InputContainer
from torch import Tensor

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.limits import SAMPLE_RATE
from animator.media.cameras import Feed
from animator.media.sound_reader import SOUND_SUFFIXES, SoundReader, mono_samples
from animator.media.watchdog import Watchdog

DEFAULT_MICROPHONE = "default"
_FORMAT = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform, "alsa")
_OPTIONS = {"audio_buffer_size": "20"} if _FORMAT == "dshow" else {}  # milliseconds; it would buffer half a second
_FRAME_RATE = 25
_HOP = SAMPLE_RATE // _FRAME_RATE
_PATIENCE_SECONDS, _OPENING_SECONDS, _CLOSING_SECONDS = 5.0, 60.0, 1.0  # as for cameras
_WAVE_HEIGHT, _WAVE_WIDTH = 60, 160  # pixels


@dataclass(frozen=True)
class HeardFrames(Frames):
    """The latest sound at each frame, with its waveform as the picture."""

    samples: Tensor  # (frames, samples)


def list_microphones() -> list[av.DeviceInfo]:
    """Return the connected microphones. Users know each by its place, from 0."""
    try:
        return [each for each in av.enumerate_input_devices(_FORMAT) if "audio" in (each.media_types or ["audio"])]
    except (av.FFmpegError, ValueError):
        return []


@contextmanager
def open_microphone(wanted: str, length: int, delay: float) -> Iterator[Feed]:
    """Open a microphone by its number or name, or a sound file.

    Each frame holds the last `length` samples, and is timed `delay` seconds before they end.
    """
    if not wanted.isdigit() and (Path(wanted).exists() or Path(wanted).suffix.lower() in SOUND_SUFFIXES):
        with SoundReader(Path(wanted)) as reader:
            yield Feed(Fraction(_FRAME_RATE), _frames(_played(reader.pieces()), length, delay))
        return
    address, name = _find(wanted)
    with Watchdog() as watchdog:
        try:
            *_, container = watchdog.poll(lambda: _open(address, name), _OPENING_SECONDS)
        except TimeoutError:
            raise _stopped(name) from None
        assert container is not None
        try:
            pieces = _watched(mono_samples(_captured(container)), watchdog, name)
            yield Feed(Fraction(_FRAME_RATE), _frames(pieces, length, delay))
        finally:
            with suppress(TimeoutError):
                list(watchdog.poll(container.close, _CLOSING_SECONDS))


def _find(wanted: str) -> tuple[str, str]:
    """Return a microphone's address for FFmpeg, and its name for users."""
    if wanted == DEFAULT_MICROPHONE and _FORMAT != "dshow":  # which alone knows no default
        return wanted, wanted
    known = dict(enumerate(list_microphones()))
    exact = [each for number, each in known.items() if wanted in (DEFAULT_MICROPHONE, str(number), each.name)][:1]
    alike = [each for each in known.values() if wanted.casefold() in each.description.casefold()]
    if len(matches := exact or ([] if wanted.isdigit() else alike)) == 1:
        return matches[0].name, matches[0].description
    listing = ", ".join(f"{number} ({each.description})" for number, each in known.items())
    remedy = f"Choose from {listing}" if known else "Plug one in and allow this program to use it, or name a sound file"
    cause = "fits several microphones" if matches else "is neither a microphone nor a file"
    raise AnimatorError(f"{wanted} {cause}. {remedy}.")


def _open(address: str, name: str) -> InputContainer:
    prefix = {"avfoundation": ":", "dshow": "audio="}.get(_FORMAT, "")
    try:
        return av.open(prefix + address, "r", format=_FORMAT, options=_OPTIONS, timeout=_PATIENCE_SECONDS)
    except (av.FFmpegError, ValueError) as error:
        remedy = "Plug it in and allow this program to use it, or name a sound file"
        raise AnimatorError(f"The microphone ({name}) cannot be opened. {remedy}.") from error


def _captured(container: InputContainer) -> Iterator[AudioFrame]:
    heard = time.perf_counter()
    while time.perf_counter() - heard < _PATIENCE_SECONDS:
        try:
            for frame in container.decode(audio=0):
                heard = time.perf_counter()
                yield frame
            return
        except av.error.BlockingIOError:  # no sound yet
            time.sleep(0.002)


def _watched(pieces: Iterator[Tensor], watchdog: Watchdog, name: str) -> Iterator[tuple[Tensor, float] | None]:
    """Yield each piece with the time of its end, or None for a moment without one."""
    with suppress(TimeoutError, av.FFmpegError):
        while True:
            for piece in watchdog.poll(lambda: next(pieces, torch.zeros(0)), _PATIENCE_SECONDS):
                if piece is not None and not len(piece):
                    raise _stopped(name)
                yield None if piece is None else (piece, time.perf_counter())
    raise _stopped(name)


def _played(pieces: Iterator[Tensor]) -> Iterator[tuple[Tensor, float]]:
    due = time.perf_counter()
    for piece in pieces:
        for part in torch.split(piece, _HOP // 8):  # a microphone's buffers are about as short
            due += len(part) / SAMPLE_RATE
            time.sleep(max(due - time.perf_counter(), 0))
            yield part, due


def _frames(pieces: Iterator[tuple[Tensor, float] | None], length: int, delay: float) -> Iterator[Frames | None]:
    latest, waiting, owed = torch.zeros(length), [], 0
    for timed in pieces:
        if timed is None:
            yield None
            continue
        waiting.append(timed[0])
        if (owed := owed + len(timed[0])) >= _HOP:
            latest, waiting, owed = torch.cat([latest, *waiting])[-length:], [], owed % _HOP
            yield HeardFrames(_waveform(latest), torch.tensor([timed[1] - delay], dtype=torch.float64), latest[None])


def _waveform(samples: Tensor) -> Tensor:
    heights = torch.nn.functional.adaptive_max_pool1d(samples.abs()[None], _WAVE_WIDTH).sqrt()
    lit = torch.linspace(-1, 1, _WAVE_HEIGHT).abs()[:, None] <= heights + 1 / _WAVE_HEIGHT
    return (lit.byte() * 255)[None, ..., None].repeat(1, 1, 1, 3)


def _stopped(name: str) -> AnimatorError:
    return AnimatorError(f"The microphone ({name}) stopped sending sound. Plug it in again.")
