"""Typical forehead and frown lines. Few clips show any, so they come from single photos.

Everyone's lie a little elsewhere, and a plain average would be smooth. So each photo is slid to match before averaging.
"""

import torch
from torch import Tensor

from animator.face import atlas
from animator.face.pose import fit_pose
from animator.models.skin import SIZE
from animator.ops.curves import smoothstep
from animator.rendering.lines import lines_in
from animator.training.data.takes import Take

_KINDS = ("_raised", "_frown")  # how the photos' names end
_MOST_SHIFTS, _ROUNDS = (3, 2), 4
_FROWN_OFFSET = 4  # pixels from the middle, where the search starts
_LEAST_PHOTOS = 8
_DEPTH, _RIDGE = 0.22, 0.35  # of the darkest part of a line; the share of the light beside it that is kept


def fit_lines(takes: list[Take]) -> Tensor:
    """Return (2, SIZE, SIZE) templates of forehead and frown lines, with zeros for a kind that the data lacks."""
    lines = torch.zeros(len(_KINDS), SIZE, SIZE)
    for kind, suffix in enumerate(_KINDS):
        chosen = (take for take in takes if take.name.endswith(suffix))
        photos = [atlas.flatten(take.pictures()[0], fit_pose(take.points)) for take in chosen]
        if len(photos) >= _LEAST_PHOTOS:
            lines[kind] = _typical(lines_in(torch.stack(photos)[:, :3] / 255)[:, kind], kind)
    return lines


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
