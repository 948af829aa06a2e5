"""Typical forehead and frown lines. Few clips show any, so they come from single photos.

Everyone's lie a little elsewhere, and a plain average would be smooth. So each photo is slid to match before averaging.
"""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import atlas
from animator.face.actions import LEARNED
from animator.face.pose import fit_pose
from animator.models.skin import SIZE, log_brightness
from animator.ops.curves import smoothstep
from animator.training.data.takes import Take

_KINDS = ("_raised", "_frown")  # how the photos' names end
_SHARES = {"AU01": (0.5, 0), "AU02": (0.5, 0), "AU04": (0, 1), "AU01+04": (0.3, 0.6), "AU09": (0, 0.3)}  # of each kind
_MOST_SHIFTS, _ROUNDS = (3, 2), 4
_FROWN_OFFSET = 4  # pixels from the middle, where the search starts
_LEAST_PHOTOS = 8
_DEPTH, _RIDGE = 0.22, 0.35  # of the darkest part of a line; the share of the light beside it that is kept


def fit_lines(takes: list[Take]) -> Tensor:
    """Return the (units, SIZE, SIZE) forehead and frown lines of the `LEARNED` units, as far as the data has any."""
    lines = torch.zeros(len(_KINDS), SIZE, SIZE)
    for kind, suffix in enumerate(_KINDS):
        chosen = (take for take in takes if take.name.endswith(suffix))
        photos = [atlas.flatten(take.pictures()[0], fit_pose(take.points)) for take in chosen]
        if len(photos) >= _LEAST_PHOTOS:
            lines[kind] = _typical(_lines_in(torch.stack(photos)[:, :3] / 255)[:, kind], kind)
    return _by_unit(lines)


def _by_unit(lines: Tensor) -> Tensor:
    return torch.tensordot(torch.tensor([_SHARES.get(name, (0, 0)) for name in LEARNED]), lines, 1)


def _lines_in(atlases: Tensor) -> Tensor:
    """Return (count, 2, SIZE, SIZE): the horizontal and the vertical lines in atlases from 0 to 1."""
    grey = log_brightness(atlases).mean(1, keepdim=True)

    def smoothed(rows: int, columns: int) -> Tensor:
        return functional.avg_pool2d(grey, (rows, columns), 1, (rows // 2, columns // 2), count_include_pad=False)

    lines = torch.cat([smoothed(1, 5) - smoothed(5, 5), smoothed(3, 1) - smoothed(3, 7)], 1)
    return lines * smoothstep(atlas.skin_mask(), 0.1, 0.4)  # the black around the face is no line


def _typical(examples: Tensor, kind: int) -> Tensor:
    zone, examples = atlas.line_zones()[kind], torch.cat([examples, examples.flip(2)]).clamp(-0.2, 0.2)
    most, is_frown = _MOST_SHIFTS[kind], kind == 1
    if is_frown:  # one of a pair
        zone = zone * smoothstep(torch.arange(SIZE) + 0.5 - SIZE / 2, 0.5, -0.5)
    slid = torch.stack([examples.roll(shift, 1 + kind) for shift in range(-most, most + 1)], 1) * zone
    typical = slid[:, most].mean(0)
    if is_frown:
        typical = -zone * (torch.arange(SIZE) == SIZE // 2 - _FROWN_OFFSET)
    for _ in range(_ROUNDS):
        likeness, best = torch.cosine_similarity(slid.flatten(2), typical.flatten(), dim=2).max(1)
        typical = (slid[torch.arange(len(slid)), best] * likeness.clamp(min=0)[:, None, None] ** 4).sum(0)
    typical = typical + typical.flip(1)
    return torch.where(typical > 0, typical * _RIDGE, typical) * _DEPTH / -typical.min()
