"""Masks and distances on a head's canvas. Planes are (..., h, w) floats, and lengths are in eye spans."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample
from animator.remixing.parser_input import PIXELS_PER_SPAN

REACH = 0.17  # how far an edit goes past the part's old and new area
_FAR = 3.0  # the cap on distances, and the distance to an empty area


def blur(planes: Tensor, sigma: float) -> Tensor:
    """Return planes with a nearly Gaussian blur of `sigma` eye spans."""
    each = planes.float().reshape(-1, *planes.shape[-2:]).contiguous().numpy()
    width = max(round(sigma * PIXELS_PER_SPAN * 2.45), 1) | 1  # two boxes cost the same at any width
    done = [cv2.blur(cv2.blur(plane, (width, width)), (width, width)) for plane in each]
    return torch.from_numpy(np.stack(done)).view(planes.shape)


def distance_to(area: Tensor, pixels_per_span: float = PIXELS_PER_SPAN) -> Tensor:
    """Return each pixel's distance to a boolean area in eye spans, capped at 3."""
    if not area.any():
        return torch.full(area.shape, _FAR)
    pixels = cv2.distanceTransform((~area).byte().numpy(), cv2.DIST_L2, cv2.DIST_MASK_5)
    return (torch.from_numpy(pixels) / pixels_per_span).clamp(max=_FAR)


def signed_distance(area: Tensor) -> Tensor:
    """Return the smoothed distance to the area's edge: positive inside, negative outside."""
    return blur(distance_to(~area) - distance_to(area), 0.015)


def dilate(area: Tensor, solid: float, end: float) -> Tensor:
    """Return a soft mask that is 1 up to `solid` from the area, and 0 from `end` on."""
    return smoothstep(distance_to(area), end, solid)


def nearest_offsets(area: Tensor) -> Tensor:
    """Return the (h, w, 2) offset in pixels from each pixel to the nearest one in the area."""
    centres = pixel_centres(*area.shape)
    if not area.any():
        return torch.zeros_like(centres)
    outside = (~area).byte().numpy()
    _, numbers = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    return centres[area][torch.from_numpy(numbers) - 1] - centres


def mirror_coordinates(area: Tensor) -> Tensor:
    """Return (h, w, 2) positions that reflect outside pixels smoothly in the area's edge, to extend its texture."""
    steps = nearest_offsets(area).permute(2, 0, 1)
    steps = blur(steps, 0.02).lerp(blur(steps, 0.1), smoothstep(distance_to(area), 0, 0.2))
    return pixel_centres(*area.shape) + 2 * steps.permute(1, 2, 0)


def sample_at(planes: Tensor, places: Tensor) -> Tensor:
    """Sample planes bilinearly at (h, w, 2) pixel positions."""
    values = sample(planes.float().reshape(1, -1, *planes.shape[-2:]), places[None])
    return values.reshape(*planes.shape[:-2], *places.shape[:2])


def extend_hair(area: Tensor, unknown: Tensor, lengths: Tensor | float = 1) -> Tensor:
    """Return a hair mask extended into the `unknown` area with a rounded end, and furthest downwards."""
    steps = nearest_offsets(~unknown)
    thickness = blur(sample_at(distance_to(~area & ~unknown) * area, pixel_centres(*area.shape) + steps), 0.02)
    hanging = smoothstep(blur(-functional.normalize(steps, dim=2)[..., 1], 0.05), 0.1, 0.8)
    reach = (0.3 * thickness + 0.04 * (thickness > 0.02)).lerp(((thickness * 0.3).sqrt() - 0.05) * lengths, hanging)
    return torch.where(unknown, distance_to(~unknown) < reach, area)
