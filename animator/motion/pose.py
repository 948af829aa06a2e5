"""Splits landmarks into a rigid pose and a shape in the head's own frame, and joins them again."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.batches import Batch
from animator.topology import SKULL


@dataclass(frozen=True)
class Heads(Batch):
    """The head's frame has its origin where the neck turns, and about one eye span as its unit."""

    shape: Tensor  # (count, 478, 3)
    angles: Tensor  # (count, 3) yaw, pitch and roll in radians
    position: Tensor  # (count, 3) of the origin, in pixels
    scale: Tensor  # (count,) pixels per unit

    def points(self) -> Tensor:
        return self.place(self.shape)

    def place(self, shape: Tensor) -> Tensor:
        """Points of the head's frame, in pixels."""
        return shape @ rotation(self.angles).mT * self.scale[:, None, None] + self.position[:, None]


def rotation(angles: Tensor) -> Tensor:
    """Pitch, then yaw, then roll."""
    (cy, cp, cr), (sy, sp, sr) = angles.cos().unbind(1), angles.sin().unbind(1)
    rows = [
        [cr * cy, cr * sy * sp - sr * cp, cr * sy * cp + sr * sp],
        [sr * cy, sr * sy * sp + cr * cp, sr * sy * cp - cr * sp],
        [-sy, cy * sp, cy * cp],
    ]
    return torch.stack([entry for row in rows for entry in row], 1).view(-1, 3, 3)


def align(points: Tensor, template: Tensor) -> Heads:
    """Fit the template's skull to (count, 478, 3) landmarks. Only the skull counts, so speech moves no pose."""
    centre, template_centre = points[:, SKULL].mean(1), template[SKULL].mean(0)
    seen, known = points[:, SKULL] - centre[:, None], template[SKULL] - template_centre
    left, strengths, right = torch.linalg.svd(seen.mT @ known)
    turn = left @ right
    scale = strengths.sum(1) / known.square().sum()
    position = centre - scale[:, None] * (turn @ template_centre)
    angles = [
        -turn[:, 2, 0].clamp(-1, 1).asin(),
        torch.atan2(turn[:, 2, 1], turn[:, 2, 2]),
        torch.atan2(turn[:, 1, 0], turn[:, 0, 0]),
    ]
    return Heads((points - position[:, None]) @ turn / scale[:, None, None], torch.stack(angles, 1), position, scale)
