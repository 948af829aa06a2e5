"""Encodes consecutive pieces of one H.264 video side by side. One libx264 cannot use many cores on a small picture."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from av.codec import CodecContext
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

PIECE_FRAMES = 250  # libx264 starts afresh this often anyway, so the file does not grow
_MOST_WAITING_BYTES = 512_000_000
_CORES_EACH, _MOST_ENCODERS = 4, 4
_THREADS_A_CORE = 1.5  # as libx264 itself chooses
# The file has one header, so every piece needs the very same settings.
_SETTINGS = (
    *("width", "height", "pix_fmt", "time_base", "framerate", "flags", "bit_rate", "max_b_frames", "thread_type"),
    *("colorspace", "color_primaries", "color_trc", "color_range"),
)


def _most_waiting(width: int, height: int) -> int:
    return max(_MOST_WAITING_BYTES // (width * height * 3 // 2), 1)


def encoder_count(cores: int, width: int, height: int) -> int:
    """Return how many pieces to encode at once. Each further one keeps about half a piece's frames waiting."""
    return max(min(cores // _CORES_EACH, _MOST_ENCODERS, 1 + 2 * _most_waiting(width, height) // PIECE_FRAMES), 1)


class PieceEncoder:
    """Stands in for a stream's own `encode`. Pieces overlap only when frames come faster than one encoder takes them.

    It is made before the stream is opened.
    """

    def __init__(self, stream: VideoStream, cores: int) -> None:
        self._stream, self._context, self._options = stream, stream.codec_context, dict(stream.codec_context.options)
        count = encoder_count(cores, self._context.width, self._context.height)
        self._threads = round(cores * _THREADS_A_CORE / count)
        self._workers = deque(ThreadPoolExecutor(1, "animator-encode") for _ in range(count))
        self._room = threading.Semaphore(_most_waiting(self._context.width, self._context.height))
        self._results: deque[Future[list[Packet[Any]]]] = deque()
        self._frames = 0

    def encode(self, frame: VideoFrame | None) -> Iterator[Packet[Any]]:
        """Take a frame, which must not change afterwards, and yield the packets that are ready; after None, all."""
        if frame is not None and self._frames and self._frames % PIECE_FRAMES == 0:
            self._submit(None)
            self._context = self._next_context()
            self._workers.rotate()
        self._frames += 1
        self._submit(frame)
        while self._results and (frame is None or self._results[0].done()):
            for packet in self._results.popleft().result():
                packet.stream = self._stream
                yield packet

    def close(self) -> None:
        """End the threads, and drop whatever is still waiting."""
        for worker in self._workers:
            worker.shutdown(cancel_futures=True)

    def _submit(self, frame: VideoFrame | None) -> None:
        self._room.acquire()
        self._results.append(result := self._workers[0].submit(self._context.encode, frame))
        result.add_done_callback(lambda _: self._room.release())

    def _next_context(self) -> VideoCodecContext:
        first = self._stream.codec_context
        context = CodecContext.create(first.name, "w")
        assert isinstance(context, VideoCodecContext)
        for name in _SETTINGS:
            setattr(context, name, getattr(first, name) or 0)
        context.options, context.thread_count = dict(self._options), self._threads
        return context
