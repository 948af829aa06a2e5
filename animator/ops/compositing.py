"""Laying one picture over another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops import pixel_loops
from animator.ops.affine import invert, pixel_centres, transform
from animator.ops.cores import map_frames
from animator.ops.sampling import sample
from animator.ops.tensors import frames_at_once, to_device, to_uint8

_STRIP_PIXELS = 250_000
_MESH_MARGIN = 0.5  # of the landmarks' spread; no vertex strays further from them


@dataclass(frozen=True)
class Rect:
    """A rectangle of whole pixels inside a picture."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, points: Tensor, picture: Tensor, margin: float = 0) -> Self:
        """Return the box around (..., 2) points, clipped to a (..., H, W, channels) picture but never empty."""
        flat, size = points.numpy().reshape(-1, 2).T.copy(), np.array([picture.shape[-2], picture.shape[-3]])
        low = np.minimum(np.maximum(np.floor(flat.min(1) - margin).astype(int), 0), size - 1)
        high = np.maximum(np.minimum(np.ceil(flat.max(1) + margin).astype(int), size), low + 1)
        return cls(*low.tolist(), *(high - low).tolist())

    @classmethod
    def around_meshes(cls, meshes: Tensor, landmarks: Tensor, frames: Tensor) -> list[Self]:
        """Return a box for each part of the frames that is drawn at once. Landmarks stand in for meshes on a card."""
        if meshes.is_cpu:
            return [cls.around(each[..., :2], frames) for each in meshes.split(frames_at_once(frames))]
        return [cls.around(landmarks[..., :2], frames, _MESH_MARGIN * float(landmarks[..., :2].std(1).max()))]

    @classmethod
    def covering(cls, matrices: Tensor, extent: Tensor, pictures: Tensor) -> Self:
        """Return the box around where (count, 2, 3) matrices send the boxes between (count, 2, 2) corners."""
        corners = torch.cat([extent, torch.stack([extent[..., 0], extent[..., 1].flip(1)], 2)], 1)
        return cls.around(transform(matrices, corners), pictures, margin=1)

    @property
    def corner(self) -> Tensor:
        """The (2,) x and y of its top left corner."""
        return torch.tensor([self.left, self.top])

    def of(self, pictures: Tensor) -> Tensor:
        """Return a view of this part of (..., H, W, channels) pictures."""
        return pictures[..., self.top : self.top + self.height, self.left : self.left + self.width, :]

    def margins(self, picture: Tensor) -> list["Rect"]:
        """Return up to four rectangles that make up the rest of a (H, W, channels) picture."""
        (height, width), right, bottom = picture.shape[:2], self.left + self.width, self.top + self.height
        rows = Rect(0, 0, width, self.top), Rect(0, bottom, width, height - bottom)
        sides = Rect(0, self.top, self.left, self.height), Rect(right, self.top, width - right, self.height)
        return [each for each in (*rows, *sides) if each.width and each.height]

    def strips(self) -> Iterator["Rect"]:
        """Split it into horizontal strips, small enough that a huge photo takes little memory."""
        rows, bottom = max(_STRIP_PIXELS // self.width, 1), self.top + self.height
        return (Rect(self.left, top, self.width, min(rows, bottom - top)) for top in range(self.top, bottom, rows))

    def within(self, other: "Rect") -> "Rect | None":
        """Return its intersection with another rectangle, or None if they do not overlap."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        width = min(self.left + self.width, other.left + other.width) - left
        height = min(self.top + self.height, other.top + other.height) - top
        return Rect(left, top, width, height) if min(width, height) > 0 else None

    def grown(self, margin: int) -> "Rect":
        """Return it with so many more pixels on each side."""
        return Rect(self.left - margin, self.top - margin, self.width + 2 * margin, self.height + 2 * margin)

    def joined(self, other: "Rect") -> "Rect":
        """Return the smallest rectangle that holds both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        width = max(self.left + self.width, other.left + other.width) - left
        return Rect(left, top, width, max(self.top + self.height, other.top + other.height) - top)

    def from_corner(self, points: Tensor) -> Tensor:
        """Return (..., 2 or 3) points of the picture in its own coordinates, with no copy to their device."""
        x, y, *depth = points.unbind(-1)
        return torch.stack([x - self.left, y - self.top, *depth], -1)

    def through(self, matrices: Tensor, device: torch.device) -> Tensor:
        """Return where each (2, 3) matrix sends its pixels, as (count, height, width, 2)."""
        return transform(to_device(matrices, device), self.centres(device)).unflatten(1, (self.height, -1))

    def centres(self, device: torch.device) -> Tensor:
        """Return the (height * width, 2) coordinates of its pixels' centres in the picture."""
        return pixel_centres(self.height, self.width, device, self.left, self.top).flatten(0, 1)


def blend_into(pictures: Tensor, colours: Tensor, opacity: Tensor) -> None:
    """Blend float (count, 3, H, W) colours, from 0 to 255, into uint8 (count, H, W, 3 or 4) pictures."""
    pictures[..., :3] = to_uint8(pictures[..., :3].permute(0, 3, 1, 2).float().lerp(colours, opacity))


def paste(pictures: Tensor, planes: Tensor, matrices: Tensor, window: Rect, photo: Tensor | None = None) -> None:
    """Lay patches over a window of uint8 pictures, through matrices from patch to picture.

    The (count, 4, h, w) planes are the opacity and three colours from 0 to 255. With a float `photo`, which is
    (count or 1, 3, H, W), there are nine: the opacity, the x and y to sample it at, three gains, and colours to add.
    """
    if pictures.is_cpu:
        box = np.array([window.left, window.top, window.left + window.width, window.top + window.height])
        photos = np.zeros((1, 0, 0, 0), np.float32) if photo is None else photo.contiguous().numpy()
        parts = pictures.numpy(), invert(matrices).numpy(), planes.contiguous().numpy()
        sources = list(photos) * (len(pictures) // len(photos))
        map_frames(lambda picture, *patch: pixel_loops.paste(picture, box, *patch), *parts, sources)
        return
    places = window.through(invert(matrices), pictures.device)
    (x, y), (height, width) = places.unbind(3), planes.shape[2:]
    opacity = sample(planes[:, :1], places) * ((x >= 0) & (x <= width) & (y >= 0) & (y <= height))[:, None]
    if photo is None:
        return blend_into(window.of(pictures), sample(planes[:, 1:], places, cubic=True), opacity)
    sources, gains, added = sample(planes[:, 1:], places).split([2, 3, 3], 1)
    blend_into(window.of(pictures), sample(photo, sources.permute(0, 2, 3, 1), cubic=True) * gains + added, opacity)


def multiply_by_gains(pictures: Tensor, gains: Tensor, places: Tensor) -> None:
    """Multiply uint8 (count, H, W, 3 or 4) pictures by (count, h, w, 3) gains, sampled at (count, H, W, 2) places."""
    if not pictures.is_cpu:
        pictures[..., :3] = to_uint8(pictures[..., :3].permute(0, 3, 1, 2) * sample(gains.permute(0, 3, 1, 2), places))
        return
    gains = functional.pad(gains, (0, pictures.shape[3] - 3), value=1).contiguous()
    for picture, gain, place in zip(pictures.numpy(), gains.numpy(), (places - 0.5).numpy(), strict=True):
        spread = cv2.remap(gain, place, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        picture[:] = cv2.multiply(picture, spread, dtype=cv2.CV_8U)


def masked_blur(pictures: Tensor, amounts: Tensor, places: Tensor, reach: int) -> None:
    """Blur uint8 pictures by (count, h, w) amounts from 0 to 1, sampled at (count, H, W, 2) places."""
    side = 2 * reach + 1
    if not pictures.is_cpu:
        blurred = functional.avg_pool2d(pictures[..., :3].permute(0, 3, 1, 2).float(), side, 1, reach, False, False)
        return blend_into(pictures, blurred, sample(amounts[:, None], places))
    for picture, amount, place in zip(pictures.numpy(), amounts.numpy(), places.numpy(), strict=True):
        if amount.any():
            spread = cv2.remap(amount, place - 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            left, top, width, height = cv2.boundingRect((spread > 0).view(np.uint8))
            box = np.s_[max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach]
            part, share = picture[box], spread[box]
            part[..., :3] = cv2.blendLinear(cv2.blur(part, (side, side)), part, share, 1 - share)[..., :3]


def alpha_composite(front: Tensor, back: Tensor) -> Tensor:
    """Lay uint8 (count, H, W, channels + 1) pictures, whose last channel is their matte, over one background."""
    if not front.is_cpu:
        return back.float().lerp(front[..., :-1].float(), front[..., -1:] / 255).round().byte()
    result = front.new_empty((len(front), *back.shape))
    for picture, blended in zip(front.contiguous().numpy(), result.numpy(), strict=True):
        _blend(picture.ravel(), back.contiguous().numpy().ravel(), blended.ravel(), back.shape[2])
    return result


@numba.njit(cache=True, nogil=True)
def _blend(front: NDArray[np.uint8], back: NDArray[np.uint8], result: NDArray[np.uint8], channels: int) -> None:
    # Fixed strides and narrow integers let the compiler vectorise each loop.
    if channels == 3:
        for pixel in range(len(back) // 3):
            for channel in range(3):
                at = 3 * pixel + channel
                result[at] = _mixed(front[4 * pixel + channel], back[at], front[4 * pixel + 3])
    else:
        for pixel in range(len(back) // 4):
            for channel in range(4):
                at = 4 * pixel + channel
                result[at] = _mixed(front[5 * pixel + channel], back[at], front[5 * pixel + 4])


@numba.njit(inline="always")
def _mixed(front: np.uint8, back: np.uint8, opacity: np.uint8) -> np.uint8:
    total = np.uint16(np.uint16(front) * opacity + np.uint16(back) * np.uint8(255 - opacity) + 128)
    return np.uint8(np.uint16(total + (total >> 8)) >> 8)  # exactly total / 255, rounded
