"""The conditional variational autoencoder of Make a Face."""

from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from animator.models.blocks import ScaledResidual

# Each part's curves, as landmark numbers. One that ends where it starts is filled.
LandmarkScheme = dict[str, list[list[int]]]


@dataclass(frozen=True)
class CVAEConfig:
    """The architecture of a C-VAE, which is stored with its weights."""

    widths: list[int]  # channels after each halving
    code_size: int
    structure_channels: int = 3
    shape_size: int = 0  # landmark coordinates that the prior depends on
    size: int = 0  # the side of a whole picture; 0 for a network that paints part of one
    scheme: LandmarkScheme = field(default_factory=dict)  # of a whole picture's boundary map
    grid: int = 1  # cells a side through which the code passes
    local_code: bool = False  # each cell has a part of the code to itself
    clusters: int = 8
    compact: bool = True  # strided convolutions and residual blocks, in place of the paper's pooling
    weight_norm: bool = True
    pixel_shuffle: bool = True
    guided: bool = False  # a mouth's: one more block, and five planes beside the colours


PRESETS = {
    "paper": CVAEConfig([64, 128, 256, 512, 512, 512], code_size=512, size=256, grid=4, compact=False),
    "small": CVAEConfig([24, 48, 64, 96, 96], code_size=512, size=128, grid=4, local_code=True),
    "tiny": CVAEConfig([16, 32, 48, 64], code_size=64, size=64, grid=4, compact=False),
    "mouth": CVAEConfig([32, 64, 96, 128], code_size=32, structure_channels=16, shape_size=40, guided=True),
}


