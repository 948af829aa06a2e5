"""Filling holes in pictures."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.ops.patch_inpainting import patch_inpaint
from animator.ops.sampling import resize
from animator.ops.tensors import to_uint8

_MOST_PATCHED = 1024  # pixels a side; a larger picture is filled at this size


def inpaint_background(picture: Tensor, known: Tensor, paint: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Fill a uint8 picture outside the (H, W) `known` mask with patches that fit, or else as `paint` does.

    That is given (3, h, w) colours and what is hidden, both from 0 to 1, and returns the colours filled in.
    """
    height, width = known.shape
    size = [max(round(side * min(_MOST_PATCHED / max(height, width), 1)), 1) for side in (width, height)]
    small, seen = resize(picture, *size), resize(known.byte() * 255, *size) == 255
    copied, trust = patch_inpaint(small, seen)
    planes = small.permute(2, 0, 1).float()
    plain, residual = push_pull_inpaint(planes, seen.float()), push_pull_inpaint(planes - copied, seen * trust)
    plain[:3] = paint(planes[:3] / 255, 1 - seen.float()) * 255
    return resize(_as_picture(plain.lerp(copied + residual, trust)), width, height)


def _as_picture(planes: Tensor) -> Tensor:
    planes[3:] = (planes[3:] / 255).round() * 255  # clear corners must not make the wall behind the head half clear
    return to_uint8(planes[None])[0]


def push_pull_inpaint(planes: Tensor, weights: Tensor) -> Tensor:
    """Fill (channels, H, W) planes where (H, W) weights are 0 with nearby values, more blurred the deeper the hole."""
    levels = [np.asarray(cv2.merge(list(torch.cat([planes * weights, weights[None]]).contiguous().numpy())))]
    while max(size := levels[-1].shape[:2]) > 1:
        even = cv2.copyMakeBorder(levels[-1], 0, size[0] % 2, 0, size[1] % 2, cv2.BORDER_REPLICATE)
        levels.append(cv2.resize(even, None, fx=0.5, fy=0.5))
    if (whole := levels[-1][0, 0, -1]) <= 1e-8:
        return planes.mean((1, 2), keepdim=True).expand_as(planes).contiguous()
    values = levels[-1] / whole
    for level in levels[:0:-1]:  # the weights ride along as a last channel, which keeps the arithmetic dense
        known = cv2.merge([level[..., -1]] * level.shape[2])
        trust = np.minimum(known * 2, 1)
        values = cv2.resize(values, level.shape[1::-1]) * (1 - trust) + level * (trust / np.maximum(known, 1e-8))
    return torch.from_numpy(np.stack([cv2.resize(each, planes.shape[:0:-1]) for each in cv2.split(values)[:-1]]))
