"""Affine maps of the plane, as (..., 2, 3) matrices. The first pixel's centre is at (0.5, 0.5)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops.tensors import is_plain


def similarity(origin: Tensor, x_axis: Tensor) -> Tensor:
    """Return (..., 2, 3) matrices that send (0, 0) to `origin` and (1, 0) to `origin + x_axis`."""
    return torch.stack([x_axis, perpendicular(x_axis), origin], -1)


def perpendicular(vectors: Tensor) -> Tensor:
    """Rotate (..., 2) vectors a quarter turn clockwise in the picture, so that right becomes down."""
    return torch.stack([-vectors[..., 1], vectors[..., 0]], -1)


def square_crop_matrices(centre: Tensor, side: Tensor, size: int) -> Tensor:
    """Return matrices from a patch of `size` pixels to the square at `centre` whose top edge is the vector `side`."""
    return similarity(centre - (side + perpendicular(side)) / 2, side / size)


def transform(matrices: Tensor, points: Tensor) -> Tensor:
    """Apply (..., 2, 3) matrices to (..., points, 2)."""
    # The shift goes in as a third coordinate: adding it afterwards, two numbers at a time, is slow.
    return functional.pad(points, (0, 1), value=1) @ matrices.mT


def invert(matrices: Tensor) -> Tensor:
    """Return the inverses of (..., 2, 3) matrices."""
    if is_plain(matrices) and matrices.shape[:-2] == (1,):  # a live frame's: Python is quickest on six numbers
        (a, b, x), (c, d, y) = matrices.tolist()[0]
        if a * d != b * c:
            return torch.tensor(_inverse(a, b, x, c, d, y)).view_as(matrices)
    return torch.stack(_inverse(*matrices.flatten(-2).unbind(-1)), -1).unflatten(-1, (2, 3))


def _inverse(a: Any, b: Any, x: Any, c: Any, d: Any, y: Any) -> list[Any]:
    area = a * d - b * c
    a, b, c, d = d / area, -b / area, -c / area, a / area
    return [a, b, -(a * x + b * y), c, d, -(c * x + d * y)]


def pixel_centres(height: int, width: int, device: torch.device | None = None, left: int = 0, top: int = 0) -> Tensor:
    """Return the (height, width, 2) x and y of every pixel's centre, from the pixel at `left` and `top`."""
    rows, columns = (torch.arange(at + 0.5, at + size, device=device) for at, size in ((top, height), (left, width)))
    return torch.stack([columns.expand(height, width), rows[:, None].expand(height, width)], -1)


def transform_pixel_centres(matrices: Tensor, height: int, width: int) -> Tensor:
    """Return where each matrix sends the pixels of a picture, as (count, height, width, 2)."""
    centres = pixel_centres(height, width, matrices.device).flatten(0, 1)
    return transform(matrices, centres).unflatten(1, (height, width))


def to_opencv_matrix(matrices: Tensor, finer: NDArray[Any] | int = 1) -> NDArray[Any]:
    """Convert matrices to OpenCV's pixel centres, which are integers, each for an input grid `finer` times as fine."""
    converted: NDArray[Any] = matrices.numpy().astype(float)
    converted[..., :2] /= np.asarray(finer)[..., None, None]
    converted[..., 2] += converted[..., :2].sum(-1) / 2 - 0.5
    return converted


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """Return the (..., 2, 3) matrices that apply `inner`, then `outer`."""
    return outer[..., :2] @ inner + functional.pad(outer[..., 2:], (2, 0))
