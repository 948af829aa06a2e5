"""What of a source is shown, how large, and before which background."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core import parsing
from animator.core.errors import AnimatorError, OptionError
from animator.core.options import AnyPath, Crop, Fit
from animator.face.topology import EYE_CORNERS
from animator.ops.sampling import resize

TRANSPARENT = "transparent"
_MOST_VIDEO_PIXELS = 3840 * 2160
_HEAD_SPANS, _ABOVE_CENTRE = 3.6, 0.2  # the crop's side, and how far it sits above the face's middle
# A window taller than the head's moves down by a share of the difference, and a shorter one moves up.
_BODY_SHARE, _HAIR_SHARE = 0.25, 0.1
_MARGIN = 0.08  # of the faces' extent, kept clear around them where there is room
_CAMERA_LAG = 0.15  # the share of the way to the head that a window moves in a frame, so that it glides
_SLACK = 0.1  # of a wide window's size; it holds still while the head stays within this


@dataclass(frozen=True)
class Framing:
    """A source's crop, size and background."""

    crop: Crop = False
    size: int | tuple[int, int] | None = None  # the longer side, or a width and height to fit inside
    background: AnyPath | None = None
    shows_person: bool = True
    fit: Fit | None = None  # how the result gets exactly that size

    def __post_init__(self) -> None:
        if self.fit and self.size is None:
            raise OptionError("`fit` needs a `size`, such as 1080x1920.")

    @property
    def box(self) -> tuple[int, int] | None:
        """The width and height that `size` asks for."""
        if isinstance(self.size, int):
            return self.size, self.size
        return self.size and (self.size[0], self.size[1])  # callers also give lists

    @property
    def _aspect(self) -> float | None:
        """The width over the height of what is cut out, if that is set."""
        return self.box[0] / self.box[1] if self.box and self.fit == "cover" else parsing.aspect(self.crop)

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
        window = self.window(faces[:shown], size_of(picture))
        picture, faces = crop_with_points(picture, faces, self.centre(faces[:shown], window), window)
        return resize_with_points(picture, faces, self.fitted(picture.shape[1], picture.shape[0]))

    def window(self, faces: Tensor, room: Tensor) -> Tensor:
        """Return the width and height to cut out for (count, 478, 3) faces, from a picture whose size is `room`."""
        heads, ratio = _head_box(faces)[1], self._aspect
        if ratio is None:
            size = heads.minimum(room)
            return ((size.min().expand(2) if len(faces) == 1 else size) / 2).long() * 2 if self.crop else room
        shape = torch.tensor([ratio, 1], dtype=torch.float64)
        height = min((room / shape).min(), (heads / shape).max() if self.crop else math.inf)
        step = 1 if self.fit == "cover" else 2  # a crop is written as it is, and encoders prefer even sizes
        return (shape * height / step).round().long().clamp(min=1).minimum(room // step) * step

    def check_window(self, faces: Tensor, room: Tensor, name: str) -> None:
        """Refuse a shape that leaves out some of a group's (count, 478, 3) faces, and warn if it cuts a lone face."""
        low, high = faces[..., :2].flatten(0, 1).clamp(min=0).minimum(room).aminmax(dim=0)
        if self._aspect is None or (high - low <= self.window(faces, room)).all():
            return
        if len(faces) > 1:
            remedy = 'Give `size` with `fit="pad"`, or choose one with `face`'
            raise AnimatorError(f"The faces in {name} lie too far apart for a picture of that shape. {remedy}.")
        logging.getLogger(__name__).warning("That shape cuts the face in %s. To show all of it, pad it instead.", name)

    def centre(self, faces: Tensor, window: Tensor) -> Tensor:
        """Return where to centre a window of this width and height, so that (count, 478, 3) faces sit well in it."""
        centre, heads = _head_box(faces)
        if self._aspect is None:
            return centre
        spare = float(window[1] - heads[1])
        centre = centre + torch.tensor([0, spare * (_BODY_SHARE if spare > 0 else _HAIR_SHARE)])
        low, high = faces[..., :2].flatten(0, 1).aminmax(dim=0)
        reach = window / 2 - _MARGIN * (high - low)
        nearest, furthest = high - reach, low + reach  # between these, no face is cut
        return torch.where(nearest <= furthest, centre.clamp(nearest, furthest), (low + high) / 2)

    def follow(self, centre: Tensor | None, faces: Tensor, window: Tensor) -> Tensor:
        """Return a window's centre in the next frame of a video, from its last. It glides after the face."""
        wanted = self.centre(faces, window)
        if centre is None:
            return wanted
        slack = window * (0 if self.crop else _SLACK)
        return centre.lerp(centre.clamp(wanted - slack, wanted + slack), _CAMERA_LAG)

    def fitted(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height that a window of this size is scaled to, before any bars."""
        if self.box is None or self.fit == "cover":
            return self.box or (width, height)
        across, down = (self._aspect, 1) if self._aspect else (width, height)  # a window's sides are rounded
        zoom = min(self.box[0] / across, self.box[1] / down)
        return max(round(across * zoom), 1), max(round(down * zoom), 1)

    def for_video(self, name: str) -> "Framing":
        """Return itself or, if it asks for exactly a size that is too large for a video, a smaller one."""
        return replace(self, size=video_size(*self.box, name)) if self.fit and self.box else self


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


def _head_box(faces: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre and size of the rectangle that holds the heads of (count, 478, 3) faces, with room to move."""
    spans = faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1, keepdim=True)
    centres = faces[..., :2].mean(1) - spans * torch.tensor([0, _ABOVE_CENTRE])
    low, high = (centres - spans * _HEAD_SPANS / 2).amin(0), (centres + spans * _HEAD_SPANS / 2).amax(0)
    return (low + high) / 2, high - low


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
