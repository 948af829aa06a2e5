"""A video stream's frames with their times, and how much damage it may have."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from animator.limits import MOST_VIDEO_PIXELS
from animator.media.containers import as_fraction, damaged
from animator.media.deinterlacing import TimedFrame


class Decoder:
    """Gives a stream's frames, without a broken last one, and raises at any other damage.

    MPEG-TS is made to survive lost packets. Its damage is concealed as in a player, if it costs at most one frame.
    """

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, frame_rate: Fraction) -> None:
        self._path, self._container, self._stream = path, container, stream
        self._interval = float(1 / frame_rate)
        self._conceals = container.format.name == "mpegts"
        self._has_concealed = self._is_ending = False
        # Most decoders otherwise paint over damage unseen. H.264's marks such frames as corrupt, and with this
        # option it would refuse whole clips that were trimmed at an open group of pictures.
        self._strictness = {} if self._conceals or stream.codec_context.name == "h264" else {"err_detect": "explode"}

    def __iter__(self) -> Iterator[TimedFrame]:
        # AVI stores only decoding times; the presentation times that FFmpeg makes up for it are out of order.
        is_avi = self._container.format.name == "avi"
        tick_seconds = as_fraction(self._stream.time_base) or Fraction(1)
        time, lost = None, 0
        for frame in self._frames():
            tick = frame.dts if is_avi else frame.pts
            due = 0 if time is None else time + self._interval
            is_first, time = time is None, due if tick is None else float(tick * tick_seconds)  # bare H.264 has none
            if self._has_concealed and not (is_first or self._is_ending):
                lost += max(round((time - due) / self._interval), 0)
            if lost > 1 or (is_first and frame.is_corrupt):  # no earlier frame can conceal the first one's damage
                raise damaged(self._path, plays_in_part=True)
            yield frame, time

    def _frames(self) -> Iterator[VideoFrame]:
        # The limit is for a later change of size.
        self._stream.codec_context.options = self._strictness | {"max_pixels": str(2 * MOST_VIDEO_PIXELS)}
        packets = (packet for packet in self._container.demux(self._stream) if packet.size)
        # A recording of a stream may start with frames that refer to one that it missed.
        packets_from_keyframe = dropwhile(lambda packet: not packet.is_keyframe, packets)
        for packet, following in pairwise(chain(packets_from_keyframe, [None])):
            assert packet is not None
            if following is None:
                yield from self._last_frames(packet)
                return
            frames = self._decode(packet)
            if packet.is_corrupt or frames is None or any(frame.is_corrupt for frame in frames):
                self._conceal()
            yield from frames or ()

    def _last_frames(self, packet: "av.Packet[VideoStream]") -> list[VideoFrame]:
        """A recording that was stopped in mid-frame ends with a part of one."""
        self._is_ending = True
        last = None if packet.is_corrupt else self._decode(packet)
        frames = [*(last or ()), *self._stream.codec_context.decode(None)]
        whole = [frame for frame in frames if not frame.is_corrupt]
        if len(frames) - len(whole) + (last is None) > 1:
            self._conceal()
        return whole

    def _decode(self, packet: "av.Packet[VideoStream]") -> list[VideoFrame] | None:
        try:
            return self._stream.decode(packet)
        except av.error.MemoryError:
            raise
        except av.FFmpegError:
            return None

    def _conceal(self) -> None:
        if not self._conceals:
            raise damaged(self._path, plays_in_part=True)
        if not self._has_concealed:
            logging.getLogger(__name__).warning(
                "%s lost data in transit, which is concealed as in a player.", self._path
            )
        self._has_concealed = True
