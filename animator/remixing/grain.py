"""Gives painted surfaces the photo's own grain: its pores, weave and noise, and its patterns."""

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.ops.affine import pixel_centres, transform
from animator.ops.curves import smoothstep, soft_clamp
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.head import ParsedHead
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.surfaces import BACKGROUND, CLOTHES

_FINENESS = 0.015  # eye spans; only what is finer than this is grain
_SMALLEST, _LARGEST = 0.04, 0.12  # eye spans: half the side of the swatch that is repeated
_PATTERN = 0.06  # eye spans; what is coarser than this is left to the transformer
_CONTRASTS = 0.05, 0.12  # of a pattern, that is kept whole, and at most; a sharp edge would show as a ghost
_STRONGEST = 0.03  # of colours from 0 to 1; a swatch with more in it is toned down, or it would show as a pattern


def grain(head: ParsedHead, made_up: Tensor, clear: Tensor) -> Composite:
    """Return an edit that repeats the grain of each `clear` surface where it is `made_up`. Both are (6, h, w)."""
    coarse, total = planes.blur(head.colours, _FINENESS), Composite(0 * head.colours)
    strength = (head.colours - coarse).abs().amax(0)
    for wanted, seen in zip(made_up, clear, strict=True):
        room = planes.distance_to(seen < 0.5) * 0.7  # the half side of a square that fits
        if wanted.max() > 0.5 and (reach := min(0.6 * float(room.max()), _LARGEST)) > _SMALLEST:
            centres, half = pixel_centres(*room.shape), int(reach * PIXELS_PER_SPAN)
            peaks = torch.from_numpy(cv2.dilate(strength.numpy(), np.ones((2 * half + 3,) * 2)))
            peak, calmest = peaks.masked_fill(room < reach, torch.inf).flatten().min(0)
            at = centres.flatten(0, 1)[calmest] + ((centres - 0.5) % (4 * half) - 2 * half).abs() - half
            layer = WarpedLayer(head.picture, transform(head.view, at), torch.ones_like(room))
            total += Composite(-planes.sample_at(coarse, at), [layer]) * (
                wanted * (_STRONGEST / peak).clamp(max=1) ** 2
            )
    return total


def pattern(head: ParsedHead, made_up: Tensor, clear: Tensor) -> Composite:
    """Return an edit that mirrors the background's and the clothes' pattern into where they are `made_up`."""
    paint = 0 * head.colours
    for wanted, seen in zip(made_up[[BACKGROUND, CLOTHES]], clear[[BACKGROUND, CLOTHES]] > 0.5, strict=True):
        if wanted.max() > 0.5 and seen.any():
            detail = head.colours - planes.blur(push_pull_inpaint(head.colours, seen.float()), _PATTERN)
            detail = soft_clamp(detail, *_CONTRASTS) * smoothstep(planes.distance_to(~seen), 0, 0.03)
            paint += planes.sample_at(detail, planes.mirror_coordinates(seen)) * wanted
    return Composite(paint)
