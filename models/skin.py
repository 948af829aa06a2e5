"""How a face's skin darkens and lightens as it moves.

The costly half looks at the source once, and gives a few maps. For each frame a small network only mixes them, so
folds cannot flicker, and with no movement nothing changes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIZE = 128  # of the atlas
STATE_SIZE = 33
_MAPS = 16
_WIDTHS = 32, 48, 64
_PLACE_PLANES = 6


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, stride + 2, stride, 1), nn.PReLU(outputs))


def blurred(planes: Tensor, reach: int) -> Tensor:
    for _ in range(2):
        planes = functional.avg_pool2d(planes, 2 * reach + 1, 1, reach, count_include_pad=False)
    return planes


def brightness(atlases: Tensor) -> Tensor:
    """The logarithm, from 0 to 1, so that a fold is the same on any skin."""
    return (atlases + 0.04).log()


class SkinNetwork(nn.Module):
    lines: Tensor  # (2, SIZE, SIZE) changes in brightness: forehead lines, and frown lines

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.register_buffer("lines", torch.zeros(2, SIZE, SIZE))
        self.places = nn.Parameter(torch.randn(1, _PLACE_PLANES, SIZE // 8, SIZE // 8) / 2)
        self.down = nn.ModuleList(
            [_block(4 + _PLACE_PLANES, fine, 2), _block(fine, middle, 2), _block(middle, coarse, 2)]
        )
        self.context = nn.Conv2d(coarse, coarse, 3, 1, 3, dilation=3)
        self.up = nn.ModuleList([_block(coarse + middle, middle), _block(middle + fine, fine)])
        self.own = nn.Conv2d(fine, 4 * _MAPS, 3, 1, 1)
        self.deepening = nn.Parameter(torch.zeros(1, _MAPS, SIZE // 8, SIZE // 8))  # of the source's own detail
        self.common = nn.Parameter(torch.zeros(1, _MAPS, SIZE, SIZE))
        self.tint = nn.Parameter(torch.zeros(1, 2, SIZE // 4, SIZE // 4))  # folds are redder than skin
        self.mixer = nn.Sequential(nn.Linear(2 * STATE_SIZE, 96), nn.SiLU(), nn.Linear(96, _MAPS))
        nn.init.zeros_(self.own.weight)

    def maps(self, atlases: Tensor) -> Tensor:
        """(count, maps, SIZE, SIZE), for atlases from 0 to 1."""
        light = brightness(atlases)
        grey = light.mean(1, keepdim=True)
        detail = grey - _enlarged(blurred(functional.avg_pool2d(grey, 2), 1))
        light = light - grey[..., SIZE // 4 : -SIZE // 4, SIZE // 4 : -SIZE // 4].mean((2, 3), keepdim=True)
        planes = torch.cat([light, detail * 4, _enlarged(self.places).expand(len(light), -1, -1, -1)], 1)
        skips = []
        for level in self.down:
            skips.append(planes := level(planes))
        planes = planes + functional.silu(self.context(planes))
        for level, skip in zip(self.up, skips[-2::-1], strict=True):
            planes = level(torch.cat([functional.interpolate(planes, scale_factor=2), skip], 1))
        own = functional.pixel_shuffle(self.own(planes), 2).float()
        return (own + self.common) / 4 + _enlarged(self.deepening) * detail

    def shares(self, source: Tensor, targets: Tensor) -> Tensor:
        """(..., maps), from (..., STATE_SIZE) states."""
        moved, unmoved = (torch.cat([each - source, source.expand_as(each) / 4], -1) for each in (targets, source))
        shares: Tensor = self.mixer(moved) - self.mixer(unmoved)
        return shares

    def colours(self) -> Tensor:
        """(1, 3, SIZE, SIZE): each channel's part in a change of brightness."""
        red, blue = _enlarged(self.tint).split(1, 1)
        return 1 + torch.cat([red, -red - blue, blue], 1)


def _enlarged(planes: Tensor) -> Tensor:
    return functional.interpolate(planes, SIZE, mode="bilinear")
