"""Opening a video file, and nothing but that file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from animator.core.errors import AnimatorError
from animator.formats.files import check_input

# No playlists, concat scripts or numbered pictures: those demuxers open further files and addresses.
_VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,gif,apng,flv,asf,ogg,mxf,dv,ivf,nut,yuv4mpegpipe,h264,hevc"
_SOUND_FORMATS = "wav,w64,mp3,flac,aac,aiff,caf,amr"
_OPTIONS = {"format_whitelist": f"{_VIDEO_FORMATS},{_SOUND_FORMATS}", "protocol_whitelist": "none"}
# FFmpeg gives one error for a broken header and for another kind of file. These start MP4, Matroska, AVI and GIF.
_VIDEO_SIGNATURE = re.compile(rb"....(ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |GIF8", re.DOTALL)
# Tags that are not UTF-8 stop av 18 unless it is told otherwise. Later versions have no such argument.
_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if hasattr(InputContainer, "metadata_errors") else {}


class NotAVideoError(AnimatorError):
    """Raised for a file that is no video at all, as opposed to a video that cannot be used."""


def as_fraction(ratio: Any) -> Fraction:
    """Convert a rate or time base of any version of av, which gives 0 if it is unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def damaged(path: Path, *, plays_in_part: bool = False) -> AnimatorError:
    """Return the error for a damaged video, with a command that saves the playable part if there is one."""
    repair = f', or keep what still plays with: ffmpeg -i "file:{path}" "file:{path.stem}-repaired.mkv"'
    return AnimatorError(f"{path} is truncated or damaged. Copy or export it again{repair if plays_in_part else '.'}")


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turn an error in reading an opened video into a message about `path`."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise damaged(path, plays_in_part=True) from error


@contextmanager
def open_container(path: Path, hardware: HWAccel | None = None) -> Iterator[InputContainer]:
    """Open a video file by its contents, whatever its name."""
    check_input(path)
    # A second handle has no name, which FFmpeg could take for an address, a pattern or a hint at the format.
    with path.open("rb", buffering=0) as named, os.fdopen(named.fileno(), "rb", closefd=False) as file:
        try:
            container = av.open(file, "r", container_options=_OPTIONS, hwaccel=hardware, **_TAGS)
        except (av.FFmpegError, OSError) as error:
            file.seek(0)
            if _VIDEO_SIGNATURE.match(file.read(12)):
                raise damaged(path) from error
            remedy = "Use an MP4, MOV, MKV, WebM, AVI, MPEG-TS or GIF file"
            raise NotAVideoError(f"{path} is not a video. {remedy}.") from error
        with container:
            yield container
