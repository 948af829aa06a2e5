"""Gives the neck and the shoulders a new outline and neckline, by a smooth warp that leaves the head alone."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep, soft_clamp
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import LABELS_OF, Label
from animator.remixing.composite import Composite
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.matted_layer import extract_layer
from animator.remixing.networks import RemixNetworks
from animator.remixing.parser_input import EXTENT, PIXELS_PER_SPAN
from animator.remixing.surfaces import CLOTHES, FACE, NECK, complete_surfaces, sharpen_shares
from animator.remixing.uncovering import clear_surfaces, spread_surface

_HEAD = [*FACE, Label.HAIR, Label.HAT, Label.GLASSES, Label.EARRINGS]
_DOWNSCALE = 4  # canvas pixels to a cell of the warp's grid
_ITERATIONS = 90
_FREE_MOVE = 0.3 * PIXELS_PER_SPAN  # pixels; longer moves are softly clamped
_STEP, _BAND = 0.05, 0.8  # eye spans: the most that a round moves, and how far from an outline it is felt
_WEIGHTS = torch.tensor([1, 0.25])[:, None, None]  # of the body's outline, and the clothes'


def surfaces(head: ParsedHead, networks: RemixNetworks) -> Tensor:
    """Return the (6, h, w) weights of the surfaces, as if hair, hat and earrings were gone."""
    hidden = head.probability([Label.HAIR, Label.HAT, Label.EARRINGS])
    return complete_surfaces(head, genes_of(head, networks), hidden, 0 * hidden, networks)


def signed_distances(shares: Tensor) -> Tensor:
    """Return (2, h, w) signed distances, in eye spans, to the outlines of the whole figure and of its clothes."""
    areas = shares[CLOTHES:].sum(0) > 0.5, shares[CLOTHES] > 0.5
    return torch.stack([planes.signed_distance(area) for area in areas]).clamp(-1, 1)


def _edit_mask(head: ParsedHead, area: Tensor) -> Tensor:
    x, y = head.spans
    inside = smoothstep(EXTENT[1, 1] - y, 0, 0.9) * smoothstep(EXTENT[1, 0] - x.abs(), 0, 1.1)
    near = (1 - planes.distance_to(area & head.on_photo & (y > 0.9)) / planes.REACH).clamp(min=0)
    return near * smoothstep(planes.distance_to(head.area(_HEAD)), 0, 0.08) * inside


def register_body(head: ParsedHead, old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (h, w, 2) canvas positions that warp the `old` signed distances to the `new`, and the edit mask."""
    mask = _edit_mask(head, old[0].maximum(new[0]) > 0)
    old, new, freedom = (functional.avg_pool2d(each, _DOWNSCALE) for each in (old, new, mask[None]))
    centres, cell = pixel_centres(*old.shape[1:]), _DOWNSCALE / PIXELS_PER_SPAN
    slopes = torch.stack(torch.gradient(old, dim=(2, 1))) / cell
    weights = _WEIGHTS * smoothstep(new.abs(), _BAND, 0.1) * freedom
    moves = torch.zeros_like(slopes[:, 0])
    # Thirion's demons, on distances to the outlines.
    for _ in range(_ITERATIONS):
        there = planes.sample_at(torch.cat([old[None], slopes]), centres + moves.permute(1, 2, 0))
        pull = ((new - there[0]).clamp(-_STEP, _STEP) * there[1:] * weights).sum(1) / cell
        moves = planes.blur(moves + 0.8 * pull, 1.2 / PIXELS_PER_SPAN) * freedom.sqrt()
    moves = functional.interpolate(moves[None] * _DOWNSCALE, mask.shape, mode="bicubic")[0]
    moves = soft_clamp(moves, _FREE_MOVE, 1.5 * _FREE_MOVE).permute(1, 2, 0)
    centres, shown = pixel_centres(*mask.shape), head.probability(LABELS_OF["body"])
    mask = mask.minimum(
        _edit_mask(head, shown.maximum(planes.sample_at(shown, centres + moves * mask[..., None])) > 0.5)
    )
    return centres + moves * smoothstep(mask, 0, 0.7)[..., None], mask


def transfer_clothes(
    head: ParsedHead, donor: AlignedDonor, at: Tensor, mask: Tensor
) -> tuple[Composite, Tensor, Tensor]:
    """Return the donor's clothes on the reshaped body, their coverage with the neck's, and the neck that is bared."""
    neck, clothes = planes.sample_at(head.probabilities[[Label.NECK, Label.CLOTHES]], at)
    body, free = smoothstep(neck + clothes, 0.3, 0.7), smoothstep(mask, 0, 0.3)
    theirs = _neck_or_clothes(donor)
    cover = body * free * smoothstep(planes.distance_to(donor.known), 0.5, 0.1)
    bared = cover * theirs[0] * smoothstep(neck, 0.9, 0.5)
    skin = Composite(spread_surface(head.colours, clear_surfaces(head.probabilities, 0 * mask), NECK) * bared)
    if not theirs[1].max() > 0.5:
        return skin * 0, 0 * cover, 0 * cover
    opacity = smoothstep(donor.head.probability([Label.CLOTHES]), 0.4, 0.95) * donor.head.on_photo
    layer = donor.warp_layer(extract_layer(donor.head, opacity))
    layer = layer.extended((theirs[1] * cover > 0.1) & (layer.opacity < 0.7))
    return skin + layer.composite(theirs[1]) * cover, bared + theirs[1] * cover, bared


def _neck_or_clothes(donor: AlignedDonor) -> Tensor:
    """Return (2, h, w) weights that give each pixel to the donor's neck or clothes, whichever is nearer."""
    seen = torch.stack([donor.probability([Label.NECK]), donor.probability([Label.CLOTHES])])
    return sharpen_shares(push_pull_inpaint(seen, smoothstep(seen.sum(0), 0.5, 0.9)))
