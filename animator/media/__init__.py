"""Photos and videos, in and out: the only users of av and Pillow."""

from animator.media.codecs import VIDEO_SUFFIXES
from animator.media.containers import NotAVideoError
from animator.media.destination import Destination
from animator.media.photo_folders import holds_frames, photos_in
from animator.media.photo_reader import decode_classes, decode_photo, is_photo, read_colour, read_photo
from animator.media.photo_writer import PHOTO_SUFFIXES, encode_photo, write_classes, write_photo
from animator.media.profiles import ColourProfile, read_profile
from animator.media.sequences import check_media
from animator.media.video_reader import VideoInfo, VideoReader
from animator.media.video_writer import VideoWriter

__all__ = [
    "PHOTO_SUFFIXES",
    "VIDEO_SUFFIXES",
    "ColourProfile",
    "Destination",
    "NotAVideoError",
    "VideoInfo",
    "VideoReader",
    "VideoWriter",
    "check_media",
    "decode_classes",
    "decode_photo",
    "encode_photo",
    "holds_frames",
    "is_photo",
    "photos_in",
    "read_colour",
    "read_photo",
    "read_profile",
    "write_classes",
    "write_photo",
]
