"""Opening a video file, and nothing but that file, and telling whether it is whole."""

import re
import threading
from pathlib import Path

import av
import av.logging
from av.container import InputContainer
from av.video.stream import VideoStream

from animator.errors import AnimatorError
from animator.files import check_input

# No playlists, concat scripts or numbered pictures: those demuxers open further files and addresses.
_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,gif,apng,flv,asf,ogg,mxf,dv,ivf,nut,yuv4mpegpipe,h264,hevc"
# FFmpeg gives one error for a broken header and for another kind of file. These start MP4, Matroska, AVI and GIF.
_VIDEO_SIGNATURE = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |GIF8", re.DOTALL)
_LOG_SETTINGS_LOCK = threading.Lock()


def file_url(path: Path) -> str:
    """The name under which FFmpeg takes a path for a file, whatever colons it has."""
    return f"file:{path}"


def damaged(path: Path) -> AnimatorError:
    return AnimatorError(f"{path} is truncated or damaged. Copy or export it again.")


def open_container(path: Path) -> InputContainer:
    check_input(path)
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file"}
    try:
        return av.open(file_url(path), container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        with path.open("rb") as file:
            if _VIDEO_SIGNATURE.match(file.read(12)):
                raise damaged(path) from error
        raise AnimatorError(f"{path} is not a video. Use an MP4, MOV, MKV, WebM, AVI, MPEG-TS or GIF file.") from error


def check_whole(path: Path, container: InputContainer, stream: VideoStream) -> None:
    """Find the losses that FFmpeg takes for the end of the file, or steps over, without an error."""
    size = path.stat().st_size
    index = stream.index_entries
    if len(index) and index[-1].pos + index[-1].size > size:
        raise damaged(path)
    if "matroska" in container.format.name and _demuxer_logs_errors(path):
        raise damaged(path)


def _demuxer_logs_errors(path: Path) -> bool:
    # Nothing is decoded, so this runs at the disk's speed. The log's settings belong to the whole process.
    with _LOG_SETTINGS_LOCK, av.logging.Capture() as log:
        level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with open_container(path) as container:
                for _ in container.demux():
                    pass
                return any(sender == container.format.name for _, sender, _ in log)
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)
