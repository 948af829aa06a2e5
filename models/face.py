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
        """The (478, 3) offsets of one unit of jaw opening."""
        return self.basis[0]

    def expression(self, shapes: Tensor, rest: Tensor) -> Tensor:
        """Return the (count, coefficients) expression of frontal shapes, given the person's `rest` shape."""
        return (shapes - rest).flatten(1) @ self.reader

    def guess_expression(self, shapes: Tensor) -> Tensor:
        """Return the likeliest (count, coefficients) expression of shapes whose rest face is unknown."""
        return (shapes - self.mean).flatten(1) @ self.guesser

    def offsets(self, coefficients: Tensor) -> Tensor:
        """Return the (count, 478, 3) landmark offsets of (count, coefficients) expressions."""
        return (coefficients @ self.basis.flatten(1)).unflatten(1, (-1, 3))

    def view_offsets(self, angles: Tensor) -> Tensor:
        """Return the (count, 478, 3) bias of the tracker's shapes at (count, 3) head angles in radians."""
        return (view_terms(angles) @ self.drift.flatten(1)).unflatten(1, (-1, 3))


def view_terms(angles: Tensor) -> Tensor:
    """Return the (count, 5) linear and quadratic terms in the sines of yaw and pitch."""
    yaw, pitch = angles[:, 0].sin(), angles[:, 1].sin()
    return torch.stack([yaw, pitch, yaw * yaw, pitch * pitch, yaw * pitch], 1)


@functools.cache
def load_face_model() -> FaceModel:
    """Return the shipped face model, on the CPU."""
    return FaceModel(**store.read(store.SHIPPED / "face.safetensors")[0])
