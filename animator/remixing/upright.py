"""Views of a head that undo its size, place and tilt."""

from collections.abc import Sequence

import torch
from torch import Tensor

from animator.face.pose import fit_pose
from animator.face.topology import SKULL
from animator.ops.affine import similarity


def head_frame(points: Tensor) -> Tensor:
    """Return the (2, 3) matrix from upright eye spans, about the nose's bridge, to (478, 3) landmarks' pixels."""
    head = fit_pose(points[None])
    roll = head.angles[0, 2]
    return similarity(points[SKULL, :2].mean(0), head.scale * torch.stack([roll.cos(), roll.sin()]))


def grid(corner: Sequence[float], pixels_per_span: float) -> Tensor:
    """Return the (2, 3) matrix from a view's pixels to eye spans, given its top left corner in eye spans."""
    left, top = corner
    return torch.tensor([[1 / pixels_per_span, 0, left], [0, 1 / pixels_per_span, top]])
