"""Makes the skin follow the corners of a mouth that narrows. The tracker's stays behind, and draws streaks."""

import functools
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.face.topology import ABOVE_LIPS, LOWER_LIP, UPPER_LIP
from animator.models.face import load_face_model
from animator.ops.curves import smoothstep

_CORNERS, _BESIDE = (torch.tensor(row)[[0, -1]] for row in (UPPER_LIP[3], ABOVE_LIPS[0]))
_OUTWARDS = torch.tensor([-1, 1])
_FREE_STRETCH = 0.01  # in eye spans, of the skin beside a corner
_REACH = 0.38  # in eye spans: how much of the cheek shares the stretch
_ROUNDING = 0.2  # the share of it that the lips take, as they thicken at the corners


def with_gathered_cheeks(head: PosedShape, source: PosedShape) -> PosedShape:
    """Return the head with the skin beside each corner of its mouth hardly more stretched than the source's."""
    room, own = ((each.shape[:, _BESIDE, 0] - each.shape[:, _CORNERS, 0]) * _OUTWARDS for each in (head, source))
    excess = (room - own - _FREE_STRETCH).clamp(min=0)
    return replace(head, shape=head.shape + (excess @ _gathering()).view_as(head.shape))


@functools.cache
def _gathering() -> Tensor:
    """Return (2, 478 * 3) offsets, each of which takes up a stretch of 1 beside one corner."""
    mean, lips = load_face_model().mean[:, :2], torch.tensor([UPPER_LIP, LOWER_LIP])
    inwards = smoothstep(torch.cdist(mean[_BESIDE], mean), _REACH, 0) * (1 - _ROUNDING)
    inwards *= smoothstep(mean[:, 0] * _OUTWARDS[:, None], 0, float(mean[_CORNERS[1], 0]))
    from_corner = smoothstep(torch.arange(lips.shape[2]), 4, 0) * torch.linspace(0, 1, lips.shape[1])[:, None]
    for side, shares in zip(inwards, (from_corner, from_corner.flip(1)), strict=True):
        side[lips] = -_ROUNDING * shares
    return functional.pad((-inwards * _OUTWARDS[:, None])[..., None], (0, 2)).flatten(1)
