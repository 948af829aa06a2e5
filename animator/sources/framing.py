"""What of a source is shown, how large, and before which background."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.errors import AnimatorError
from animator.core.options import AnyPath
from animator.face.topology import EYE_CORNERS
from animator.ops.sampling import resize

TRANSPARENT = "transparent"
_MOST_VIDEO_PIXELS = 3840 * 2160
_HEAD_SPANS, _ABOVE_CENTRE = 3.6, 0.2  # the crop's side, and how far it sits above the face's middle


@dataclass(frozen=True)
class Framing:
    """A source's crop, size and background."""

    crop: bool = False
    size: int | tuple[int, int] | None = None  # the longer side, or a width and height to fit inside
    background: AnyPath | None = None
    shows_person: bool = True

    @property
    def _box(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    def read_background(self) -> Tensor | None:
        """Return the new background as a picture, which has one pixel for a colour, or None."""
        if self.background is None or is_transparent(self.background):
            return None
        if isinstance(self.background, str) and (colour := media.read_colour(self.background)) is not None:
            return colour
        if not (path := Path(self.background)).suffix and not path.exists():
            remedy = f"Give a name such as green, digits such as 00b140, a picture's file, or {TRANSPARENT}"
            raise AnimatorError(f"The background {path} is neither a colour nor a file. {remedy}.")
        return media.read_photo(path)[..., :3]

    def apply(self, picture: Tensor, faces: Tensor, shown: int | None = None) -> tuple[Tensor, Tensor]:
        """Crop and scale a picture, and the (count, 478, 3) landmarks in it. A crop holds the first `shown`, or all."""
        if self.crop:
            picture, faces = crop_with_points(picture, faces, *head_box(faces[:shown], size_of(picture)))
        return resize_with_points(picture, faces, self.fitted(picture.shape[1], picture.shape[0]))

    def fitted(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height that a picture of this size is scaled to."""
        if self._box is None:
            return width, height
        zoom = min(self._box[0] / width, self._box[1] / height)
        return max(round(width * zoom), 1), max(round(height * zoom), 1)


def is_transparent(background: AnyPath | None) -> bool:
    """Whether the value of `background` asks for none at all."""
    return isinstance(background, str) and background.strip().lower() == TRANSPARENT


def video_size(width: int, height: int, name: str) -> tuple[int, int]:
    """Return this size, or a smaller one if it has more pixels than 4K video, with a warning."""
    zoom = math.sqrt(_MOST_VIDEO_PIXELS / (width * height))
    if zoom >= 1:
        return width, height
    size = int(width * zoom) // 2 * 2, int(height * zoom) // 2 * 2
    logging.getLogger(__name__).warning("%s has more pixels than 4K video, so the result is %d x %d.", name, *size)
    return size


def size_of(picture: Tensor) -> Tensor:
    """Return a picture's width and height, as a tensor."""
    return torch.tensor([picture.shape[1], picture.shape[0]])


def resize_with_points(picture: Tensor, points: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Scale a picture and its (..., 3) landmarks to a width and height."""
    across, down = size[0] / picture.shape[1], size[1] / picture.shape[0]
    return resize(picture, *size), points * torch.tensor([across, down, across])


def head_box(faces: Tensor, room: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre and even size of a crop around (count, 478, 3) faces: a square for one, if that fits."""
    spans = faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1, keepdim=True)
    centres = faces[..., :2].mean(1) - spans * torch.tensor([0, _ABOVE_CENTRE])
    low, high = (centres - spans * _HEAD_SPANS / 2).amin(0), (centres + spans * _HEAD_SPANS / 2).amax(0)
    size = (high - low).minimum(room)
    return (low + high) / 2, ((size.min().expand(2) if len(faces) == 1 else size) / 2).long() * 2


def crop_with_points(picture: Tensor, points: Tensor, centre: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """Cut a rectangle around `centre` out of a picture, kept inside it, and shift its landmarks to match."""
    room = size_of(picture) - size
    left, top = (centre - size / 2).round().long().minimum(room).clamp(min=0).tolist()
    return picture[top : top + size[1], left : left + size[0]].contiguous(), points - torch.tensor([left, top, 0])


def resize_to_cover(background: Tensor, width: int, height: int) -> Tensor:
    """Crop and scale a picture's middle to fill this size."""
    own = size_of(background)
    size = (torch.tensor([width, height]) * (own / torch.tensor([width, height])).min()).round().long().clamp(min=1)
    return resize(crop_with_points(background, torch.zeros(3), own / 2, size)[0], width, height)
