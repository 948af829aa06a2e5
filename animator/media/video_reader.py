"""A video file as batches of frames with their times."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Self

import av
import numpy as np
import torch
from av.stream import Disposition
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from animator.batches import Frames
from animator.errors import AnimatorError
from animator.media.containers import check_whole, damaged, open_container
from animator.media.display import Display


@dataclass(frozen=True)
class VideoInfo:
    width: int  # as displayed
    height: int
    frame_rate: Fraction  # the average, if it varies
    frame_count_from_header: int | None  # may be an estimate: good for progress bars only


class VideoReader:
    """Reads a video once, from start to end. A damaged file raises on opening or when the damage is reached."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with ExitStack() as on_failure:
            self._container = on_failure.enter_context(open_container(path))
            self._stream = self._choose_stream()
            self._frame_rate = self._stream.average_rate or self._stream.guessed_rate or Fraction(25)
            frames = self._decode()
            # Only a decoded frame has the display matrix.
            first = next(frames, None)
            if first is None:
                raise damaged(path)
            self._display = Display(first, self._stream.sample_aspect_ratio or Fraction(1))
            self._timed_frames = self._with_times(chain([first], frames))
            self.info = VideoInfo(self._display.width, self._display.height, self._frame_rate, self._count_frames())
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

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
        # Decoders otherwise paint over damage and go on.
        stream.codec_context.options = {"err_detect": "explode"}
        return stream

    def _count_frames(self) -> int | None:
        duration = self._container.duration
        return self._stream.frames or (round(duration * self._frame_rate / av.time_base) if duration else None)

    def _decode(self) -> Iterator[VideoFrame]:
        try:
            check_whole(self._path, self._container, self._stream)
            for packet in self._container.demux(self._stream):
                frames = self._stream.decode(packet)
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    raise damaged(self._path)
                yield from frames
        except av.FFmpegError as error:
            raise damaged(self._path) from error

    def _with_times(self, frames: Iterator[VideoFrame]) -> Iterator[tuple[VideoFrame, float]]:
        interval = float(1 / self._frame_rate)
        time = -interval
        for frame in frames:
            time = time + interval if frame.pts is None else frame.time  # A bare H.264 stream has no times.
            yield frame, time
