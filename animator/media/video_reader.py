"""A video file as batches of frames with their times."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from typing import Self

import av
import numpy as np
import torch
from av.codec.hwaccel import HWAccel
from av.stream import Disposition
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from animator.batches import Frames
from animator.errors import AnimatorError
from animator.limits import MOST_FRAME_RATE, MOST_VIDEO_PIXELS
from animator.media.containers import damaged, explain_read_errors, open_container
from animator.media.display import Display
from animator.media.wholeness import is_whole
from animator.options import WHOLE, Span


@dataclass(frozen=True)
class VideoInfo:
    width: int  # as displayed
    height: int
    frame_rate: Fraction  # the average, if it varies
    frame_count_from_header: int | None  # may be an estimate: good for progress bars only


class VideoReader:
    """Reads a video once, from start to end. A damaged file raises on opening or when the damage is reached."""

    def __init__(self, path: Path, span: Span = WHOLE, *, card: int | None = None) -> None:
        """`card` is an NVIDIA card, which decodes the video if it can."""
        self._path = path
        with ExitStack() as resources, explain_read_errors(path):
            self._container = resources.enter_context(open_container(path))
            if not is_whole(path, self._container):
                raise damaged(path)
            self._stream = self._choose_stream()
            self._check_limits()
            if card is not None:
                with suppress(AnimatorError, RuntimeError):  # it has no decoder for this, so the first opening stands
                    self._container = resources.enter_context(open_container(path, HWAccel("cuda", str(card))))
                    self._stream = self._choose_stream()
            self._frame_rate = self._stream.average_rate or self._stream.guessed_rate or Fraction(25)
            frames = self._decode()
            # Only a decoded frame has the display matrix.
            first = next(frames, None)
            if first is None:
                raise damaged(path)
            self._display = Display(first, self._stream.sample_aspect_ratio or Fraction(1))
            self._timed_frames = _within(span, self._with_times(chain([first], frames)))
            count = span.frames_of(self._count_frames(), self._frame_rate)
            self.info = VideoInfo(self._display.width, self._display.height, self._frame_rate, count)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def batches(self, size: int) -> Iterator[Frames]:
        """The frames not yet read, in batches of `size`; only the last may be shorter."""
        while True:
            pixels = np.empty((size, self.info.height, self.info.width, 3), np.uint8)
            times: list[float] = []
            for frame, time in islice(self._timed_frames, size):
                pixels[len(times)] = self._display.show(frame)
                times.append(time)
            if not times:
                return
            yield Frames(torch.from_numpy(pixels[: len(times)]), torch.tensor(times, dtype=torch.float64))

    def _choose_stream(self) -> VideoStream:
        streams = [each for each in self._container.streams.video if not each.disposition & Disposition.attached_pic]
        if not streams:
            raise AnimatorError(f"{self._path} has no video track. Use a file with moving pictures.")
        stream = max(streams, key=lambda each: (bool(each.disposition & Disposition.default), each.frames))
        if stream.codec_context is None:
            raise AnimatorError(f"{self._path} is in a codec that cannot be decoded. Export it as H.264.")
        # Most decoders otherwise paint over damage unseen. H.264's marks such frames as corrupt, and with this
        # option it would refuse whole clips that were trimmed at an open group of pictures.
        strictness = {} if stream.codec_context.name == "h264" else {"err_detect": "explode"}
        stream.codec_context.options = strictness | {
            "max_pixels": str(2 * MOST_VIDEO_PIXELS)
        }  # for a later change of size
        return stream

    def _check_limits(self) -> None:
        stream = self._stream
        width = max(round(stream.width * (stream.sample_aspect_ratio or 1)), stream.width)
        if width * stream.height > MOST_VIDEO_PIXELS:
            cause = (
                f"is {width} x {stream.height}, which is more than {MOST_VIDEO_PIXELS // 10**6} million pixels a frame"
            )
            raise AnimatorError(f"{self._path} {cause}. Scale it down.")
        # Without a count in the header, the rate is often only the clock's.
        if stream.frames > 1 and (stream.average_rate or 0) > MOST_FRAME_RATE:
            raise AnimatorError(
                f"{self._path} has more than {MOST_FRAME_RATE} frames a second. Export it at a lower rate."
            )

    def _count_frames(self) -> int | None:
        duration = self._container.duration
        return self._stream.frames or (round(duration * self._frame_rate / av.time_base) if duration else None)

    def _decode(self) -> Iterator[VideoFrame]:
        with explain_read_errors(self._path):
            # A recording of a stream may start with frames that refer to one that it missed.
            for packet in dropwhile(lambda packet: not packet.is_keyframe, self._container.demux(self._stream)):
                frames = self._stream.decode(packet)
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    raise damaged(self._path)
                yield from frames

    def _with_times(self, frames: Iterator[VideoFrame]) -> Iterator[tuple[VideoFrame, float]]:
        interval = float(1 / self._frame_rate)
        # AVI stores only decoding times; the presentation times that FFmpeg makes up for it are out of order.
        is_avi = self._container.format.name == "avi"
        tick_seconds = self._stream.time_base or Fraction(1)
        time = -interval
        for frame in frames:
            tick = frame.dts if is_avi else frame.pts
            time = time + interval if tick is None else float(tick * tick_seconds)  # A bare H.264 stream has none.
            yield frame, time


def _within(span: Span, frames: Iterator[tuple[VideoFrame, float]]) -> Iterator[tuple[VideoFrame, float]]:
    first = next(frames)
    started = dropwhile(lambda timed: span.is_before(timed[1] - first[1]), chain([first], frames))
    return takewhile(lambda timed: not span.is_after(timed[1] - first[1]), started)
