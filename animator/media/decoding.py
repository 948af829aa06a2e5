"""A video stream's frames with their times, and how much damage it may have."""

import functools
import logging
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from animator.core.limits import MOST_VIDEO_PIXELS
from animator.media.containers import as_fraction, damaged
from animator.media.deinterlacing import TimedFrame
from animator.media.truncation import ends_in_mid_packet, has_lost_packets

_CONCEALING_CODECS = ("h264", "mpeg2video")  # where HEVC's data is missing, FFmpeg shows garbage and reports nothing


class Decoder:
    """Gives a stream's frames, without a broken last one, and raises at any other damage.

    MPEG-TS is made to survive lost packets. They are concealed as in a player, if they cost at most one frame.
    """

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, frame_rate: Fraction) -> None:
        self._path, self._container, self._stream = path, container, stream
        self._interval, self._latest_tick, self._is_past_cut = float(1 / frame_rate), 0, False
        is_transport, codec = container.format.name == "mpegts", stream.codec_context.name
        self._conceals = is_transport and has_lost_packets(path, stream.index)
        if self._conceals and codec not in _CONCEALING_CODECS:
            raise damaged(path, plays_in_part=True)
        self._is_cut = is_transport and ends_in_mid_packet(path)
        if self._is_cut or self._conceals:
            _warn_once(f"{path} was cut off or lost a packet. It is read as a player shows it.")
        # Most decoders otherwise paint over damage unseen. H.264's marks such frames as corrupt, and with this
        # option it would refuse whole clips that were trimmed at an open group of pictures.
        strictness: dict[str, Any] = {} if self._conceals or codec == "h264" else {"err_detect": "explode"}
        stream.codec_context.options = strictness | {"max_pixels": str(2 * MOST_VIDEO_PIXELS)}  # if the size changes

    def __iter__(self) -> Iterator[TimedFrame]:
        # AVI stores only decoding times; the presentation times that FFmpeg makes up for it are out of order.
        is_avi = self._container.format.name == "avi"
        tick_seconds = as_fraction(self._stream.time_base) or Fraction(1)
        time, lost = None, 0
        for frame in self._frames():
            tick = frame.dts if is_avi else frame.pts
            due = 0 if time is None else time + self._interval
            is_first, time = time is None, due if tick is None else float(tick * tick_seconds)  # bare H.264 has none
            if self._conceals and not (is_first or self._is_past_cut):
                lost += max(round((time - due) / self._interval), 0)
            self._refuse_if(lost > 1 or (is_first and frame.is_corrupt))  # nothing earlier can conceal the first
            yield frame, time
        if self._conceals and time is not None and not self._is_cut:
            self._refuse_if(lost + round((self._latest_tick * tick_seconds - time) / self._interval) > 1)

    def _frames(self) -> Iterator[VideoFrame]:
        # A recording of a stream may start with frames that refer to one that it missed.
        packets = dropwhile(lambda packet: not packet.is_keyframe, self._container.demux(self._stream))
        for packet, following in pairwise(chain((each for each in packets if each.size), [None])):
            assert packet is not None
            self._latest_tick = max(self._latest_tick, packet.pts or 0)
            if following is None:
                yield from self._last_frames(packet)
                return
            frames = self._decode(packet)
            is_broken = packet.is_corrupt or frames is None or any(frame.is_corrupt for frame in frames)
            self._refuse_if(is_broken and not self._conceals)
            yield from frames or ()

    def _last_frames(self, packet: "av.Packet[VideoStream]") -> list[VideoFrame]:
        """Decode the last packet and flush the decoder, dropping a frame that the end of the file cut short."""
        self._is_past_cut = self._is_cut  # the B-frames stored after it are missing, which is no further loss
        last = None if packet.is_corrupt or self._is_cut else self._decode(packet)
        frames = [*(last or ()), *self._stream.codec_context.decode(None)]
        whole = [frame for frame in frames if not frame.is_corrupt]
        self._refuse_if(len(frames) - len(whole) > 1 and not self._conceals)
        return whole

    def _decode(self, packet: "av.Packet[VideoStream]") -> list[VideoFrame] | None:
        try:
            return self._stream.decode(packet)
        except av.error.MemoryError:
            raise
        except av.FFmpegError:
            return None

    def _refuse_if(self, is_damaged: bool) -> None:
        if is_damaged:
            raise damaged(self._path, plays_in_part=True)


@functools.lru_cache(16)
def _warn_once(message: str) -> None:
    """Log a warning only once, as one job can open a video several times."""
    logging.getLogger(__name__).warning(message)
