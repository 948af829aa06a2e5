"""FaceShapeGene's conditional label-to-face transformer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import UNet
from animator.ops.inpainting import push_pull_inpaint

MULTIPLE = 32  # of a picture's sides


@dataclass(frozen=True)
class TransformerConfig:
    """The architecture of a transformer, which is stored with its weights."""

    widths: list[int]  # channels after each halving
    depths: list[int]  # residual blocks at each


PRESETS = {
    "paper": TransformerConfig([64, 128, 256, 512], [0, 0, 0, 9]),
    "small": TransformerConfig([32, 48, 64, 96, 112], [0, 1, 2, 1, 1]),
    "tiny": TransformerConfig([16, 32, 48], [0, 1, 2]),
}


class Transformer(nn.Module):
    """Paints a face from its label map and a draft, in which what no photo shows has only plain colours."""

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


def background_draft(colours: Tensor, hidden: Tensor) -> Tensor:
    """Return the draft that asks for background, whose label is black, wherever (3, h, w) colours are `hidden`."""
    plain = colours.lerp(push_pull_inpaint(colours, 1 - hidden), hidden)
    return torch.cat([plain, torch.zeros_like(plain), hidden[None], hidden[None]])


def repaint(network: Transformer, draft: Tensor) -> Tensor:
    """Return the (3, h, w) change to a draft: (8, h, w) colours, labels, doubt and mask, all from 0 to 1."""
    height, width = draft.shape[1:]
    padded = functional.pad(draft[None], (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate")
    face, labels, unsure, mask = padded.to(network.paint.weight.device).split([3, 3, 1, 1], 1)
    change: Tensor = network(face * 2 - 1, labels * 2 - 1, unsure, mask)[0, :, :height, :width].cpu() / 2
    return change.nan_to_num(0, 0, 0)  # a card that overflows in half precision leaves the draft
