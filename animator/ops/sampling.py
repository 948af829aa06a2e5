"""Resampling of pictures: OpenCV on the CPU, and Triton or torch elsewhere.

Coordinates are continuous pixels, (x, y), with the first pixel's centre at 0.5. Edges are repeated outwards.
"""

from itertools import groupby
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import to_opencv_matrix, transform_pixel_centres
from animator.ops.cores import map_frames
from animator.ops.kernels import Kernel
from animator.ops.tensors import to_device, to_uint8

MOST_SUPERSAMPLING = 4


def sample(planes: Tensor, coordinates: Tensor, *, cubic: bool = False) -> Tensor:
    """Sample float (count or 1, channels, H, W) planes at (count, h, w, 2) pixel coordinates, differentiably."""
    height, width = planes.shape[-2:]
    grid = torch.stack([coordinates[..., 0] * (2 / width), coordinates[..., 1] * (2 / height)], -1) - 1
    planes = planes.expand(len(grid), -1, -1, -1)
    mode = "bicubic" if cubic else "bilinear"
    return functional.grid_sample(planes, grid, mode=mode, padding_mode="border", align_corners=False)


def remap(picture: Tensor, coordinates: Tensor) -> Tensor:
    """Sample one uint8 (H, W, channels) picture bicubically at (count, h, w, 2) pixel coordinates."""
    return (remap_opencv if picture.is_cpu else remap_torch)(picture, coordinates)


def remap_opencv(picture: Tensor, coordinates: Tensor) -> Tensor:
    """Run `remap` on the CPU."""
    if picture.shape[2] > 4:  # more than OpenCV takes at once
        return torch.cat([remap_opencv(part.contiguous(), coordinates) for part in picture.chunk(2, 2)], 3)
    result = picture.new_empty((*coordinates.shape[:3], picture.shape[2]))
    for places, frame in zip(coordinates.numpy(), result.numpy(), strict=True):
        cv2.remap(picture.numpy(), places - np.float32(0.5), None, cv2.INTER_CUBIC, frame, cv2.BORDER_REPLICATE)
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


def _supersampling(matrices: Tensor) -> NDArray[np.int64]:
    steps = np.hypot(*matrices.numpy(force=True)[:, :, 0].T)
    return np.asarray(np.fmin(np.fmax(np.ceil(steps / 2), 1), MOST_SUPERSAMPLING), np.int64)


def crop_opencv(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Run `crop` on the CPU."""
    patches = np.empty((len(matrices), height, width, pictures.shape[3]), np.uint8)
    factors, flags = _supersampling(matrices), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def cut(picture: NDArray[Any], matrix: NDArray[Any], factor: int, patch: NDArray[Any]) -> None:
        size, target = (width * factor, height * factor), patch if factor == 1 else None
        fine = cv2.warpAffine(picture, matrix, size, target, flags, cv2.BORDER_REPLICATE)
        if factor > 1:
            cv2.resize(fine, (width, height), patch, interpolation=cv2.INTER_AREA)

    converted = to_opencv_matrix(matrices, factors)
    map_frames(cut, pictures[: len(matrices)].numpy(), converted, factors.tolist(), patches)
    return torch.from_numpy(np.divide(patches, np.float32(255))).permute(0, 3, 1, 2)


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
