"""A picture that is warped again and again, and laid over its background."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.ops import pixel_loops
from animator.ops.compositing import Rect, alpha_composite
from animator.ops.cores import map_frames
from animator.ops.raster import rasterise, rasterise_bands
from animator.ops.sampling import remap
from animator.ops.tensors import to_device

_MOST_BYTES_TO_ENLARGE = 12_000_000
# Bilinear samples of a bicubic enlargement are as sharp as bicubic ones, at a fifth of the cost.
# An odd factor keeps every original pixel.
_ZOOM = 3
_STILL = 0.02  # pixels; a vertex that moves less changes no byte that can be seen
_CUBIC_REACH = 2  # pixels


class Texture:
    """A uint8 (H, W, channels) picture, whose coordinates start inside a `margin` of so many pixels.

    If there is a picture `behind` it, its last channel is its matte.
    """

    def __init__(self, picture: Tensor, behind: Tensor | None = None, *, reused: bool, margin: int = 0) -> None:
        self._picture, self._behind, self._margin = picture, behind, margin
        size = picture[margin : len(picture) - margin, margin : picture.shape[1] - margin].numel()
        self._enlarged = None
        if reused and picture.is_cpu and picture.shape[2] <= 4 and size <= _MOST_BYTES_TO_ENLARGE:
            enlarged = cv2.resize(picture.numpy(), None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)
            self._enlarged = _packed(enlarged)
            self._packed_behind = np.zeros((0, 0), np.uint32) if behind is None else _packed(behind.numpy())
            self._shown = _shown_columns(self._enlarged >= (0 if behind is None else 1 << 24))

    def warp_into(self, frames: Tensor, meshes: Tensor, origins: Tensor, triangles: Tensor) -> None:
        """Fill uint8 (count, h, w, channels) frames with it, as `meshes` carry it from its (vertices, 2) `origins`."""
        height, width, channels = frames.shape[1:]
        if self._enlarged is None:
            places = rasterise(meshes, origins, triangles, height, width)
            warped = remap(self._picture, places + self._margin if self._margin else places)
            warped = warped if self._behind is None else alpha_composite(warped, self._behind)
            frames.flatten(2)[:] = warped.flatten(2)
            return
        for frame, mesh in zip(frames.numpy(), meshes, strict=True):
            for rows, band in rasterise_bands(mesh, origins, triangles, height, width):
                packed, behind = np.empty(band.shape[:2], np.uint32), self._packed_behind[rows]
                sampled = self._enlarged, self._shown, _ZOOM, self._margin, band.reshape(len(band), -1)
                pixel_loops.warp_over(*sampled, behind, packed)
                pixels = packed[..., None].view(np.uint8)
                frame[rows] = pixels if channels == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)


def warp_each(pictures: Tensor, meshes: Tensor, origins: Tensor, triangles: Tensor) -> Tensor:
    """Return uint8 pictures, each as its mesh carries it from its (vertices, 2) origins. What is still is copied."""
    frames, vertices = pictures.clone(), meshes[..., :2].numpy()

    def draw(index: int, is_moved: NDArray[np.bool_]) -> None:
        is_moved[triangles.numpy()[is_moved[triangles.numpy()].any(1)]] = True
        if is_moved.any():
            corners = np.concatenate([vertices[index, is_moved], origins[index].numpy()[is_moved]])
            window = Rect.around(torch.from_numpy(corners), frames, _CUBIC_REACH)
            mesh, starts = window.from_corner(meshes[index, None]), window.from_corner(origins[index])
            texture = Texture(window.of(pictures[index]), reused=False)
            texture.warp_into(window.of(frames[index, None]), mesh, to_device(starts, frames.device), triangles)

    parts = range(len(frames)), (np.abs(vertices - origins.numpy()) > _STILL).any(2)
    list((map_frames if frames.is_cpu else map)(draw, *parts))
    return frames


def _packed(picture: NDArray[Any]) -> NDArray[np.uint32]:
    """Return each pixel's three or four bytes as one number, with the last channel highest."""
    return (picture if picture.shape[2] == 4 else cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)).view(np.uint32)[..., 0]


def _shown_columns(is_shown: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Return each row's first and last column at which a bilinear sample touches anything that is shown."""
    is_shown[:-1] |= is_shown[1:]
    first, last = np.maximum(is_shown.argmax(1) - 1, 0), is_shown.shape[1] - is_shown[:, ::-1].argmax(1)
    return np.asarray(np.stack([first, last], 1) * is_shown.any(1, keepdims=True), np.uint32)
