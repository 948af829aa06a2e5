"""The linear face model."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.models import store

BROW_COMPONENTS = 6


@dataclass(frozen=True)
class FaceModel:
    """A shape is a rest face, plus expression, plus the way that the tracker's shapes drift with the view."""

    mean: Tensor  # (478, 3) the average neutral face
    basis: Tensor  # (coefficients, 478, 3): the jaw, the lower face, then the brows
    limits: Tensor  # (coefficients,) the largest plausible sizes
    reader: Tensor  # (478 * 3, coefficients): expression, from the difference to the same person's rest face
    guesser: Tensor  # (478 * 3, coefficients): the likeliest expression of a stranger, from the difference to the mean
    drift: Tensor  # (5, 478, 3), by `view_terms`

    @property
    def jaw(self) -> Tensor:
        return self.basis[0]

    def expression(self, shapes: Tensor, rest: Tensor) -> Tensor:
        return (shapes - rest).flatten(1) @ self.reader

    def guess_expression(self, shapes: Tensor) -> Tensor:
        return (shapes - self.mean).flatten(1) @ self.guesser

    def offsets(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.basis.flatten(1)).unflatten(1, (-1, 3))

    def view_offsets(self, angles: Tensor) -> Tensor:
        return (view_terms(angles) @ self.drift.flatten(1)).unflatten(1, (-1, 3))


def view_terms(angles: Tensor) -> Tensor:
    yaw, pitch = angles[:, 0].sin(), angles[:, 1].sin()
    return torch.stack([yaw, pitch, yaw * yaw, pitch * pitch, yaw * pitch], 1)


@functools.cache
def load_face_model() -> FaceModel:
    return FaceModel(**store.read(store.SHIPPED / "face.safetensors")[0])
