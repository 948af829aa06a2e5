"""FaceShapeGene's seven part-wise encoders and decoders, and its overall decoder."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import Residual, UNet, convolution

PART_COUNT, GENE_SIZE = 7, 128
LAYERS = 3  # the most classes that a part has
MAP_CLASSES = 12
_CELLS = 4  # a side, of the planes next to a gene


@dataclass(frozen=True)
class GeneConfig:
    """The architecture of a gene network, which is stored with its weights."""

    side: int  # of a part's map
    map_side: int  # of the whole face's
    widths: list[int]  # channels after each halving
    encoder_blocks: int
    decoder_blocks: int
    # Each encoder reads the parser's map in a window around its part, and the overall decoder joins the parts' maps.
    # Otherwise, as in the paper, each reads the whole photo, and the overall decoder starts afresh from the genes.
    compact: bool = True


PRESETS = {
    "paper": GeneConfig(256, 256, [64, 128, 256], encoder_blocks=4, decoder_blocks=5, compact=False),
    "small": GeneConfig(64, 128, [16, 24, 32], encoder_blocks=1, decoder_blocks=1),
    "tiny": GeneConfig(64, 64, [16, 24, 32], encoder_blocks=1, decoder_blocks=1, compact=False),
}


def _encoder(config: GeneConfig) -> nn.Module:
    widths, step = config.widths, (config.side >> len(config.widths)) // _CELLS
    deepest = widths[-1] * 3 // 2
    return nn.Sequential(
        *(convolution(*sizes, 2) for sizes in pairwise((LAYERS + 1 if config.compact else 3, *widths))),
        *(Residual(widths[-1]) for _ in range(config.encoder_blocks)),
        convolution(widths[-1], deepest, step),
        nn.Flatten(),
        nn.Linear(deepest * _CELLS**2, GENE_SIZE, bias=False),
    )


def _decoder(config: GeneConfig, inputs: int, classes: int, side: int) -> nn.Module:
    def up_block(deep: int, wide: int, step: int) -> list[nn.Module]:
        return [nn.ConvTranspose2d(deep, wide, step + 2, step, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU()]

    widths, step = config.widths[::-1], (side >> len(config.widths)) // _CELLS
    deepest = widths[0] * 3 // 2
    return nn.Sequential(
        nn.Linear(inputs, deepest * _CELLS**2),
        nn.Unflatten(1, (deepest, _CELLS, _CELLS)),
        nn.ReLU(),
        *up_block(deepest, widths[0], step),
        *(Residual(widths[0]) for _ in range(config.decoder_blocks)),
        *(layer for sizes in pairwise(widths) for layer in up_block(*sizes, 2)),
        nn.Conv2d(widths[-1], 4 * classes, 3, 1, 1),
        nn.PixelShuffle(2),
    )


class _Composer(nn.Module):
    """Decides which part covers which, and fills the gaps between them."""

    def __init__(self) -> None:
        super().__init__()
        channels = PART_COUNT * LAYERS
        self.near = nn.Sequential(nn.Conv2d(channels, 32, 1), nn.ReLU(), nn.Conv2d(32, MAP_CLASSES, 1))
        self.far = nn.Sequential(UNet(channels, (16, 24, 32), (0, 0, 1)), nn.Conv2d(16, MAP_CLASSES, 3, 1, 1))

    def forward(self, planes: Tensor) -> Tensor:
        far = self.far(functional.avg_pool2d(planes, 2))
        return torch.add(functional.interpolate(far, scale_factor=4, mode="bilinear"), self.near(planes), alpha=8)


class GeneNetwork(nn.Module):
    """Encodes each face part as a gene, and decodes genes to logits. A part's first class is everything else."""

    def __init__(self, config: GeneConfig) -> None:
        super().__init__()
        self.config = config
        self.encoders = nn.ModuleList(_encoder(config) for _ in range(PART_COUNT))
        self.decoders = nn.ModuleList(_decoder(config, GENE_SIZE, LAYERS + 1, config.side) for _ in range(PART_COUNT))
        all_genes = PART_COUNT * GENE_SIZE
        self.overall = _Composer() if config.compact else _decoder(config, all_genes, MAP_CLASSES, config.map_side)

    def encode(self, views: Tensor) -> Tensor:
        """Return (count, parts, GENE_SIZE) genes from -1 to 1, for (count, parts, channels, side, side) views."""
        genes = torch.stack([encoder(view) for encoder, view in zip(self.encoders, views.unbind(1), strict=True)], 1)
        return genes.float().tanh()

    def decode_parts(self, genes: Tensor) -> Tensor:
        """Return each part's label map, as (count, parts, LAYERS + 1, side, side) logits."""
        return torch.stack([decoder(gene) for decoder, gene in zip(self.decoders, genes.unbind(1), strict=True)], 1)

    def decode(self, genes: Tensor, layers: Tensor, windows: Tensor) -> Tensor:
        """Return the whole face's label map, as (count, MAP_CLASSES, map_side, map_side) logits.

        `layers` are the parts' decoded probabilities, without the first class. The (count, parts, 2, 3) `windows`
        place them, from the part's map to the whole face's, both running from -1 to 1.
        """
        if not self.config.compact:
            return self.overall(genes.flatten(1)).float()
        side = self.config.map_side
        centres = (torch.arange(side, device=genes.device) + 0.5) * (2 / side) - 1
        cells = (torch.arange(layers.shape[-1], device=genes.device) + 0.5) * (2 / layers.shape[-1]) - 1
        # Windows are upright, so placing is one linear interpolation along each axis.
        inside = (centres - windows[..., 2:]) / windows.diagonal(dim1=2, dim2=3)[..., None]
        inside = torch.where(inside.abs() < 1.5, inside.clamp(cells[0], cells[-1]), inside)
        mixes = (1 - (inside[..., None] - cells).abs() * (len(cells) / 2)).clamp(min=0)
        placed = (mixes[:, :, 1:] @ layers @ mixes[:, :, :1].mT).flatten(1, 2)
        return self.overall(placed.contiguous(memory_format=torch.channels_last)).float()
