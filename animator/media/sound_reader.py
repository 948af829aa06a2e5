"""A file's sound as mono samples, at the rate that speech models take."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Self

import av
import torch
from av.audio.frame import AudioFrame
from av.stream import Disposition
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.limits import SAMPLE_RATE
from animator.media.containers import NotAVideoError, explain_read_errors, open_container
from animator.media.sound import decode_track, main_track, resampled

SOUND_SUFFIXES = (".wav", ".mp3", ".m4a", ".ogg", ".oga", ".opus", ".flac", ".aac", ".aif", ".aiff", ".caf", ".wma")
_LEAST_HOLE = SAMPLE_RATE // 25  # samples missing between two packets; fewer are rounding in the timestamps


def is_sound(path: Path) -> bool:
    """Tell whether a file has sound and no moving pictures. One that cannot be opened is judged by its name."""
    with suppress(AnimatorError), open_container(path) as container:
        pictures = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
        return bool(container.streams.audio) and not pictures
    return path.is_file() and path.suffix.lower() in SOUND_SUFFIXES


class SoundReader:
    """Reads the main sound track of a recording or a video once, from start to end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with ExitStack() as resources, explain_read_errors(path):
            try:
                container = resources.enter_context(open_container(path))
            except NotAVideoError as error:
                remedy = "Use a WAV, MP3, M4A, OGG or FLAC file"
                raise AnimatorError(f"{path} is not a sound file that can be read. {remedy}.") from error
            track = main_track(container)
            frames = decode_track(container, track) if track else iter(())
            if (first := next(frames, None)) is None:
                raise AnimatorError(f"{path} has no sound in it. Use a recording of a voice.")
            self._frames = chain([first], frames)
            self.start = first.time or 0.0  # of the first sample, on the file's clock
            self.seconds = container.duration / av.time_base if container.duration else None  # may be an estimate
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def pieces(self) -> Iterator[Tensor]:
        """Yield the samples, some hundreds at a time."""
        with explain_read_errors(self._path):
            yield from _mono_samples(self._frames, self.start)


def _mono_samples(frames: Iterable[AudioFrame], start: float) -> Iterator[Tensor]:
    """Yield float samples at `SAMPLE_RATE`. Lost stretches come as silence."""
    done = 0
    for frame in resampled(frames, "flt", "mono", SAMPLE_RATE):
        hole = 0 if frame.time is None else round((frame.time - start) * SAMPLE_RATE) - done
        if hole >= _LEAST_HOLE:
            yield from torch.split(torch.zeros(1).expand(hole), SAMPLE_RATE)
            done += hole
        done += frame.samples
        yield torch.tensor(frame.to_ndarray()[0]).nan_to_num(0, 0, 0)
