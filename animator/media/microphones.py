"""Microphones, and sound files that play as one. Each gives its latest sound, timed on `time.perf_counter`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from queue import Empty, SimpleQueue

import torch
from torch import Tensor

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.limits import SAMPLE_RATE
from animator.media.cameras import Feed
from animator.media.sound_reader import SOUND_SUFFIXES, SoundReader
from animator.media.watchdog import POLL_SECONDS

DEFAULT_MICROPHONE = "default"
_FRAME_RATE = 25
_HOP = SAMPLE_RATE // _FRAME_RATE
_BUFFER = 128  # samples
_PATIENCE_SECONDS = 5.0  # without sound, before a microphone counts as stopped
_PLUG_IN = "Plug one in and allow this program to use it, or name a sound file"
_WAVE_HEIGHT, _WAVE_WIDTH = 60, 160  # pixels


@dataclass(frozen=True)
class HeardFrames(Frames):
    """The latest sound at each frame, with its waveform as the picture."""

    samples: Tensor  # (frames, samples)


@contextmanager
def open_microphone(wanted: str, length: int, delay: float) -> Iterator[Feed]:
    """Open a microphone by its number or name, or a sound file.

    Each frame holds the last `length` samples, and is timed `delay` seconds before they end.
    """
    if not wanted.isdigit() and (Path(wanted).exists() or Path(wanted).suffix.lower() in SOUND_SUFFIXES):
        with SoundReader(Path(wanted)) as reader:
            yield Feed(Fraction(_FRAME_RATE), _frames(_played(reader.pieces()), length, delay))
        return
    with _captured(wanted) as arrivals:
        yield Feed(Fraction(_FRAME_RATE), _frames(_watched(arrivals, wanted), length, delay))


@contextmanager
def _captured(wanted: str) -> Iterator[SimpleQueue[tuple[bytearray, float]]]:
    """Record with SDL, as the FFmpeg in av's wheels can reach no sound device on Linux."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame
    from pygame._sdl2 import audio, sdl2

    arrivals = SimpleQueue[tuple[bytearray, float]]()

    def arrive(device: object, data: memoryview) -> None:
        arrivals.put((bytearray(data), time.perf_counter()))

    try:
        sdl2.init_subsystem(sdl2.INIT_AUDIO)
        name = None if wanted == DEFAULT_MICROPHONE else _find(wanted, audio.get_audio_device_names(True))
        device = audio.AudioDevice(name, True, SAMPLE_RATE, audio.AUDIO_F32, 1, _BUFFER, 0, arrive)
        device.pause(0)
        yield arrivals
    except sdl2.error as error:
        raise AnimatorError(f"The microphone ({wanted}) cannot be opened: {error}. {_PLUG_IN}.") from error
    finally:
        pygame.quit()  # the device's own `close` would wait for `arrive`, and keep it from running


def _find(wanted: str, names: list[str]) -> str:
    exact = [name for number, name in enumerate(names) if wanted in (str(number), name)][:1]
    alike = [name for name in names if not wanted.isdigit() and wanted.casefold() in name.casefold()]
    if len(matches := exact or alike) == 1:
        return matches[0]
    listing = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
    cause = "fits several microphones" if matches else "is neither a microphone nor a file"
    raise AnimatorError(f"{wanted} {cause}. {f'Choose from {listing}' if names else _PLUG_IN}.")


def _watched(arrivals: SimpleQueue[tuple[bytearray, float]], name: str) -> Iterator[tuple[Tensor, float] | None]:
    """Yield each piece with the time of its end, or None for a moment without one."""
    arrived = time.perf_counter()
    while time.perf_counter() - arrived < _PATIENCE_SECONDS or not arrivals.empty():
        try:
            data, arrived = arrivals.get(timeout=POLL_SECONDS)
        except Empty:
            yield None
        else:
            yield torch.frombuffer(data, dtype=torch.float32), arrived
    raise AnimatorError(f"The microphone ({name}) stopped sending sound. Plug it in again.")


def _played(pieces: Iterator[Tensor]) -> Iterator[tuple[Tensor, float]]:
    due = time.perf_counter()
    for piece in pieces:
        for part in torch.split(piece, _BUFFER):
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
