"""Carries a background's lines and grain on into a hole, with pieces of the background itself."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import pixel_centres
from animator.ops.sampling import remap, sample

_SIDE, _POOL = 96, 4  # of the grid on which pieces are chosen; its cells are compared in groups
_DIRECTIONS, _DISTANCES = 32, (8, 13, 20, 29)  # the latter in cells
_JITTERS = torch.tensor([[-0.9, -0.3], [0.3, -0.9], [0.9, 0.3], [-0.3, 0.9]])  # cells; they soften the pieces' seams
_GOOD, _USELESS = 0.08, 0.22  # a patch's error at which it is trusted fully, and not at all


def patch_inpaint(picture: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Return float (channels, H, W) patches copied from where a uint8 picture is `known`, and an (H, W) confidence."""
    size = torch.tensor(picture.shape[:2])
    rows, columns = (size * _SIDE / size.max() / _POOL).round().clamp(min=1).int().mul(_POOL).tolist()
    small = functional.adaptive_avg_pool2d(picture[..., :3].permute(2, 0, 1) / 255, (rows, columns))
    clear = 1 - functional.adaptive_max_pool2d((~known)[None].float(), (rows, columns))
    # Stray hairs lie near the hole, and must not be repeated. Nor may a seam's jitter reach beyond the picture.
    safe = functional.pad(-functional.max_pool2d(-clear, 7, 1, 2), (1, 1, 1, 1))
    angles = torch.arange(_DIRECTIONS) * math.tau / _DIRECTIONS
    directions = torch.stack([angles.cos(), angles.sin()], 1)
    shifts = (torch.tensor(_DISTANCES)[:, None, None] * directions).round().long().flatten(0, 1)
    cost, best = _match_costs(small, clear, safe, shifts).min(0)

    cell = size.flip(0) / torch.tensor([columns, rows])
    centres, flow = pixel_centres(*picture.shape[:2]), (shifts[best] * cell).round()
    copied = torch.zeros(picture.shape)
    for jitter in _JITTERS:
        across = (centres[0, :, 0] / cell[0] + jitter[0]).long().clamp(0, columns - 1)
        down = (centres[:, 0, 1] / cell[1] + jitter[1]).long().clamp(0, rows - 1)
        copied += remap(picture, (centres + flow[down][:, across])[None])[0]
    trust = ((_USELESS - functional.max_pool2d(cost[None], 3, 1, 1)) / (_USELESS - _GOOD)).clamp(0, 1)
    trust = sample(functional.avg_pool2d(trust, 3, 1, 1, count_include_pad=False)[None], centres[None] / cell)
    return copied.permute(2, 0, 1) / len(_JITTERS), trust[0, 0]


def _match_costs(small: Tensor, clear: Tensor, safe: Tensor, shifts: Tensor) -> Tensor:
    """Return the (shifts, rows, columns) error with which each shift repeats the known cells near each cell."""
    most, (rows, columns) = max(_DISTANCES), small.shape[1:]
    padded = functional.pad(torch.cat([small, safe]), (most,) * 4)
    moved = torch.stack([padded[:, y : y + rows, x : x + columns] for x, y in (shifts + most).tolist()])
    both = moved[:, 3:] * clear
    sums = functional.avg_pool2d(torch.cat([(moved[:, :3] - small).abs_().mean(1, True) * both, both], 1), _POOL)
    places = pixel_centres(*sums.shape[2:]).flatten(0, 1)
    kernel = (-torch.cdist(places, places) / 0.8).exp()
    errors, support = (sums.flatten(2) @ kernel).unbind(1)
    # A shift that has little to compare must not win by that.
    prior = 0.15 * (functional.avg_pool2d(clear, _POOL).flatten(1) @ kernel) + 1e-6
    costs = (errors + prior * _USELESS) / (support + prior) + 3e-4 * shifts.float().norm(dim=1, keepdim=True)
    enlarged = functional.interpolate(costs.view(1, -1, *sums.shape[2:]), (rows, columns), mode="bilinear")[0]
    return enlarged + 1 - moved[:, 3]
