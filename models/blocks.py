"""Layers that several networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_FLAT = 0.03  # a patch with less contrast than this is not amplified


def standardised(patches: Tensor) -> Tensor:
    """Return (count, channels, H, W) patches from 0 to 1 with their mean colour removed, at one contrast."""
    centred = patches - patches.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + _FLAT)


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch norm and ReLU, which divides the size by `stride`."""
    layer = nn.Conv2d(inputs, outputs, stride + 2, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def patch_reader(channels: int, widths: tuple[int, int, int], size: tuple[int, int], outputs: int) -> nn.Sequential:
    """Return a small network that halves a patch of this height and width three times, and reads numbers off it."""
    first, second, third = widths
    return nn.Sequential(
        convolution(channels, first, 2),
        convolution(first, second, 2),
        convolution(second, second),
        convolution(second, third, 2),
        convolution(third, third),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(third * (size[0] // 8) * (size[1] // 8), outputs),
    )


class ScaledResidual(nn.Module):
    """A residual block around any layers."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, planes: Tensor) -> Tensor:
        """Return the input plus half of the layers' output."""
        return torch.add(planes, self.branch(planes), alpha=0.5)


class Residual(nn.Module):
    """A residual block of two 3x3 convolutions with batch norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last = nn.BatchNorm2d(width)
        nn.init.constant_(last.weight, 0.2)
        self.branch = nn.Sequential(*convolution(width, width), nn.Conv2d(width, width, 3, 1, 1, bias=False), last)

    def forward(self, planes: Tensor) -> Tensor:
        """Return the (count, width, H, W) input plus the branch's output."""
        return torch.add(planes, self.branch(planes))


class UNet(nn.Module):
    """A U-Net with additive skips, and `depths` residual blocks after each halving."""

    def __init__(self, channels: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(convolution(inputs, outputs, 2), *(Residual(outputs) for _ in range(depth)))
            for (inputs, outputs), depth in zip(pairwise((channels, *widths)), depths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(deep, wide, 1) for deep, wide in pairwise(widths[::-1]))
        self.up = nn.ModuleList(convolution(width, width) for width in widths[-2::-1])

    def forward(self, planes: Tensor) -> Tensor:
        """Return (count, widths[0], H / 2, W / 2) features. H and W are multiples of 2 ** len(widths)."""
        skips = []
        for level in self.down:
            skips.append(planes := level(planes))
        for narrow, level, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            planes = level(functional.interpolate(narrow(planes), scale_factor=2) + skip)
        return planes
