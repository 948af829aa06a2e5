"""A video as batches of frames with their times."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from typing import Self

import av
import numpy as np
import torch
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.limits import MOST_FRAME_RATE, MOST_VIDEO_PIXELS
from animator.core.options import WHOLE_CLIP, TimeRange
from animator.media.containers import as_fraction, damaged, explain_read_errors, open_container
from animator.media.decoding import Decoder
from animator.media.deinterlacing import deinterlaced
from animator.media.display import Display
from animator.media.sequences import is_sequence, open_sequence
from animator.media.timing import USUAL_RATE, average_rate, frame_rate
from animator.media.truncation import is_whole

# Each frame as a function that writes its pixels, which a skipped frame never needs, and its time.
_LazyFrames = Iterator[tuple[Callable[[NDArray[np.uint8]], None], float]]


@dataclass(frozen=True)
class VideoInfo:
    """A video's size in pixels, frame rate and length."""

    width: int  # as displayed
    height: int
    frame_rate: Fraction  # the average, if it varies
    frame_count_from_header: int | None  # may be an estimate: good for progress bars only


class VideoReader:
    """Reads a video file, an animated picture or a folder of frames once, from start to end.

    A damaged one raises on opening or when the damage is reached.
    """

    def __init__(self, path: Path, span: TimeRange = WHOLE_CLIP, *, card: int | None = None) -> None:
        """Open the part `span` of a video. `card` is the index of an NVIDIA GPU to decode on, if it can."""
        self._path = path
        with ExitStack() as resources, explain_read_errors(path):
            info, frames = self._open_sequence(resources) if is_sequence(path) else self._open_file(resources, card)
            self._frames = _within(span, frames)
            count = span.frame_count(info.frame_count_from_header, info.frame_rate)
            self.info = replace(info, frame_count_from_header=count)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def batches(self, size: int) -> Iterator[Frames]:
        """Yield the remaining frames as (size, height, width, 3) uint8 batches; only the last may be shorter."""
        while True:
            pixels = np.empty((size, self.info.height, self.info.width, 3), np.uint8)
            times: list[float] = []
            with explain_read_errors(self._path):
                for show, time in islice(self._frames, size):
                    show(pixels[len(times)])
                    times.append(time)
            if not times:
                return
            yield Frames(torch.from_numpy(pixels[: len(times)]), torch.tensor(times, dtype=torch.float64))

    def _open_sequence(self, resources: ExitStack) -> tuple[VideoInfo, _LazyFrames]:
        sequence = resources.enter_context(open_sequence(self._path))
        (height, width, _), rate = sequence.read(0).shape, average_rate(sequence.times) or USUAL_RATE
        self._check_limits(width, height, rate)

        def show(index: int, picture: NDArray[np.uint8]) -> None:
            if (read := sequence.read(index)).shape != picture.shape:
                raise AnimatorError(f"{self._path} has pictures of different sizes. Scale them to one size.")
            picture[:] = read

        frames = ((partial(show, index), time) for index, time in enumerate(sequence.times))
        return VideoInfo(width, height, rate, len(sequence.times)), frames

    def _open_file(self, resources: ExitStack, card: int | None) -> tuple[VideoInfo, _LazyFrames]:
        container = resources.enter_context(open_container(self._path))
        if container.format.name.startswith("mov") and not container.duration:  # its index is cut short
            raise damaged(self._path)
        stream = self._choose_stream(container)
        rate, pixel_aspect = frame_rate(self._path, stream), as_fraction(stream.sample_aspect_ratio) or Fraction(1)
        stored = stream.codec_context
        self._check_limits(round(stored.width * max(pixel_aspect, Fraction(1))), stored.height, rate)
        if not is_whole(self._path, stream, rate):
            raise damaged(self._path, plays_in_part=True)
        if card is not None:
            with suppress(AnimatorError, RuntimeError):  # it has no decoder for this, so the first opening stands
                container = resources.enter_context(open_container(self._path, HWAccel("cuda", str(card))))
                stream = self._choose_stream(container)
        decoded = iter(Decoder(self._path, container, stream, rate))
        # Only a decoded frame has the display matrix.
        if (first := next(decoded, None)) is None:
            raise damaged(self._path)
        display = Display(first[0], pixel_aspect)
        count = stream.frames or round((container.duration or 0) * rate / av.time_base) or None
        frames = ((partial(display.show, frame), time) for frame, time in deinterlaced(chain([first], decoded)))
        return VideoInfo(display.width, display.height, rate, count), frames

    def _choose_stream(self, container: InputContainer) -> VideoStream:
        streams = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
        if not streams:
            raise AnimatorError(f"{self._path} has no video track. Use a file with moving pictures.")
        stream = max(streams, key=lambda each: (bool(each.disposition & Disposition.default), each.frames))
        if stream.codec_context is None:
            raise AnimatorError(f"{self._path} is in a codec that cannot be decoded. Export it as H.264.")
        return stream

    def _check_limits(self, width: int, height: int, rate: Fraction) -> None:
        if width * height > MOST_VIDEO_PIXELS:
            cause = f"is {width} x {height}, which is more than {MOST_VIDEO_PIXELS // 10**6} million pixels a frame"
            raise AnimatorError(f"{self._path} {cause}. Scale it down.")
        if rate > MOST_FRAME_RATE:
            cause = f"has more than {MOST_FRAME_RATE} frames a second"
            raise AnimatorError(f"{self._path} {cause}. Export it at a lower rate.")


def _within(span: TimeRange, frames: _LazyFrames) -> _LazyFrames:
    first = next(frames)
    started = dropwhile(lambda timed: span.is_before(timed[1] - first[1]), chain([first], frames))
    return takewhile(lambda timed: not span.is_after(timed[1] - first[1]), started)
