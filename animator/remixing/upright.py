"""Views of a head that undo its size, place and tilt."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.face import load_face_model
from animator.motion.pose import align
from animator.sampling import similarity
from animator.topology import SKULL


def head_frame(points: Tensor) -> Tensor:
    """(2, 3): from eye spans, upright and about the bridge of the nose, to the pixels of (478, 3) landmarks."""
    head = align(points[None], load_face_model().mean)
    roll = head.angles[0, 2]
    return similarity(points[SKULL, :2].mean(0), head.scale * torch.stack([roll.cos(), roll.sin()]))


def chained(outer: Tensor, inner: Tensor) -> Tensor:
    """The (2, 3) matrix that applies `inner`, then `outer`."""
    return outer[..., :2] @ inner + functional.pad(outer[..., 2:], (2, 0))


def grid(corner: Sequence[float], pixels_per_span: float) -> Tensor:
    """(2, 3): from a view's pixels to eye spans."""
    left, top = corner
    return torch.tensor([[1 / pixels_per_span, 0, left], [0, 1 / pixels_per_span, top]])