@dataclass(frozen=True)
class _Blocks:
    config: CVAEConfig

    def convolution(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
        nn.init.kaiming_normal_(layer.weight, a=0.5)
        return weight_norm(layer) if self.config.weight_norm else layer

    def residual(self, width: int) -> nn.Module:
        return ScaledResidual(self.convolution(width, width), nn.PReLU(width))

    def up_conv(self, inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
        if self.config.pixel_shuffle:
            return nn.Sequential(self.convolution(inputs, 4 * outputs, kernel), nn.PixelShuffle(2))
        return nn.Sequential(nn.Upsample(scale_factor=2), self.convolution(inputs, outputs, kernel))

    def down_block(self, inputs: int, outputs: int) -> nn.Module:
        if self.config.compact:
            return nn.Sequential(self.convolution(inputs, outputs, 4, 2), nn.PReLU(outputs), self.residual(outputs))
        return nn.Sequential(self.convolution(inputs, outputs), nn.PReLU(outputs), nn.AvgPool2d(2))

    def up_block(self, inputs: int, outputs: int) -> nn.Module:
        if self.config.compact:
            mix = [self.convolution(inputs, inputs // 2), nn.PReLU(inputs // 2)]
            return nn.Sequential(*mix, self.up_conv(inputs // 2, outputs, 1), nn.PReLU(outputs), self.residual(outputs))
        return nn.Sequential(self.up_conv(inputs, outputs), nn.PReLU(outputs))

    def encoder(self, channels: int) -> list[nn.Module]:
        return [self.down_block(*sizes) for sizes in pairwise((channels, *self.config.widths))]


class Prior(nn.Module):
    """p(z | shape): a unit Gaussian whose mean mixes learned means by the shape's likeness to cluster centres."""

    centres: Tensor
    spread: Tensor  # of real pictures' codes about that mean: a root of their covariance

    def __init__(self, config: CVAEConfig) -> None:
        super().__init__()
        self.register_buffer("spread", torch.eye(config.code_size))
        self.register_buffer("centres", torch.zeros(config.clusters, config.shape_size))
        self.means = nn.Parameter(torch.zeros(config.clusters, config.code_size))

    def forward(self, shapes: Tensor) -> Tensor:
        """Return the (count, code_size) prior means for (count, shape_size) landmark coordinates."""
        centres = self.centres.float()
        spread = torch.pdist(centres).square().mean() / 4 + 1e-8
        return (-torch.cdist(shapes, centres).square() / spread).softmax(1) @ self.means.float()

    def sample(self, shapes: Tensor, noise: Tensor) -> Tensor:
        """Return codes for standard normal `noise`, scaled to real codes, which a weak KL term leaves non-unit."""
        return self(shapes) + noise @ self.spread.float()

    def fit_spread(self, codes: Tensor, shapes: Tensor) -> None:
        """Set `spread` from the covariance of real pictures' codes about their prior means."""
        residuals = (codes - self(shapes)).float()
        variances, axes = torch.linalg.eigh(residuals.T @ residuals / len(codes))
        self.spread.copy_(axes * variances.clamp(min=0).sqrt() @ axes.T)

    def cluster(self, shapes: Tensor) -> None:
        """Place the centres by k-means."""
        centres = shapes[torch.arange(len(self.centres)) % len(shapes)]
        for _ in range(20):
            nearest = torch.cdist(shapes, centres).argmin(1, keepdim=True).expand_as(shapes)
            centres = centres.scatter_reduce(0, nearest, shapes, "mean", include_self=False)
        self.centres.copy_(centres)


class CVAE(nn.Module):
    """Draws a picture from structure maps and an appearance code. Sides are multiples of 2 ** len(widths)."""

    template: Tensor  # the average shape, in a picture of side 1

    def __init__(self, config: CVAEConfig) -> None:
        super().__init__()
        self.config = config
        widths, blocks = config.widths, _Blocks(config)
        cells, channels = config.grid**2, config.code_size // config.grid**2
        self.posterior: nn.Linear | nn.Conv2d
        self.embedding: nn.Linear | nn.Conv2d
        if config.local_code:
            self.appearance = nn.Sequential(*blocks.encoder(3)[:-1])  # it sees half the size
            self.posterior = nn.Conv2d(widths[-2], 2 * channels, 3, 1, 1)
            self.embedding = nn.Conv2d(channels, widths[-1], 3, 1, 1)
        else:
            self.appearance = nn.Sequential(*blocks.encoder(3), nn.AdaptiveAvgPool2d(config.grid), nn.Flatten())
            self.posterior = nn.Linear(widths[-1] * cells, 2 * config.code_size)
            self.embedding = nn.Linear(config.code_size, widths[-1] * cells)
        # Starting with little noise keeps the decoder from learning to ignore the code.
        nn.init.constant_(self.posterior.get_parameter("bias").chunk(2)[1].detach(), -4)
        self.structure = nn.ModuleList(blocks.encoder(config.structure_channels))
        self.decoder = nn.ModuleList(blocks.up_block(2 * deep, wide) for deep, wide in pairwise(widths[::-1]))
        self.finish = blocks.residual(2 * widths[0]) if config.guided else nn.Identity()
        self.colour = blocks.up_conv(2 * widths[0], 8 if config.guided else 3)
        self.prior = Prior(config)
        self.register_buffer("template", torch.zeros(config.shape_size // 2, 2))

    def encode(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (count, code_size) mean and log variance of the appearance code, for pictures from -1 to 1."""
        mean, log_variance = self.posterior(self.appearance(pictures)).flatten(1).float().chunk(2, 1)
        return mean, log_variance.clamp(max=2)  # its exponential must not overflow

    def decode(self, structure: Tensor, code: Tensor) -> Tensor:
        """Return pictures from -1 to 1, and any further planes, for structure maps and appearance codes."""
        skips = []
        for level in self.structure:
            skips.append(structure := level(structure))
        shape = len(code), -1, self.config.grid, self.config.grid
        cells = self.embedding(code.reshape(shape) if self.config.local_code else code).reshape(shape)
        planes = torch.zeros_like(structure) + cells
        for level in self.decoder:
            planes = level(torch.cat([planes, skips.pop()], 1))
        planes = self.colour(self.finish(torch.cat([planes, skips.pop()], 1)))
        return planes.float() / 4  # keeps an untrained network's output within range

    def divergence(self, mean: Tensor, log_variance: Tensor, shapes: Tensor) -> Tensor:
        """Return KL(posterior || prior), averaged over samples and dimensions."""
        distance = functional.mse_loss(mean, self.prior(shapes).float())
        return (distance + (log_variance.exp() - log_variance - 1).mean()) / 2
