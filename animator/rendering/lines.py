"""Forehead and frown lines: the source's own, and typical ones that are lent to a smooth face."""

from copy import copy
from functools import partial
from typing import Self

import torch
from torch import Tensor

from animator.face import atlas
from animator.face.fit import FaceFit
from animator.models.skin import log_brightness
from animator.ops.curves import smoothstep
from animator.ops.filters import box_blur

_INNER_BROWS = [107, 336, 55, 285]
_FULL_RAISE, _FULL_FROWN = 0.06, 0.06  # eye spans
_SLACK = torch.tensor([0.2, 0.5])  # of those, before lines are lent; the tracker sees many frowns that are none
_FROWN_LINES = 2.0  # of the typical lines, for a unit of the frown cue
_OWN_LINES = 0.03  # a face whose lines are this deep gets no others


def lines_in(atlases: Tensor) -> Tensor:
    """(count, 2, SIZE, SIZE): the horizontal and the vertical lines in atlases from 0 to 1."""
    grey = log_brightness(atlases).mean(1, keepdim=True)
    smoothed = partial(box_blur, grey)
    lines = torch.cat([smoothed(1, 5) - smoothed(5, 5), smoothed(3, 1) - smoothed(3, 7)], 1)
    return lines * smoothstep(atlas.skin_mask(), 0.1, 0.4)  # the black around the face is no line


class Lines:
    """Holds the maps of a face's forehead and frown lines, and works out how strongly each shows."""

    def __init__(self, typical: Tensor, flat: Tensor, face: FaceFit) -> None:
        """`flat` is the source's (1, 3, SIZE, SIZE) atlas, from 0 to 1."""
        own = (lines_in(flat)[0] * atlas.line_zones()).clamp(-0.15, 0.15)
        depth = (own.square().sum((1, 2), keepdim=True) / atlas.line_zones().square().sum((1, 2), keepdim=True)).sqrt()
        lent = typical * smoothstep(depth, 2 * _OWN_LINES, _OWN_LINES / 2)
        self.maps, self._brows = torch.cat([lent, own]), _brows(face.frontal)
        self._rest_brows = _brows(face.frontal - face.model.offsets(face.model.guess_expression(face.frontal)))

    def next_frames(self, face: FaceFit) -> Self:
        """Return a copy with the same maps, for a video's frames in which the brows may have moved."""
        lines = copy(self)
        lines._brows = _brows(face.frontal)
        return lines

    def shares(self, face: FaceFit, frown: Tensor) -> Tensor:
        """(count, maps). `frown` is what the driver's own lines showed."""
        brows = _brows(face.frontal)
        lent = smoothstep(brows - torch.maximum(self._rest_brows, self._brows) - _SLACK, 0, 0.9)
        lent[:, 1] = lent[:, 1].maximum(frown * _FROWN_LINES).clamp(max=1)
        return torch.cat([lent, (brows - self._brows).clamp(-0.8, 1)], 1)


def _brows(shapes: Tensor) -> Tensor:
    """(count, 2): how far they are raised, and how far drawn down and together."""
    inner = shapes[:, _INNER_BROWS]
    frown = inner[..., 1].mean(1) - inner[..., 0].abs().mean(1)
    return torch.stack([-shapes[:, atlas.MID_BROWS, 1].mean(1) / _FULL_RAISE, frown / _FULL_FROWN], 1)
