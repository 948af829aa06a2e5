"""What comes off with hair, and the plain colours from which the transformer paints it again."""

import torch
from torch import Tensor

from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes
from animator.remixing.classes import PALETTE, Label
from animator.remixing.surfaces import EARS, EYEBROWS, FEATURES, NECK, SKIN, SURFACES

_KEPT = [*FEATURES, Label.EARS, Label.EYEBROWS, Label.HAT]
_COLOURS = PALETTE.T / 255
_SURFACE_COLOURS = _COLOURS[:, [labels[0] for labels in SURFACES]]
_PALEST_BROW = 0.65  # of the skin's brightness
_LAST_RESORT = 1e-4  # a weight that counts only where a surface is seen nowhere


def removed_with(hair: Tensor, probabilities: Tensor) -> Tensor:
    """Return the (h, w) area that must be painted again without this hair: its stray strands and shadow go too."""
    distance = planes.distance_to(hair > 0.15) * (1 + probabilities[[Label.SKIN, Label.NECK]].sum(0))
    editable = smoothstep(planes.distance_to(probabilities[_KEPT].sum(0) > 0.5), 0, 0.03)
    return (smoothstep(distance, planes.REACH - 0.03, 0.08) * editable).maximum(smoothstep(hair, 0.1, 0.5))


def clear_surfaces(probabilities: Tensor, hidden: Tensor) -> Tensor:
    """Return (6, h, w) weights of the pixels that surely show each surface, away from its edges."""
    sure = probabilities[[labels[0] for labels in SURFACES]]
    inner = torch.cat([planes.blur(sure[:EARS], 0.015), sure[EARS:]])  # ears and brows are too thin for that
    return smoothstep(inner, 0.65, 0.92) * smoothstep(hidden, 0.5, 0.1)


def spread_surface(colours: Tensor, clear: Tensor, surface: int) -> Tensor:
    """Return one surface's (3, h, w) colours, spread over the whole canvas from where it is `clear`."""
    skin, rest = clear[SKIN], 1 - clear.sum(0)  # the rest is mostly hair
    otherwise = {NECK: skin, EARS: skin, EYEBROWS: skin + rest}.get(surface, rest)
    return push_pull_inpaint(colours, clear[surface] + _LAST_RESORT * otherwise)


def spread_colours(colours: Tensor, clear: Tensor, shares: Tensor) -> Tensor:
    """Return (3, h, w) colours in which each surface, by its (6, h, w) `shares`, goes on as it is seen nearby."""
    spread = torch.stack([spread_surface(colours, clear, surface) for surface in range(len(shares))])
    # Beside a fringe, the parser takes skin for an eyebrow.
    spread[EYEBROWS] *= (_PALEST_BROW * spread[SKIN].sum(0) / (spread[EYEBROWS].sum(0) + 1e-3)).clamp(max=1)
    return (spread * shares[:, None]).sum(0)


def label_colours(probabilities: Tensor, shares: Tensor, removed: Tensor, hair: Tensor) -> Tensor:
    """Return the (3, h, w) colour map of a head with these surfaces where it is `removed`, and this `hair` on top."""
    bare = torch.tensordot(_COLOURS, probabilities, 1).lerp(torch.tensordot(_SURFACE_COLOURS, shares, 1), removed)
    return bare.lerp(_COLOURS[:, Label.HAIR, None, None], hair)


def doubt(removed: Tensor, hair: Tensor) -> Tensor:
    """Return where a draft is only a guess: in what was `removed` and stays bare, and along the new hair's edge."""
    return (removed * (1 - hair)).maximum(2 * hair * (1 - hair))
