"""Interlaced frames made progressive, so that their combing is neither tracked nor warped."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby

import av
from av.filter import Graph
from av.video.frame import VideoFrame

TimedFrame = tuple[VideoFrame, float]


def deinterlaced(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """Yield one frame for each frame, at the same time. Only those marked as interlaced change."""
    for frame, time in frames:
        if frame.interlaced_frame:
            for layout, alike in groupby(chain([(frame, time)], frames), lambda timed: _layout(timed[0])):
                yield from _filtered(layout, alike)
            return
        yield frame, time


def _layout(frame: VideoFrame) -> str:
    """Return the `buffer` filter's arguments for a frame's size and format, which a broadcast can change midway."""
    colours = f"pix_fmt={frame.format.name}:colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    return f"video_size={frame.width}x{frame.height}:{colours}:time_base=1/25"


def _filtered(layout: str, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    graph, times = Graph(), deque[float]()
    source, bwdif = graph.add("buffer", layout), graph.add("bwdif", "mode=send_frame:deint=interlaced")
    graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
    # The filter looks one frame ahead, and None makes it give up the last.
    for frame, time in chain(frames, [(None, 0.0)]):
        graph.vpush(frame)
        times.append(time)
        with suppress(av.error.BlockingIOError, av.error.EOFError):
            while True:
                yield graph.vpull(), times.popleft()
