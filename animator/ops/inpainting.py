"""Filling holes in pictures."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.patch_inpainting import patch_inpaint
from animator.ops.sampling import resize
from animator.ops.tensors import channels_last, to_uint8

_MOST_PATCHED = 1024  # pixels a side; a larger picture is filled at this size


def inpaint_background(picture: Tensor, known: Tensor) -> Tensor:
    """Fill a uint8 picture outside the (H, W) `known` mask with patches that fit, or else with nearby colours."""
    height, width = known.shape
    size = [max(round(side * min(_MOST_PATCHED / max(height, width), 1)), 1) for side in (width, height)]
    small, seen = resize(picture, *size), resize(known.byte() * 255, *size) == 255
    copied, trust = patch_inpaint(small, seen)
    planes = small.permute(2, 0, 1).float()
    plain, residual = push_pull_inpaint(planes, seen.float()), push_pull_inpaint(planes - copied, seen * trust)
    return resize(_as_picture(plain.lerp(copied + residual, trust)), width, height)


def inpaint_picture(picture: Tensor, known: Tensor) -> Tensor:
    """Fill a uint8 (H, W, channels) picture outside the (H, W) `known` mask smoothly with nearby colours."""
    return _as_picture(push_pull_inpaint(picture.permute(2, 0, 1).float(), known.float()))


def _as_picture(planes: Tensor) -> Tensor:
    planes[3:] = (planes[3:] / 255).round() * 255  # clear corners must not make the wall behind the head half clear
    return to_uint8(planes[None])[0]


def push_pull_inpaint(planes: Tensor, weights: Tensor) -> Tensor:
    """Fill (channels, H, W) planes where (H, W) weights are 0 with nearby values, more blurred the deeper the hole."""
    levels = [channels_last(torch.cat([planes * weights, weights[None]])[None])]
    while max(levels[-1].shape[2:]) > 1:
        levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
    whole = levels[-1][:, -1:]
    values = levels[-1][:, :-1] / whole if whole > 1e-8 else planes.mean((1, 2))[None, :, None, None]
    for level in levels[:0:-1]:
        values = functional.interpolate(values, level.shape[2:], mode="bilinear")
        values = values.lerp(level[:, :-1] / level[:, -1:].clamp(min=1e-8), (level[:, -1:] * 2).clamp(max=1))
    return functional.interpolate(values, planes.shape[1:], mode="bilinear")[0].contiguous()
