"""FaceShapeGene's conditional label-to-face transformer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import UNet

MULTIPLE = 16  # of a picture's sides


@dataclass(frozen=True)
class TransformerConfig:
    """The architecture of a transformer, which is stored with its weights."""

    widths: list[int]  # channels after each halving
    depths: list[int]  # residual blocks at each


PRESETS = {
    "paper": TransformerConfig([64, 128, 256, 512], [0, 0, 0, 9]),
    "small": TransformerConfig([24, 48, 64, 96], [0, 1, 1, 2]),
    "tiny": TransformerConfig([16, 32, 48], [0, 1, 2]),
}


class Transformer(nn.Module):
    """Retouches a face that was already warped towards a label map, painting only what the warp left wrong."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.body = UNet(8, config.widths, config.depths)
        self.paint = nn.Conv2d(config.widths[0], 4 * 3, 3, 1, 1)
        nn.init.zeros_(self.paint.weight)

    def forward(self, face: Tensor, labels: Tensor, unsure: Tensor, mask: Tensor) -> Tensor:
        """Return the change to `face`. It and `labels` run from -1 to 1; `unsure` marks seams and guesses."""
        planes = torch.cat([face, labels, unsure, mask], 1).contiguous(memory_format=torch.channels_last)
        painted = self.paint(self.body(planes.to(self.paint.weight.dtype)))
        return functional.pixel_shuffle(painted, 2).float() / 4
