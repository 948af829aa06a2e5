"""Opening a video file, and nothing but that file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from animator.errors import AnimatorError
from animator.files import check_input

_OPTIONS = {
    # No playlists, concat scripts or numbered pictures: those demuxers open further files and addresses.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,gif,apng,flv,asf,ogg,mxf,dv,ivf,nut,yuv4mpegpipe,h264,hevc",
    "protocol_whitelist": "none",
}
# FFmpeg gives one error for a broken header and for another kind of file. These start MP4, Matroska, AVI and GIF.
_VIDEO_SIGNATURE = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |GIF8", re.DOTALL)


def damaged(path: Path) -> AnimatorError:
    return AnimatorError(f"{path} is truncated or damaged. Copy or export it again.")


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise damaged(path) from error


@contextmanager
def open_container(path: Path, hardware: HWAccel | None = None) -> Iterator[InputContainer]:
    check_input(path)
    # A second handle has no name, which FFmpeg could take for an address, a pattern or a hint at the format.
    with path.open("rb", buffering=0) as named, os.fdopen(named.fileno(), "rb", closefd=False) as file:
        try:
            container = av.open(file, "r", container_options=_OPTIONS, metadata_errors="replace", hwaccel=hardware)
        except (av.FFmpegError, OSError) as error:
            file.seek(0)
            if _VIDEO_SIGNATURE.match(file.read(12)):
                raise damaged(path) from error
            raise AnimatorError(
                f"{path} is not a video. Use an MP4, MOV, MKV, WebM, AVI, MPEG-TS or GIF file."
            ) from error
        with container:
            yield container
