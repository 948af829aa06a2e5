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
        left, right = eye[:, 0], eye[:, 8]
        matrices = similarity((left + right) / 2, (right - left) / EYE_WIDTH)
        matrices[..., 2] = transform(matrices, -matrices.new_tensor([[WIDTH / 2, EYE_ROW]]))[:, 0]
        lids, iris = to_device(transform(invert(matrices), eye), device).split([16, 5], 1)
        return cls(matrices, lids, iris, Opening.of(lids, WIDTH))

    @property
    def heights(self) -> Tensor:
        """The (frames, 1, 1, 1) greatest gaps between the lids."""
        return (self.opening.bottom - self.opening.top).amax(3, keepdim=True)

    def window(self, pictures: Tensor) -> Rect:
        """Return the part of the pictures that the grid covers."""
        return Rect.around(transform(self.matrices, _CORNERS), pictures)
