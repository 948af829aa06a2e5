"""Views of a head that undo its size, place and tilt."""

from collections.abc import Sequence

import torch
from torch import Tensor

from animator.face.pose import fit_pose
from animator.face.topology import SKULL
from animator.ops.affine import similarity


def head_frame(points: Tensor) -> Tensor:
    """(2, 3): from eye spans, upright and about the bridge of the nose, to the pixels of (478, 3) landmarks."""
    head = fit_pose(points[None])
    roll = head.angles[0, 2]
    return similarity(points[SKULL, :2].mean(0), head.scale * torch.stack([roll.cos(), roll.sin()]))


def grid(corner: Sequence[float], pixels_per_span: float) -> Tensor:
    """(2, 3): from a view's pixels to eye spans."""
    left, top = corner
    return torch.tensor([[1 / pixels_per_span, 0, left], [0, 1 / pixels_per_span, top]])
