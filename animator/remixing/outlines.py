"""Matching points on the outlines of the small parts and the face, from their layers."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.options import Part
from animator.face.topology import LOWER_LIDS, LOWER_LIP, OVAL, UPPER_LIDS, UPPER_LIP
from animator.ops.curves import interp, smoothstep
from animator.remixing import planes

_ALONG = torch.tensor([0.02, 0.15, 0.32, 0.5, 0.68, 0.85, 0.98])  # shares of a part's length
_DOWN_NOSE = torch.tensor([0.35, 0.55, 0.7, 0.82, 0.93])
_ACROSS_NOSE = torch.tensor([0.2, 0.5, 0.8])
_JAW_CENTRE, _JAW_ANGLES = torch.tensor([0.5, 0.42]), torch.linspace(-0.25, torch.pi + 0.25, 17)
_LEAST_AREA = 1e-3  # of the window; a smaller part counts as unseen
_LIPS = [UPPER_LIP[3], UPPER_LIP[0], LOWER_LIP[0], LOWER_LIP[3]]
_LIDS = [[upper[0], lower[0]] for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)]
_JAW = OVAL[7:-6]
_NOSE = [  # its outline, and then its ridge and tip
    [245, 174, 198, 49, 64, 98, 2, 327, 294, 279, 420, 399, 465],
    [193, 122, 196, 3, 51, 45, 1, 275, 281, 248, 419, 351, 417],
]
_JAW_TOLERANCE = 0.025  # of the window: how far the label map may pull the jaw from its landmarks
_JAW_MAP_SHARE, _EYE_MAP_SHARE = 0.6, 0.4  # in those outlines; the landmarks give the rest


def extract_outline(part: Part, layers: Tensor, landmarks: Tensor | None = None) -> Tensor:
    """(curves, points, 2) in the part's window, from -1 to 1. A curve that cannot be seen is NaN.

    Eyes and brows have four curves, an upper and a lower for each. The mouth has the four edges of its lips.
    The (478, 2) `landmarks` in that window give what a map shows badly: thin corners, a jaw under hair, and the
    nose's ridge and tip, which are its second curve.
    """
    side = layers.shape[-1]
    marks, is_left = None if landmarks is None else (landmarks + 1) * side / 2, torch.arange(side) < side / 2
    if part == "face":
        points = _jaw(layers[0], marks)
    elif part == "nose":
        points = _nose(layers[0], marks)
    elif part == "mouth":
        points = _edges(layers[[0, 2, 1]], _ALONG, None if marks is None else marks[torch.tensor(_LIPS)])
    else:
        halves = [layers[:1] * half for half in (is_left, ~is_left)]
        points = torch.cat([_edges(half, _ALONG) for half in halves])
        if marks is not None and part == "eyes":  # a map loses their corners, and landmarks tend to the average
            guided = [_edges(half, _ALONG, own) for half, own in zip(halves, marks[torch.tensor(_LIDS)], strict=True)]
            points = torch.cat(guided).lerp(points, _EYE_MAP_SHARE)
    return points * (2 / side) - 1


def mirror_outline(part: Part, points: Tensor) -> Tensor:
    """Return an outline, or a change to one, flipped left to right with its points still in order."""
    flipped = (points * torch.tensor([-1, 1])).flip(1)
    return flipped.roll(2, 0) if part in ("eyes", "eyebrows") else flipped


def _edges(bands: Tensor, shares: Tensor, curves: Tensor | None = None) -> Tensor:
    """Return the (bands + 1, shares, 2) edges of layers that lie one above another and run across the window."""
    whole, centres = bands.sum(0), torch.arange(bands.shape[1]) + 0.5
    if whole.mean() < _LEAST_AREA:
        return torch.full((len(bands) + 1, len(shares), 2), torch.nan)
    thickness = whole.sum(0)
    present = (thickness / (0.25 * thickness.max())).clamp(max=1)
    x = (present * centres).sum() / present.sum() + (shares - 0.5) * present.sum()
    if curves is not None:
        x = curves[0, 0, 0].lerp(curves[0, -1, 0], shares)
    heights = torch.stack([interp(x, centres, band.sum(0)) for band in bands])
    total = heights.sum(0)
    middle = (interp(x, centres, centres @ whole) + 1e-2 * (centres @ whole).sum() / whole.sum()) / (total + 1e-2)
    y = torch.cat([(middle - total / 2)[None], heights]).cumsum(0)
    if curves is not None:
        marked = torch.stack([interp(x, curve[:, 0].cummax(0)[0], curve[:, 1]) for curve in curves])
        trust = 0.8 * smoothstep(total / thickness.max(), 0.15, 0.5) * (shares - 0.5).abs().lt(0.45)
        y = marked.cummax(0)[0].lerp(y, trust)
    return torch.stack([x.expand_as(y), y], 2)


def _nose(layer: Tensor, marks: Tensor | None) -> Tensor:
    """Return the nose's outline: down the left side, along the base and up the right. Landmarks add its ridge."""
    left, right = _edges(layer.T[None], _DOWN_NOSE).flip(2)
    if marks is not None:
        curves = marks[torch.tensor(_NOSE)]  # they hardly see how wide a nose is
        wings = curves[0, [4, 8], 0]
        width = (right[-3:-1, 0].max() - left[-3:-1, 0].min()) / (wings[1] - wings[0])
        curves[0, :, 0] = wings.mean() + (curves[0, :, 0] - wings.mean()) * width
        return curves
    x, row = left[-2, 0].lerp(right[-2, 0], _ACROSS_NOSE), int(left[-2, 1].nan_to_num())
    base = row + interp(x, torch.arange(len(layer)) + 0.5, layer[row:].sum(0))
    return torch.cat([left, torch.stack([x, base], 1), right.flip(0)])[None]


def _jaw(layer: Tensor, marks: Tensor | None) -> Tensor:
    centre = _JAW_CENTRE * len(layer)
    rays, steps = torch.stack([_JAW_ANGLES.cos(), _JAW_ANGLES.sin()], 1), torch.arange(len(layer) * 2 // 3) + 0.5
    if marks is not None:
        rays = functional.normalize(marks[_JAW] - centre, dim=1)
    lengths = planes.sample_at(layer, centre + rays[:, None] * steps[:, None]).sum(1)
    if marks is not None:
        marked = (marks[_JAW] - centre).norm(dim=1)
        lengths = marked + _JAW_MAP_SHARE * (lengths - marked).clamp(
            -_JAW_TOLERANCE * len(layer), _JAW_TOLERANCE * len(layer)
        )
    return (centre + rays * lengths[:, None])[None]
