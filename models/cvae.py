"""The conditional variational autoencoder of Make a Face."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from animator.errors import AnimatorError
from animator.models import store


@dataclass(frozen=True)
class Config:
    widths: tuple[int, ...]  # channels after each halving
    structure_channels: int
    code_size: int
    shape_size: int  # landmark coordinates that the prior depends on
    clusters: int = 8
    compact: bool = True  # strided convolutions and residual blocks, in place of the paper's pooling


PRESETS = {
    "paper": Config((64, 128, 256, 512, 512, 512), structure_channels=3, code_size=512, shape_size=136, compact=False),
    "mouth": Config((32, 64, 96, 128), structure_channels=16, code_size=32, shape_size=40),
}


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
    nn.init.kaiming_normal_(layer.weight, a=0.5)
    return weight_norm(layer)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_convolution(width, width), nn.PReLU(width))

    def forward(self, planes: Tensor) -> Tensor:
        return torch.add(planes, self.branch(planes), alpha=0.5)


def _halving(inputs: int, outputs: int, compact: bool) -> nn.Module:
    if compact:
        return nn.Sequential(_convolution(inputs, outputs, 4, 2), nn.PReLU(outputs), _Residual(outputs))
    return nn.Sequential(_convolution(inputs, outputs), nn.PReLU(outputs), nn.AvgPool2d(2))


def _doubling(inputs: int, outputs: int, compact: bool) -> nn.Module:
    if compact:
        mix = [_convolution(inputs, inputs // 2), nn.PReLU(inputs // 2), _convolution(inputs // 2, 4 * outputs, 1)]
        return nn.Sequential(*mix, nn.PixelShuffle(2), nn.PReLU(outputs), _Residual(outputs))
    return nn.Sequential(_convolution(inputs, 4 * outputs), nn.PixelShuffle(2), nn.PReLU(outputs))


class Prior(nn.Module):
    """p(z | shape): a unit Gaussian whose mean mixes learned means by the shape's likeness to cluster centres."""

    centres: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(config.clusters, config.shape_size))
        self.means = nn.Parameter(torch.zeros(config.clusters, config.code_size))

    def forward(self, shapes: Tensor) -> Tensor:
        spread = torch.pdist(self.centres).square().mean() / 4 + 1e-8
        return (-torch.cdist(shapes, self.centres).square() / spread).softmax(1) @ self.means


class CVAE(nn.Module):
    """Pictures run from -1 to 1, and their sides are multiples of 2 ** len(widths)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        widths = config.widths

        def encoder(channels: int) -> list[nn.Module]:
            return [_halving(*sizes, config.compact) for sizes in pairwise((channels, *widths))]

        self.appearance = nn.Sequential(*encoder(3))
        self.posterior = nn.Linear(widths[-1], 2 * config.code_size)
        # Starting with little noise keeps the decoder from learning to ignore the code.
        nn.init.constant_(self.posterior.bias[config.code_size :], -4)
        self.structure = nn.ModuleList(encoder(config.structure_channels))
        self.embedding = nn.Linear(config.code_size, widths[-1])
        self.decoder = nn.ModuleList(_doubling(2 * deep, wide, config.compact) for deep, wide in pairwise(widths[::-1]))
        self.colour = nn.Sequential(_convolution(2 * widths[0], 12), nn.PixelShuffle(2))
        self.prior = Prior(config)

    def encode(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log variance of the appearance code."""
        mean, log_variance = self.posterior(self.appearance(pictures).mean((2, 3))).float().chunk(2, 1)
        return mean, log_variance

    def decode(self, structure: Tensor, code: Tensor) -> Tensor:
        skips = []
        for level in self.structure:
            structure = level(structure)
            skips.append(structure)
        planes = torch.zeros_like(structure) + self.embedding(code)[..., None, None]
        for level in [*self.decoder, self.colour]:
            planes = level(torch.cat([planes, skips.pop()], 1))
        return planes.float() / 4  # keeps an untrained network's output within range

    def divergence(self, mean: Tensor, log_variance: Tensor, shapes: Tensor) -> Tensor:
        """KL(posterior || prior), per sample and dimension."""
        distance = functional.mse_loss(mean, self.prior(shapes).float())
        return (distance + (log_variance.exp() - log_variance - 1).mean()) / 2


def read_cvae(path: Path) -> CVAE:
    try:
        tensors, settings = store.read(path)
        network = CVAE(Config(**settings["config"] | {"widths": tuple(settings["config"]["widths"])}))
        network.load_state_dict(tensors)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        remedy = "Use the weights.safetensors that `animate train` writes"
        raise AnimatorError(f"{path} holds no C-VAE that this version can read. {remedy}.") from error
    return network
