"""The losses that FFmpeg takes for the end of a file, or steps over, without an error."""

import os
import threading
from pathlib import Path

import av.logging
from av.container import InputContainer

from animator.media.containers import open_container

_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF  # Left by writers that cannot seek.
_GIF_TRAILER = b"\x00;"
_LOG_SETTINGS_LOCK = threading.Lock()


def is_whole(path: Path, container: InputContainer) -> bool:
    size = path.stat().st_size
    match container.format.name.partition(",")[0]:
        case "mov":
            indexes = [stream.index_entries for stream in (*container.streams.video, *container.streams.audio)]
            return bool(container.duration) and all(each[-1].pos + each[-1].size <= size for each in indexes if each)
        case "matroska":
            return _demuxes_without_complaint(path)
        case "avi":
            return _riff_size(path) <= size
        case "mpegts":
            return any(size % packet_size == 0 for packet_size in _TRANSPORT_PACKET_SIZES)
        case "gif":
            return path.read_bytes().rstrip(b"\x00\r\n ").endswith(_GIF_TRAILER)
    return True


def _demuxes_without_complaint(path: Path) -> bool:
    # Nothing is decoded, so this runs at the disk's speed. The log's settings belong to the whole process.
    with _LOG_SETTINGS_LOCK, av.logging.Capture() as log:
        level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with open_container(path) as container:
                for _ in container.demux():
                    pass
                return all(sender != container.format.name for _, sender, _ in log)
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)


def _riff_size(path: Path) -> int:
    """The length that an AVI file claims: it has one RIFF chunk for each gigabyte."""
    end = 0
    with path.open("rb") as file:
        while file.read(4) == b"RIFF" and (size := int.from_bytes(file.read(4), "little")) != _UNKNOWN_RIFF_SIZE:
            end = file.seek(size, os.SEEK_CUR)
    return end
