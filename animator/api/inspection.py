"""What a file holds, and where its faces are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

import torch
from torch import Tensor

from animator import media
from animator.api.options import InspectOptions
from animator.api.preparation import tracker_for
from animator.core.keywords import takes_options
from animator.core.options import AnyPath
from animator.formats.files import is_archive
from animator.media.sound_reader import SoundReader, is_sound
from animator.sources.opening import Picture, is_video

Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels


@dataclass(frozen=True)
class Inspection:
    """What a file holds. An archive is a motion file or a gene file."""

    kind: Literal["photo", "video", "sound", "archive"]
    picture: Picture | None = None  # the photo, or a video's first frame
    faces: tuple[Box, ...] = ()  # in that picture, in the order in which `face` counts them


@takes_options
def inspect(path: AnyPath, **options: Unpack[InspectOptions]) -> Inspection:
    """Tell what kind of source or driver a file is, and list its faces.

    Raises:
        AnimatorError: The file cannot be read as any of them.

    Example:
        >>> len(inspect("group.jpg").faces)
    """
    media.check_media(path := Path(path))
    if path.is_file() and is_archive(path):
        return Inspection("archive")
    if is_sound(path):
        with SoundReader(path):  # which says what is wrong with it
            return Inspection("sound")
    picture, tracker = first_picture(path), tracker_for(options)
    with torch.no_grad():
        faces = tracker.build_tracker().locate_all(picture.to(tracker.compute.device))
    corners = [(*face[:, :2].amin(0).tolist(), *face[:, :2].amax(0).tolist()) for face in faces]
    return Inspection("video" if is_video(path) else "photo", picture.numpy(), tuple(corners))


def first_picture(path: Path) -> Tensor:
    """Return a photo, or a video's first frame, as (height, width, 3 or 4) uint8."""
    if not is_video(path):
        return media.read_photo(path)
    with media.VideoReader(path) as reader:
        return next(reader.batches(1)).pixels[0]
