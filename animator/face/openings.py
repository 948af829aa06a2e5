"""Openings (the mouth, the eyes) described column by column, in a patch where they lie level."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from animator.ops.outlines import column_crossings


@dataclass(frozen=True)
class Opening:
    """An opening's upper and lower edge in each column, as (count, 1, 1, columns) in the patch's pixels."""

    top: Tensor
    bottom: Tensor
    beside: Tensor  # how far a column lies outside the corners; negative between them

    @classmethod
    def at_columns(cls, outlines: Tensor, columns: Tensor) -> Self:
        """Measure closed (count, points, 2) curves at (count or 1, columns) x positions."""
        return cls(*column_crossings(outlines, columns)[:, :, None, None].unbind())

    @classmethod
    def of(cls, outlines: Tensor, width: int) -> Self:
        """Measure closed (count, points, 2) curves at every column of a patch `width` pixels wide."""
        return cls.at_columns(outlines, torch.arange(0.5, width, device=outlines.device)[None])

    def depths(self, height: int) -> tuple[Tensor, Tensor]:
        """Return how far each pixel is below the top and above the bottom, as (count, 1, height, columns)."""
        rows = torch.arange(0.5, height, device=self.top.device)[:, None]
        return rows - self.top, self.bottom - rows

    def inside(self, height: int) -> Tensor:
        """Return each pixel's approximate signed distance to the outline, positive inside."""
        vertical = torch.minimum(*self.depths(height))
        outside = torch.hypot(vertical.clamp(max=0), self.beside.clamp(min=0))
        return torch.minimum(vertical, -self.beside).clamp(min=0) - outside
