"""How a face's skin darkens and lightens as it moves.

The costly half looks at the source once, and gives a few maps. For each frame a small network only mixes them, so
folds cannot flicker, and with no movement nothing changes.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import ScaledResidual
from animator.ops.curves import soft_clamp
from animator.ops.filters import box_blur

SIZE = 128  # of the atlas
BLACK = 0.04  # added to a brightness before its logarithm is taken
STATE_SIZE = 33
_USUAL_CHANGE, _USUAL_TURN = 2.0, 0.7  # of a state, whose last three are the angles
_LIMITS, _LIMITS_WITHOUT_OWN_TINT = (-0.7, 0.6), (-0.6, 0.27)  # a lightened shadow turns orange unless it is tinted
_JAW, _SUBTLE = [0, 27], slice(2, 27)  # in a state: the jaw and the lips' gap; all expression but those and the smile
_SPEECH, _WIDEST = 1.2, 2.0  # of those two; few of the faces that it learned from open wider
_UNFAMILIAR = 4.0  # the length of a subtle change that it is shown half of; a usual one has about 2.5
_SLIDE_SIZE = 16
_MAPS = 16
_WIDTHS, _DEPTHS, _WHOLE_WIDTH = (32, 48, 64), (1, 2, 2), 128
_PLACE_PLANES = 6


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, stride + 2, stride, 1), nn.PReLU(outputs))


def _zero_convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """Return a convolution whose output is zero until it is trained."""
    layer = nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def _refinement(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*(ScaledResidual(_block(width, width), _zero_convolution(width, width)) for _ in range(depth)))


def blurred(planes: Tensor, reach: int) -> Tensor:
    """Return planes after two box blurs with a radius of `reach` pixels."""
    for _ in range(2):
        planes = box_blur(planes, 2 * reach + 1, 2 * reach + 1)
    return planes


def log_brightness(atlases: Tensor) -> Tensor:
    """Return the logarithm of colours from 0 to 1, in which a fold is the same on any skin."""
    return (atlases + BLACK).log()


def familiar(source: Tensor, targets: Tensor) -> Tensor:
    """Return (count, STATE_SIZE) targets without what the network has never seen, and would answer with blotches."""
    change = targets - source
    change[:, _JAW] = soft_clamp(targets[:, _JAW], _SPEECH, _WIDEST) - soft_clamp(source[:, _JAW], _SPEECH, _WIDEST)
    change[:, _SUBTLE] /= 1 + (change[:, _SUBTLE].norm(dim=1, keepdim=True) / _UNFAMILIAR) ** 4
    change[:, -3:] = soft_clamp(change[:, -3:], _USUAL_TURN / 2, _USUAL_TURN)
    return source + change


class SkinNetwork(nn.Module):
    """Predicts how the shading of a face's texture atlas changes with expression and pose."""

    limits: Tensor  # the least and most change in the brightness's logarithm

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.places = nn.Parameter(torch.randn(1, _PLACE_PLANES, SIZE // 8, SIZE // 8) / 2)
        self.down = nn.ModuleList(_block(*sizes, 2) for sizes in pairwise((4 + _PLACE_PLANES, *_WIDTHS)))
        self.context = nn.Conv2d(coarse, coarse, 3, 1, 3, dilation=3)
        self.up = nn.ModuleList([_block(coarse + middle, middle), _block(middle + fine, fine)])
        self.own = nn.Conv2d(fine, 4 * _MAPS, 3, 1, 1)
        self.deepening = nn.Parameter(torch.zeros(1, _MAPS, SIZE // 8, SIZE // 8))  # of the source's own detail
        self.common = nn.Parameter(torch.zeros(1, _MAPS, SIZE, SIZE))
        self.tint = nn.Parameter(torch.zeros(1, 2, SIZE // 4, SIZE // 4))  # folds are redder than skin
        self.sliding = nn.Parameter(torch.zeros(STATE_SIZE, 2 * _SLIDE_SIZE**2))
        self.mixer = nn.Sequential(nn.Linear(2 * STATE_SIZE, 96), nn.SiLU(), nn.Linear(96, _MAPS))
        nn.init.zeros_(self.own.weight)
        self.register_buffer("limits", torch.tensor(_LIMITS))
        self.refinements = nn.ModuleList(map(_refinement, _WIDTHS, _DEPTHS))
        whole = (
            _block(coarse, _WHOLE_WIDTH, 2),
            _block(_WHOLE_WIDTH, _WHOLE_WIDTH),
            _zero_convolution(_WHOLE_WIDTH, coarse),
        )
        self.whole = ScaledResidual(*whole, nn.Upsample(scale_factor=2))
        self.own_tint = _zero_convolution(fine, 4 * 2)
        self.register_load_state_dict_pre_hook(_migrate)  # type: ignore[no-untyped-call]

    def maps(self, atlases: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Return (count, maps, SIZE, SIZE) changes in log brightness, and their (count, 3, SIZE, SIZE) RGB gains.

        Atlases run from 0 to 1. `inside` rises slowly from the face's edge.
        """
        light = log_brightness(atlases)
        grey = light.mean(1, keepdim=True)
        detail = grey - _upsampled(blurred(functional.avg_pool2d(grey, 2), 1))
        light = light - grey[..., SIZE // 4 : -SIZE // 4, SIZE // 4 : -SIZE // 4].mean((2, 3), keepdim=True)
        planes = torch.cat([light, detail * 4, _upsampled(self.places).expand(len(light), -1, -1, -1)], 1)
        skips = []
        for level, refinement in zip(self.down, self.refinements, strict=True):
            skips.append(planes := refinement(level(planes)))
        planes = self.whole(planes + functional.silu(self.context(planes)))
        for level, skip in zip(self.up, skips[-2::-1], strict=True):
            planes = level(torch.cat([functional.interpolate(planes, scale_factor=2), skip], 1))
        own = functional.pixel_shuffle(self.own(planes), 2).float()
        maps = (own + self.common) / 4 + _upsampled(self.deepening) * detail
        # Broad light that reached the face's edge would show as a mask, so it fades sooner than folds do.
        weights = functional.avg_pool2d(inside.sign().expand(1, 1, -1, -1), 4)
        broad = _upsampled(blurred(functional.avg_pool2d(maps, 4) * weights, 1) / (blurred(weights, 1) + 1e-3))
        own_tint = functional.pixel_shuffle(self.own_tint(planes), 2).float().div(4).tanh() * 0.4
        red, blue = (_upsampled(self.tint.clamp(-0.25, 0.25)) + own_tint).split(1, 1)
        return maps - broad * (1 - inside), 1 + torch.cat([red, -red - blue, blue], 1)

    def shares(self, source: Tensor, targets: Tensor) -> Tensor:
        """Return the (..., maps) weights of the maps, for a move between (..., STATE_SIZE) states."""
        # A large turn is best guessed with a washed-out face, which no one wants to see.
        limits = targets.new_tensor([_USUAL_CHANGE] * (STATE_SIZE - 3) + [_USUAL_TURN] * 3)
        change, source = soft_clamp(targets - source, limits, 1.8 * limits), source.expand_as(targets) / 4
        moved, unmoved = (torch.cat([each, source], -1) for each in (change, 0 * change))
        shares: Tensor = self.mixer(moved) - self.mixer(unmoved)
        return shares

    def slides(self, source: Tensor, targets: Tensor) -> Tensor:
        """Return the (count, 2, 16, 16) backward flow of the skin under the landmarks, in atlas pixels."""
        change = (targets - source).clamp(-1.5 * _USUAL_CHANGE, 1.5 * _USUAL_CHANGE)
        return (change @ self.sliding).view(-1, 2, _SLIDE_SIZE, _SLIDE_SIZE) * 4


def _migrate(network: SkinNetwork, tensors: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Add the layers that weights from 0.2 lack, which output zero, and drop the lines that are now the actions'."""
    tensors.pop(f"{prefix}lines", None)
    if f"{prefix}own.weight" in tensors and f"{prefix}limits" not in tensors:
        for name in ("refinements", "whole", "own_tint"):
            tensors |= network.get_submodule(name).state_dict(prefix=f"{prefix}{name}.")
        tensors[f"{prefix}limits"] = torch.tensor(_LIMITS_WITHOUT_OWN_TINT)


def _upsampled(planes: Tensor) -> Tensor:
    return functional.interpolate(planes, SIZE, mode="bilinear")
