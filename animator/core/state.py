"""The state of a face, which motion hands to rendering."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from animator.core.batches import Batch, unknown_mouths
from animator.core.skin import FOLDS_SIDE

# Rodrigues' formula for yaw, pitch and roll: the matrices that go with the angle's cosine, with its sine, and with 1.
_AXES = torch.eye(3)[[1, 0, 2]]
_ALONG = _AXES[:, :, None] * _AXES[:, None]
_TURNS = torch.stack([torch.eye(3) - _ALONG, torch.linalg.cross(torch.eye(3)[None], _AXES[:, None]), _ALONG], 1)


@dataclass(frozen=True)
class PosedShape(Batch):
    """A face's shape in the head's frame, whose origin is where the neck turns and whose unit is an eye span."""

    shape: Tensor  # (frames, 478, 3)
    angles: Tensor  # (frames, 3) yaw, pitch and roll in radians
    position: Tensor  # (frames, 3) of the origin, in pixels
    scale: Tensor  # (frames,) pixels per unit

    @cached_property
    def points(self) -> Tensor:
        """The (frames, 478, 3) landmarks in the picture, in pixels."""
        return self.place(self.shape)

    @cached_property
    def _axes(self) -> Tensor:
        return rotation_matrices(self.angles).mT * self.scale[:, None, None]

    def place(self, shape: Tensor) -> Tensor:
        """Move (frames or 1, count, 3) points from the head's frame into the picture."""
        return shape @ self._axes + self.position[:, None]

    def pinned(self, point: Tensor, place: Tensor) -> Self:
        """Return a copy moved so that a (1, 1, 3) point of the head's frame lies at (frames, 3) pixels."""
        return replace(self, position=self.position + place - self.place(point)[:, 0])

    def rolled(self, angle: float) -> Self:
        """Return the pose after the whole picture turns clockwise about its corner, by an angle in radians."""
        if not angle:
            return self
        turn = torch.tensor([[0, 0, angle]], dtype=torch.float32)
        return replace(self, angles=self.angles + turn, position=self.position @ rotation_matrices(turn)[0].T)

    def lerp(self, other: "PosedShape", weight: Tensor) -> "PosedShape":
        """Interpolate towards another shape and pose, by a (frames,) weight."""
        pairs = zip(self.tensors()[:4], other.tensors(), strict=False)
        return PosedShape(*(start.lerp(end, weight.view(-1, *[1] * (end.ndim - 1))) for start, end in pairs))


@dataclass(frozen=True)
class FaceState(PosedShape):
    """All that the renderer needs to draw one of the source's faces in each frame."""

    mouth: Tensor  # (frames, *MOUTH_MAP_SHAPE) uint8: the driver's mouth maps, or zeros
    folds: Tensor  # (frames, FOLDS_SIDE, FOLDS_SIDE) the driver's, as a change in the flat face's log brightness
    times: Tensor  # (frames,) float64 seconds
    shoulders: Tensor  # (frames, 3) their shift right and down in the source's eye spans, and their roll in radians

    @classmethod
    def of(cls, head: PosedShape, times: Tensor | None = None) -> Self:
        """Give a shape and pose its times, which are 0 by default, and no detail."""
        count = len(head)
        pose = (each.expand(count, *each.shape[1:]) for each in (head.angles, head.position, head.scale))
        times = torch.zeros(count, dtype=torch.float64) if times is None else times
        folds = torch.zeros(()).expand(count, FOLDS_SIDE, FOLDS_SIDE)
        return cls(*[head.shape, *pose, unknown_mouths(count), folds, times, torch.zeros(count, 3)])


@dataclass(frozen=True)
class GroupState(Batch):
    """A state for each of a picture's faces, over the same frames."""

    faces: list[FaceState]

    def __len__(self) -> int:
        return len(self.faces[0])

    def changes(self) -> Tensor:
        """Return which frames look different from the one before. The first always does."""
        changed = torch.arange(len(self)) == 0
        for face in self.faces:
            for values in (each for each in face.tensors() if each is not face.times):
                if not changed.all():
                    changed[1:] |= (values[1:] != values[:-1]).reshape(len(self) - 1, -1).any(1)
        return changed

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)([face.map(function) for face in self.faces])

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return cls([FaceState.join(each) for each in zip(*(batch.faces for batch in batches), strict=True)])


def rotation_matrices(angles: Tensor) -> Tensor:
    """Turn (count, 3) yaw, pitch and roll into (count, 3, 3) matrices that apply pitch, then yaw, then roll."""
    terms = torch.stack([angles.cos(), angles.sin(), torch.ones_like(angles)], 2)
    yaw, pitch, roll = (terms[..., None, None] * _TURNS).sum(2).unbind(1)
    return roll @ yaw @ pitch
