"""Resampling of pictures: OpenCV on the CPU, and Triton or torch elsewhere.

Coordinates are continuous pixels, (x, y), with the first pixel's centre at 0.5. Edges are repeated outwards.
"""

from itertools import groupby
from typing import Any

import cv2
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import to_opencv_matrix, transform_pixel_centres
from animator.ops.kernels import Kernel
from animator.ops.tensors import to_device, to_uint8

MOST_SUPERSAMPLING = 4
_MOST_BYTES_TO_ENLARGE = 12_000_000


def sample(planes: Tensor, coordinates: Tensor, *, cubic: bool = False) -> Tensor:
    """Sample float (count or 1, channels, H, W) planes at (count, h, w, 2) pixel coordinates, differentiably."""
    height, width = planes.shape[-2:]
    grid = torch.stack([coordinates[..., 0] * (2 / width), coordinates[..., 1] * (2 / height)], -1) - 1
    planes = planes.expand(len(grid), -1, -1, -1)
    mode = "bicubic" if cubic else "bilinear"
    return functional.grid_sample(planes, grid, mode=mode, padding_mode="border", align_corners=False)


class Texture:
    """A uint8 (H, W, channels) picture to resample. Its coordinates start inside a `margin` of so many pixels."""

    def __init__(self, picture: Tensor, *, reused: bool, margin: int = 0) -> None:
        self._picture, self._margin = picture, margin
        size = picture[margin : len(picture) - margin, margin : picture.shape[1] - margin].numel()
        # Bilinear samples of a bicubic enlargement are as sharp as bicubic ones, at a fifth of the cost.
        # An odd factor keeps every original pixel.
        self._enlarged = None
        if reused and picture.is_cpu and picture.shape[2] <= 4 and size <= _MOST_BYTES_TO_ENLARGE:
            self._enlarged = cv2.resize(picture.numpy(), None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)

    def at(self, coordinates: Tensor) -> Tensor:
        """Sample it at (count, h, w, 2) pixel coordinates, as uint8 (count, h, w, channels)."""
        if self._enlarged is None:
            return remap(self._picture, coordinates + self._margin if self._margin else coordinates)
        return _remap_array(self._enlarged, coordinates, 3, cv2.INTER_LINEAR, self._margin)


def remap(picture: Tensor, coordinates: Tensor) -> Tensor:
    """Sample one uint8 (H, W, channels) picture bicubically at (count, h, w, 2) pixel coordinates."""
    return (remap_opencv if picture.is_cpu else remap_torch)(picture, coordinates)


def remap_opencv(picture: Tensor, coordinates: Tensor) -> Tensor:
    """Run `remap` on the CPU."""
    if picture.shape[2] > 4:  # more than OpenCV takes at once
        return torch.cat([remap_opencv(part.contiguous(), coordinates) for part in picture.chunk(2, 2)], 3)
    return _remap_array(picture.numpy(), coordinates, 1, cv2.INTER_CUBIC)


def _remap_array(picture: NDArray[Any], coordinates: Tensor, zoom: int, interpolation: int, margin: int = 0) -> Tensor:
    result = torch.empty((*coordinates.shape[:3], picture.shape[2]), dtype=torch.uint8)
    for places, frame in zip(coordinates.numpy(), result.numpy(), strict=True):
        indices = cv2.addWeighted(places, zoom, places, 0, zoom * margin - 0.5)
        cv2.remap(picture, indices, None, interpolation, frame, cv2.BORDER_REPLICATE)
    return result


def remap_torch(picture: Tensor, coordinates: Tensor) -> Tensor:
    """Run `remap` on any device."""
    return to_uint8(sample(picture.permute(2, 0, 1)[None].float(), coordinates, cubic=True))


def resize(picture: Tensor, width: int, height: int) -> Tensor:
    """Resize one uint8 picture on the CPU, by area when it shrinks and bicubically when it grows."""
    if picture.shape[:2] == (height, width):
        return picture
    interpolation = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_CUBIC
    return torch.from_numpy(cv2.resize(picture.contiguous().numpy(), (width, height), interpolation=interpolation))


def crop(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Crop uint8 (count, H, W, channels) pictures to float (count, channels, height, width) patches from 0 to 1.

    Each matrix maps patch to picture, and is on the CPU, except in a CUDA graph. Strong reductions are averaged, so
    noise does not alias.
    """
    if pictures.is_cpu:
        return crop_opencv(pictures, matrices, height, width)
    return _crop_on_device(pictures.device, pictures, matrices, height, width)


def _supersampling(matrices: Tensor) -> Tensor:
    return (matrices[:, :, 0].norm(dim=1) / 2).ceil().clamp(1, MOST_SUPERSAMPLING).long()


def crop_opencv(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Run `crop` on the CPU."""
    patches = pictures.new_empty((len(matrices), height, width, pictures.shape[3]))
    for index, factor in enumerate(_supersampling(matrices).tolist()):
        matrix = to_opencv_matrix(matrices[index], factor)
        size, flags = (width * factor, height * factor), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(pictures[index].numpy(), matrix, size, None, flags, cv2.BORDER_REPLICATE)
        cv2.resize(fine, (width, height), patches[index].numpy(), interpolation=cv2.INTER_AREA)
    return patches.permute(0, 3, 1, 2).float().div_(255)


def crop_torch(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Run `crop` on any device."""
    if not matrices.is_cpu:
        raise ValueError("a crop needs Triton for that")
    planes, patches, first = pictures.permute(0, 3, 1, 2), [], 0
    for factor, run in groupby(_supersampling(matrices).tolist()):
        chosen = slice(first, first := first + len(list(run)))
        finer = to_device(matrices[chosen] / torch.tensor([factor, factor, 1]), pictures.device)
        shown = planes[:1] if pictures.stride(0) == 0 else planes[chosen]  # one picture may stand for all
        fine = sample(shown.float(), transform_pixel_centres(finer, height * factor, width * factor))
        patches.append(functional.avg_pool2d(fine, factor))
    return torch.cat(patches) / 255


_crop_on_device = Kernel("crop", crop_torch)
