"""Gaps between lips and lids, and gaze: measured on shapes, and set on them directly so that closed means closed."""

import torch
from torch import Tensor

from animator.face.topology import ABOVE_LIPS, BELOW_LIPS, IRISES, LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP

_UPPER_LIDS, _LOWER_LIDS = torch.tensor(UPPER_LIDS)[..., 1:-1], torch.tensor(LOWER_LIDS)[..., 1:-1]
_UPPER_LIP, _LOWER_LIP = torch.tensor(UPPER_LIP + ABOVE_LIPS)[:, 1:-1], torch.tensor(LOWER_LIP + BELOW_LIPS)[:, 1:-1]
_LIPS, _APART = torch.stack([_UPPER_LIP[:4], _LOWER_LIP[:4]]), torch.tensor([-1, 1])
_EYE_CORNERS = torch.tensor(UPPER_LIDS)[:, 0, [0, -1]]
_IRIS_POINTS = torch.tensor(IRISES)[:, None] + torch.arange(5)

# How much of a change in the gap each row takes, from the opening outwards.
_UPPER_LID_SHARES, _LOWER_LID_SHARES = torch.tensor([0.85, 0.3, 0.08]), torch.tensor([0.15, 0.1, 0.03])
_UPPER_LIP_SHARES = torch.tensor([0.3, 0.28, 0.25, 0.2, 0.1])
_LOWER_LIP_SHARES = torch.tensor([0.7, 0.66, 0.6, 0.52, 0.4, 0.2])
_SKIN_FOLLOWS = 0.65 ** torch.arange(1, 3)  # of a lip that rolls in, by the rows beyond it
_JAW_SHARE = 0.75  # of a change in the lip gap; the lips make the rest

# The usual gaps along an opening, over its height.
LIP_PROFILE = torch.tensor([0.42, 0.7, 0.88, 0.97, 1, 0.97, 0.88, 0.7, 0.42])
LID_PROFILE = torch.tensor([0.4, 0.75, 0.97, 1.05, 0.97, 0.75, 0.4])
IRIS_RIM = torch.tensor([[0.0, 0], [1, 0], [0, -1], [-1, 0], [0, 1]])  # the five landmarks of an iris of radius 1


def lid_gaps(shapes: Tensor) -> Tensor:
    """Return the (count, 2, 7) gaps between the lids along each eye of (count, 478, 3) shapes, in eye spans."""
    return shapes[:, _LOWER_LIDS[:, 0], 1] - shapes[:, _UPPER_LIDS[:, 0], 1]


def eye_heights(shapes: Tensor) -> Tensor:
    """Return the (count, 2) gaps between the lids at the middle of each eye, in eye spans."""
    return lid_gaps(shapes)[..., 2:5].mean(2)


def white_above_iris(shapes: Tensor) -> Tensor:
    """Return the (count, 2) room between the upper lids and the irises, negative where a lid covers its iris."""
    return shapes[:, _IRIS_POINTS, 1].amin(2) - shapes[:, _UPPER_LIDS[:, 0], 1].amin(2)


def heights_baring(shapes: Tensor, white: Tensor | float) -> Tensor:
    """Return the (count, 2) eye heights at which this much white would show above the irises."""
    return eye_heights(shapes) + (white - white_above_iris(shapes)) / _UPPER_LID_SHARES[0]


def lip_gaps(shapes: Tensor) -> Tensor:
    """Return the (count, 9) gaps between the lips along the mouth, in eye spans."""
    return shapes[:, _LOWER_LIP[0], 1] - shapes[:, _UPPER_LIP[0], 1]


def smile(shapes: Tensor) -> Tensor:
    """Return a (count,) measure of smiling: the mouth's width plus the lift of its corners, in eye spans."""
    lip = shapes[:, UPPER_LIP[3]]
    return lip[:, -1, 0] - lip[:, 0, 0] + 2 * lip[:, 5, 1] - lip[:, 0, 1] - lip[:, -1, 1]


def gaze(shapes: Tensor) -> Tensor:
    """Return the irises' (count, 2) mean offset from the middle of the eyes, in eye spans."""
    return (shapes[:, IRISES, :2] - shapes[:, _EYE_CORNERS, :2].mean(2)).mean(1)


def with_lid_gaps(shapes: Tensor, gaps: Tensor) -> Tensor:
    """Return the shapes with their lids moved to (count, 2, 7) gaps."""
    change, shapes = (gaps - lid_gaps(shapes))[:, :, None], shapes.clone()
    shapes[:, _UPPER_LIDS, 1] -= change * _UPPER_LID_SHARES[:, None]
    shapes[:, _LOWER_LIDS, 1] += change * _LOWER_LID_SHARES[:, None]
    return shapes


def with_lip_gaps(shapes: Tensor, gaps: Tensor, jaw: Tensor) -> Tensor:
    """Return the shapes with (count, 9) lip gaps, made mostly by the (478, 3) `jaw` movement so the chin follows."""
    drop = (gaps - lip_gaps(shapes))[:, 3:6].mean(1) / lip_gaps(jaw[None])[0, 3:6].mean()
    shapes = shapes + _JAW_SHARE * drop[:, None, None] * jaw
    change = (gaps - lip_gaps(shapes))[:, None]
    shapes[:, _UPPER_LIP, 1] -= change * _UPPER_LIP_SHARES[:, None]
    shapes[:, _LOWER_LIP, 1] += change * _LOWER_LIP_SHARES[:, None]
    return shapes


def with_gaze(shapes: Tensor, wanted: Tensor) -> Tensor:
    """Return the shapes with their irises moved to a (count, 2) gaze."""
    change, shapes = wanted - gaze(shapes), shapes.clone()
    shapes[:, _IRIS_POINTS, :2] += change[:, None, None]
    return shapes


def lip_heights(shapes: Tensor) -> Tensor:
    """Return the (count, 2) thicknesses of the upper and the lower lip, around the middle of the mouth."""
    heights = shapes[:, _LIPS[:, [0, 3], 2:-2], 1].mean(3)
    return (heights[..., 1] - heights[..., 0]) * _APART


def with_thinner_lips(shapes: Tensor, hidden: Tensor) -> Tensor:
    """Return the shapes with (count, 2) shares of the upper and the lower lip rolled in. The skin beyond follows."""
    shapes = shapes.clone()
    for rows, share in zip((_UPPER_LIP, _LOWER_LIP), hidden.T, strict=True):
        heights = shapes[:, rows[:4], 1]
        inwards = (heights[:, :1] - heights) * share[:, None, None]
        shapes[:, rows, 1] += torch.cat([inwards, inwards[:, -1:] * _SKIN_FOLLOWS[: len(rows) - 4, None]], 1)
    return shapes


def with_parted_lips(shapes: Tensor, shifts: Tensor) -> Tensor:
    """Return the shapes with the upper lip raised and the lower one lowered by (count, 2), and the jaw where it is."""
    shapes = shapes.clone()
    shapes[:, _UPPER_LIP, 1] -= shifts[:, :1, None] * (_UPPER_LIP_SHARES / _UPPER_LIP_SHARES[0]).outer(LIP_PROFILE)
    shapes[:, _LOWER_LIP, 1] += shifts[:, 1:, None] * (_LOWER_LIP_SHARES / _LOWER_LIP_SHARES[0]).outer(LIP_PROFILE)
    return shapes
