"""Where closed curves cross the columns of a patch."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.ops.tensors import is_plain

_INSET = 1e-2  # pixels inside a curve's ends, at which a column beyond them is measured


def column_crossings(outlines: Tensor, columns: Tensor) -> Tensor:
    """Measure closed (count, points, 2) curves at (count or 1, columns) x positions.

    The (3, count, columns) result is each column's highest and lowest y, and how far it lies beyond the curve's ends.
    """
    if is_plain(outlines) and is_plain(columns):
        return torch.from_numpy(_crossings(*(np.ascontiguousarray(each.numpy()) for each in (outlines, columns))))
    x, y = outlines[:, :, None, 0], outlines[:, :, None, 1]
    left, right = x.amin(1), x.amax(1)
    run = x.roll(-1, 1) - x
    share = (columns.clamp(left + _INSET, right - _INSET)[:, None] - x) / torch.where(run == 0, 1e-9, run)
    crossing = (share >= 0) & (share <= 1)
    heights = y + share * (y.roll(-1, 1) - y)
    top = torch.where(crossing, heights, y.amax(1, keepdim=True)).amin(1)
    bottom = torch.where(crossing, heights, y.amin(1, keepdim=True)).amax(1)
    return torch.stack([top, bottom, torch.maximum(left - columns, columns - right)])


@numba.njit(cache=True, error_model="numpy")
def _crossings(outlines: NDArray[np.float32], columns: NDArray[np.float32]) -> NDArray[np.float32]:
    count = len(columns) if len(outlines) == 1 else len(outlines)
    result = np.empty((3, count, columns.shape[1]), np.float32)
    for index in range(count):
        (x, y), places = outlines[index % len(outlines)].T, columns[index % len(columns)]
        left, right, highest, lowest = x.min(), x.max(), y.min(), y.max()
        for column in range(columns.shape[1]):
            place, top, bottom = places[column], lowest, highest
            inside = min(max(place, left + _INSET), right - _INSET)
            for end in range(len(x)):
                if min(x[end - 1], x[end]) <= inside <= max(x[end - 1], x[end]) and x[end - 1] != x[end]:
                    height = y[end - 1] + (inside - x[end - 1]) / (x[end] - x[end - 1]) * (y[end] - y[end - 1])
                    top, bottom = min(top, height), max(bottom, height)
            result[0, index, column], result[1, index, column] = top, bottom
            result[2, index, column] = max(left - place, place - right)
    return result
