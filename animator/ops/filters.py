"""Filters over a sliding window: OpenCV's on the CPU, where torch's pooling is many times as slow."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops.tensors import is_plain


def box_blur(planes: Tensor, rows: int, columns: int, *, black_outside: bool = False) -> Tensor:
    """Return the mean of an odd window around each pixel of (..., H, W) planes, as far as that lies inside them."""
    if not is_plain(planes):
        return functional.avg_pool2d(planes, (rows, columns), 1, (rows // 2, columns // 2), False, black_outside)
    means = _each_plane(
        planes, lambda plane, out: cv2.blur(plane, (columns, rows), out, borderType=cv2.BORDER_CONSTANT)
    )
    return means if black_outside else means.div_(_share_inside(*planes.shape[-2:], rows, columns))


def dilated(planes: Tensor, side: int) -> Tensor:
    """Return the greatest value in an odd square around each pixel of (..., H, W) planes."""
    if not is_plain(planes):
        return functional.max_pool2d(planes, side, 1, side // 2)
    return _each_plane(planes, lambda plane, out: cv2.dilate(plane, np.ones((side, side), np.uint8), out))


def _each_plane(planes: Tensor, work: Callable[[NDArray[Any], NDArray[Any]], object]) -> Tensor:
    given, result = planes.contiguous().numpy(), np.empty(planes.shape, np.float32)
    for plane, out in zip(*(each.reshape(-1, *planes.shape[-2:]) for each in (given, result)), strict=True):
        work(plane, out)
    return torch.from_numpy(result)


@functools.lru_cache(16)
def _share_inside(height: int, width: int, rows: int, columns: int) -> Tensor:
    return box_blur(torch.ones(height, width), rows, columns, black_outside=True)
