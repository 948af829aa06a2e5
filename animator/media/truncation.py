"""Detects truncated files and lost packets, which FFmpeg passes over without an error."""

import os
import struct
from collections import deque
from fractions import Fraction
from pathlib import Path

import av.logging
from av.stream import Stream
from av.video.stream import VideoStream
from PIL import Image, ImageSequence

from animator.media.containers import as_fraction, open_container
from animator.media.ffmpeg_log import captured_log

_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF  # Left by writers that cannot seek.
_GIF_TRAILER = b"\x00;"
_EARLY_END = "File ended prematurely"
_MOST_LOST_SOUND_SECONDS = 0.5  # writers store sound up to this far behind its pictures
_MOST_REORDERED_FRAMES = 16


def is_whole(path: Path, stream: VideoStream, frame_rate: Fraction) -> bool:
    """Tell whether a file has every frame that it claims, or all but the last."""
    size = path.stat().st_size
    match stream.container.format.name.partition(",")[0]:
        case "mov":
            return len(_times_past(size, stream)) <= 1 and all(
                lost[0] - lost[-1] <= _MOST_LOST_SOUND_SECONDS
                for track in stream.container.streams.audio
                if (lost := _times_past(size, track))
            )
        case "matroska":
            return _is_whole_matroska(path, stream.index, frame_rate)
        case "avi" if _riff_size(path) > size:
            with open_container(path) as container:
                packets = container.demux(container.streams[stream.index])
                last = max((each.dts or 0 for each in packets if not each.is_corrupt), default=-1)
            return last + 2 >= stream.frames
        case "gif":
            return path.read_bytes().rstrip(b"\x00\r\n ").endswith(_GIF_TRAILER) or _every_gif_frame_decodes(path)
    return True


def ends_in_mid_packet(path: Path) -> bool:
    """Tell whether an MPEG-TS file was cut off. It records no length, so how much is missing cannot be known."""
    return all(path.stat().st_size % size for size in _TRANSPORT_PACKET_SIZES)


def has_lost_packets(path: Path, index: int) -> bool:
    """Tell whether a stream of an MPEG-TS file skips packets. FFmpeg's parsers drop the mark, but its log has it."""
    with captured_log(av.logging.WARNING) as log, open_container(path) as container:
        deque(container.demux(container.streams[index]), maxlen=0)
        return any(f"Packet corrupt (stream = {index}," in text for _, _, text in log)


def _times_past(size: int, stream: Stream) -> list[Fraction]:
    """Return the times, in seconds and last first, of the packets that the index places past the file's end."""
    entries, times = stream.index_entries, list[Fraction]()
    while len(times) < len(entries) and (entry := entries[-1 - len(times)]).pos + entry.size > size:
        times.append(entry.timestamp * as_fraction(stream.time_base))
    return times


def _is_whole_matroska(path: Path, index: int, frame_rate: Fraction) -> bool:
    end, last_frames = 0.0, deque[float](maxlen=_MOST_REORDERED_FRAMES)
    # Nothing is decoded, so this runs at the disk's speed.
    with captured_log(av.logging.ERROR) as log, open_container(path) as container:
        for packet in container.demux():
            if packet.pts is not None:
                tick_seconds = float(packet.time_base)
                end = max(end, (packet.pts + (packet.duration or 0)) * tick_seconds)
                if packet.stream_index == index:
                    last_frames.append(packet.pts * tick_seconds)
        complaints = [text for _, sender, text in log if sender == container.format.name]
        claimed = (container.duration or 0) / av.time_base
    if not (complaints and last_frames) or not all(_EARLY_END in text for text in complaints):
        return not complaints
    if not claimed:  # A recording that was never finished, as a browser's, ends in mid-block.
        return True
    # B-frames are stored after a frame that is shown later, so their loss leaves a gap and the same end.
    shown = sorted(last_frames)[-4:]
    skipped = (shown[-1] - shown[0]) * frame_rate + 1 - len(shown)
    return round(skipped) + int((claimed - end) * frame_rate + 0.25) <= 1


def _every_gif_frame_decodes(path: Path) -> bool:
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return all(frame.load() for frame in ImageSequence.Iterator(image))
    except (OSError, IndexError, ValueError, struct.error):
        return False


def _riff_size(path: Path) -> int:
    """Return the length in bytes that an AVI file claims, over all its RIFF chunks (one for each gigabyte)."""
    end = 0
    with path.open("rb") as file:
        while file.read(4) == b"RIFF" and (size := int.from_bytes(file.read(4), "little")) != _UNKNOWN_RIFF_SIZE:
            end = file.seek(size, os.SEEK_CUR)
    return end
