"""The level grid on which an eye is worked out. Lengths are in its cells; colours are taken at full size."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from animator.face.openings import Opening
from animator.face.topology import IRISES, LOWER_LIDS, UPPER_LIDS, outline
from animator.ops.affine import invert, similarity, transform
from animator.ops.compositing import Rect
from animator.ops.tensors import to_device

WIDTH, HEIGHT = 48, 54
EYE_WIDTH, EYE_ROW = 40, 30  # from corner to corner, and the corners' row
_CORNERS = torch.tensor([[0.0, 0], [WIDTH, 0], [0, HEIGHT], [WIDTH, HEIGHT]])


def eye_landmarks(side: int) -> list[int]:
    """Return the numbers of one eye's outline, from its left corner, and then those of its iris."""
    return [*outline(UPPER_LIDS[side][0], LOWER_LIDS[side][0]), *range(IRISES[side], IRISES[side] + 5)]


def lay_grid(eye: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrices from grid to picture for (frames, 21, 2) places of `eye_landmarks`, and those in the grid."""
    left, right = eye[:, 0], eye[:, 8]
    matrices = similarity((left + right) / 2, (right - left) / EYE_WIDTH)
    matrices[..., 2] = transform(matrices, -matrices.new_tensor([[WIDTH / 2, EYE_ROW]]))[:, 0]
    return matrices, transform(invert(matrices), eye)


def grid_window(matrices: Tensor, pictures: Tensor) -> Rect:
    """Return the part of the pictures that grids cover."""
    return Rect.around(transform(matrices, _CORNERS), pictures)


@dataclass(frozen=True)
class EyeGrid:
    """One eye in each of several frames. All but the matrices are on the device."""

    matrices: Tensor  # (frames, 2, 3) from grid to picture
    lids: Tensor  # (frames, 16, 2)
    iris: Tensor  # (frames, 5, 2): its centre, then its rim
    opening: Opening

    @classmethod
    def of(cls, eye: Tensor, device: torch.device) -> Self:
        """Lay the grid on (frames, 21, 2) places of `eye_landmarks`."""
        return cls.from_cells(*lay_grid(eye), device)

    @classmethod
    def from_cells(cls, matrices: Tensor, cells: Tensor, device: torch.device) -> Self:
        """Measure the eye in a grid that `lay_grid` gave."""
        lids, iris = to_device(cells, device).split([16, 5], 1)
        return cls(matrices, lids, iris, Opening.of(lids, WIDTH))

    @property
    def heights(self) -> Tensor:
        """The (frames, 1, 1, 1) greatest gaps between the lids."""
        return (self.opening.bottom - self.opening.top).amax(3, keepdim=True)
