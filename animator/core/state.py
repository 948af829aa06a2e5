"""The state of a face, which motion hands to rendering."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.batches import Batch


@dataclass(frozen=True)
class PosedShape(Batch):
    """The head's frame has its origin where the neck turns, and about one eye span as its unit."""

    shape: Tensor  # (count, 478, 3)
    angles: Tensor  # (count, 3) yaw, pitch and roll in radians
    position: Tensor  # (count, 3) of the origin, in pixels
    scale: Tensor  # (count,) pixels per unit

    def points(self) -> Tensor:
        return self.place(self.shape)

    def place(self, shape: Tensor) -> Tensor:
        """Points of the head's frame, in pixels."""
        return shape @ rotation_matrices(self.angles).mT * self.scale[:, None, None] + self.position[:, None]


def rotation_matrices(angles: Tensor) -> Tensor:
    """Pitch, then yaw, then roll."""
    (cy, cp, cr), (sy, sp, sr) = angles.cos().unbind(1), angles.sin().unbind(1)
    rows = [
        [cr * cy, cr * sy * sp - sr * cp, cr * sy * cp + sr * sp],
        [sr * cy, sr * sy * sp + cr * cp, sr * sy * cp - cr * sp],
        [-sy, cy * sp, cy * cp],
    ]
    return torch.stack([entry for row in rows for entry in row], 1).view(-1, 3, 3)
