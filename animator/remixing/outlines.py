"""Matching points on the outlines of the small parts and the face, from their layers and landmarks."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.options import Part
from animator.face.topology import BROWS, LOWER_LIDS, LOWER_LIP, OVAL, UPPER_LIDS, UPPER_LIP
from animator.ops.curves import interp
from animator.remixing import planes

CURVES: dict[Part, Tensor] = {  # each part's (curves, points) landmarks, in the order in which parts are reshaped
    "face": torch.tensor([OVAL[7:-6]]),
    "eyebrows": torch.tensor(BROWS).view(4, -1),
    "eyes": torch.tensor([lids[side][0] for side in (0, 1) for lids in (UPPER_LIDS, LOWER_LIDS)]),
    "nose": torch.tensor(
        [
            [245, 174, 198, 49, 64, 98, 2, 327, 294, 279, 420, 399, 465],  # its outline
            [193, 122, 196, 3, 51, 45, 1, 275, 281, 248, 419, 351, 417],  # its ridge and tip, which no map shows
        ]
    ),
    "mouth": torch.tensor([UPPER_LIP[3], UPPER_LIP[0], LOWER_LIP[0], LOWER_LIP[3]]),
}
# The layers' share in an outline. They lose thin corners, and landmarks hardly follow brows.
_MAP_SHARE: dict[Part, float] = {"face": 0.4, "eyebrows": 0.7, "eyes": 0.4, "nose": 0.6, "mouth": 0.5}
_JAW_TOLERANCE = 0.05  # of half the window; a parsed jaw that is further from its landmarks is hidden by hair
_LEAST_AREA = 1e-3  # of the window; a smaller part counts as unseen


def extract_outline(part: Part, layers: Tensor, landmarks: Tensor, *, exact: bool = False) -> Tensor:
    """Return a part's `CURVES` as (curves, points, 2) in its window, from -1 to 1. An unseen curve is NaN.

    They lie between the (478, 2) landmarks in that window and the layers' edges, or on the edges if `exact`.
    """
    side = layers.shape[-1]
    marks, is_left = (landmarks[CURVES[part]] + 1) * side / 2, torch.arange(side) < side / 2
    if part in ("face", "nose"):
        edges = torch.cat([_along_rays(layers[0], marks[0])[None], marks[1:]])
    elif part == "mouth":
        edges = _along_columns(layers[[0, 2, 1]], marks[0])
    else:
        halves = zip((is_left, ~is_left), marks[::2], strict=True)
        edges = torch.cat([_along_columns(layers[:1] * half, curve) for half, curve in halves])
    offsets = (edges - marks) * (2 / side)
    if part == "face" and not exact:
        offsets = offsets.clamp(-_JAW_TOLERANCE, _JAW_TOLERANCE)
    return landmarks[CURVES[part]] + offsets * (1 if exact else _MAP_SHARE[part])


def mirror_outline(part: Part, points: Tensor) -> Tensor:
    """Return an outline, or a change to one, flipped left to right with its points still in order."""
    flipped = (points * torch.tensor([-1, 1])).flip(1)
    return flipped.roll(2, 0) if part in ("eyes", "eyebrows") else flipped


def _along_columns(bands: Tensor, curve: Tensor) -> Tensor:
    """Return the (bands + 1, points, 2) edges of layers that lie one above another, spaced as a curve's points are."""
    whole, centres = bands.sum(0), torch.arange(bands.shape[1]) + 0.5
    if whole.mean() < _LEAST_AREA:
        return torch.full((len(bands) + 1, *curve.shape), torch.nan)
    present = (whole.sum(0) / (0.25 * whole.sum(0).max())).clamp(max=1)
    shares = (curve[:, 0] - curve[:, 0].min()) / (curve[:, 0].max() - curve[:, 0].min())
    x = (present * centres).sum() / present.sum() + (shares.clamp(0.02, 0.98) - 0.5) * present.sum()
    heights = torch.stack([interp(x, centres, band.sum(0)) for band in bands])
    middle = (interp(x, centres, centres @ whole) + 1e-2 * curve[:, 1]) / (heights.sum(0) + 1e-2)
    y = torch.cat([(middle - heights.sum(0) / 2)[None], heights]).cumsum(0)
    return torch.stack([x.expand_as(y), y], 2)


def _along_rays(layer: Tensor, curve: Tensor) -> Tensor:
    """Return the (points, 2) edge of a layer, on the rays from a curve's middle through its points."""
    rays, steps = functional.normalize(curve - curve.mean(0), dim=1), torch.arange(len(layer) * 2 // 3) + 0.5
    lengths = planes.sample_at(layer, curve.mean(0) + rays[:, None] * steps[:, None]).sum(1, keepdim=True)
    return curve.mean(0) + rays * lengths
