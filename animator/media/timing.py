"""A video's frame rate, from its header where that is right and from its frames' times where it is not."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import islice
from pathlib import Path

from av.video.stream import VideoStream

from animator.media.containers import as_fraction, open_container

USUAL_RATE = Fraction(25)
_MOST_BELIEVED_RATE = 240  # a higher one, with no frame count beside it, is usually only the clock's
_MEASURED_FRAMES = 1000
_SAME_RATE = 0.02  # the header is trusted if the measured rate is within this share of it


def average_rate(times: Sequence[float]) -> Fraction | None:
    """Return the frames per second of these times, or None if they span no time."""
    seconds = max(times, default=0) - min(times, default=0)
    return Fraction((len(times) - 1) / seconds).limit_denominator(1001) if seconds else None


def frame_rate(path: Path, stream: VideoStream) -> Fraction:
    """Return the stream's average frame rate. Browsers write none in their recordings, or one that they miss."""
    stated = as_fraction(stream.average_rate) or as_fraction(stream.guessed_rate)
    believed = stated if stream.frames > 1 or stated <= _MOST_BELIEVED_RATE else None
    if believed and "matroska" not in stream.container.format.name:
        return believed
    with open_container(path) as container:
        packets = islice(container.demux(container.streams[stream.index]), _MEASURED_FRAMES)
        measured = average_rate([float(each.pts * each.time_base) for each in packets if each.pts is not None])
    if measured and not (stated and abs(measured / stated - 1) < _SAME_RATE):
        return measured
    # The header is exact where times are rounded to milliseconds.
    return (stated if measured else believed) or USUAL_RATE
