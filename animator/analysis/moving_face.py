"""Finds which face of a group was animated."""

from collections.abc import Iterable

import torch
from torch import Tensor

from animator.ops.affine import square_crop_matrices
from animator.ops.sampling import crop
from animator.tracking import BaseTracker
from animator.tracking.detection import region_around

_PATCH = 32  # pixels across the crop in which a face is compared with its first frame
_INNER = 0.5  # of a face's region: brows to mouth, without a neighbour's head
_LEAST_MOTION = 0.5  # of the most that any face moves


def moving_face(pictures: Iterable[Tensor], finder: BaseTracker) -> int | None:
    """Return the number, from 1 on the left, of the face that moves in these uint8 frames, or None for a lone face.

    Of several that move about as much, it is the largest, which is also the one that is animated by default.
    """
    remaining = iter(pictures)
    found = ((picture, faces) for picture in remaining if len(faces := finder.locate_all(picture)))
    first, faces = next(found, (None, torch.zeros(0)))
    if first is None or len(faces) < 2:
        return None
    regions = region_around(faces)
    matrices = square_crop_matrices(regions[:, :2], regions[:, 2:] * _INNER, _PATCH)

    def patches(picture: Tensor) -> Tensor:
        return crop(picture[..., :3].contiguous().expand(len(faces), -1, -1, -1), matrices, _PATCH, _PATCH).flatten(1)

    start, change = patches(first), torch.zeros(len(faces))
    for picture in remaining:
        change += (patches(picture) - start).abs().mean(1)
    change /= start.std(1)  # a dark or soft face changes less for the same movement
    return int((regions[:, 2:].norm(dim=1) * (change >= _LEAST_MOTION * change.max())).argmax()) + 1
