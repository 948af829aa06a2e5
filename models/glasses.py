"""The network that segments glasses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import convolution
from animator.models.skin import SIZE
from animator.ops.curves import smoothstep

ROWS = 80  # of the atlas, from its top
CELL = 4  # pixels a side, of an output cell
_LEAST_SHARE = 0.03  # of the answer's cells, for glasses to count as worn
_WIDTH = 40


class GlassesNetwork(nn.Module):
    """Segments glasses in the upper rows of a face's texture atlas."""

    def __init__(self) -> None:
        super().__init__()
        block = convolution  # unpacked below, which keeps the stored keys flat
        self.edges = nn.Sequential(*block(3, 16, 2), *block(16, _WIDTH, 2))
        self.places = nn.Parameter(torch.zeros(1, _WIDTH, ROWS // CELL, SIZE // CELL))
        self.shapes = nn.Sequential(*block(_WIDTH, _WIDTH), *block(_WIDTH, _WIDTH))
        self.around = nn.Sequential(*block(_WIDTH, _WIDTH, 2), *block(_WIDTH, _WIDTH), *block(_WIDTH, _WIDTH))
        self.anywhere = nn.Conv2d(_WIDTH, _WIDTH, 1)
        self.answer = nn.Sequential(*block(_WIDTH, _WIDTH), nn.Conv2d(_WIDTH, 1, 3, 1, 1))

    def forward(self, atlases: Tensor) -> Tensor:
        """Return (count, 1, ROWS / CELL, SIZE / CELL) logits, for atlases from 0 to 1."""
        planes = self.shapes(self.edges(atlases[:, :, :ROWS] * 2 - 1) + self.places)
        around = self.around(planes)
        around = around + self.anywhere(functional.adaptive_max_pool2d(around, 1))
        return self.answer(planes + functional.interpolate(around, scale_factor=2)).float()

    def cover(self, atlas: Tensor) -> Tensor:
        """Return (SIZE, SIZE): 1 under any glasses in a (1, 3, SIZE, SIZE) atlas, and 0 all over if none are worn."""
        probability = self(atlas).sigmoid()
        are_worn = (probability > 0.5).float().mean() > _LEAST_SHARE
        probability = functional.pad(probability * are_worn, (0, 0, 0, (SIZE - ROWS) // CELL))
        return smoothstep(functional.interpolate(probability, SIZE, mode="bilinear")[0, 0], 0.1, 0.5)
