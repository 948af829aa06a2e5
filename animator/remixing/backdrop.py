"""Fills in what hair uncovers: skin, clothes or background."""

import torch
from torch import Tensor

from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.head import ParsedHead
from animator.remixing.surfaces import BACKGROUND, CLOTHES, LEAST_AREA, NECK, SKIN, SURFACES

_USUAL_PATTERN = 0.16  # the spread of the logarithm of skin's brightness
_SHADE = 0.8  # a neck's brightness, relative to the face's
_BLACK = 0.03  # added to colours, so that their ratios stay finite in the dark
_GRAIN, _PORES = 0.07, 0.02  # eye spans; finer detail is mirrored into a hole, and coarser colour is spread


def _visible(head: ParsedHead, labels: list[Label], removed: Tensor) -> Tensor:
    return smoothstep(head.probability(labels), 0.75, 0.95) * smoothstep(removed, 0.5, 0.1) * head.on_photo


def fill_uncovered(
    head: ParsedHead, shares: Tensor, removed: Tensor, wanted: Tensor, donor: AlignedDonor | None
) -> Composite:
    """Inpaint the `wanted` area from pixels that are not `removed`, mixing surfaces by their (4, h, w) `shares`."""
    shares, total = shares.clone(), Composite(torch.zeros_like(head.colours))
    if _visible(head, SURFACES[CLOTHES], removed).sum() < LEAST_AREA:
        bare = shares[CLOTHES] * smoothstep(head.spans[1] - 0.4 * head.spans[0].abs(), 0.95, 1.05)
        shares[NECK] += bare
        shares[BACKGROUND] += shares[CLOTHES] - bare
        shares[CLOTHES] = 0
    for surface, share in enumerate(shares):
        if (share * wanted).max() < 0.02:
            continue
        if surface in (NECK, SKIN):  # a donor's neck would bring its necklace and its collar's shadow
            total += fill_skin(head, surface, removed, donor if surface == SKIN else None) * share
        else:
            known = _visible(head, SURFACES[surface], removed)
            if known.sum() <= LEAST_AREA:
                known = _visible(head, SURFACES[surface], 0 * removed)
            total += _inpaint_textured(head, known) * share
    return total


def fill_skin(head: ParsedHead, surface: int, removed: Tensor, donor: AlignedDonor | None) -> Composite:
    """Inpaint the face's or the neck's skin over the whole canvas, from pixels that are not `removed`."""
    known = _visible(head, SURFACES[surface][:1], removed)
    shade = 1 if known.sum() > LEAST_AREA else _SHADE
    if shade < 1:
        known = _visible(head, [Label.SKIN], 0 * removed)
    if donor:
        return _borrow_skin(head, known, surface, donor) * shade
    if surface == NECK:  # a mirror would repeat a necklace
        return Composite(planes.blur(push_pull_inpaint(head.colours, known), _PORES)) * shade
    return _inpaint_textured(head, known, _PORES) * shade


def _inpaint_textured(head: ParsedHead, known: Tensor, grain: float = _GRAIN) -> Composite:
    smooth = push_pull_inpaint(head.colours, known)
    coarse = planes.blur(smooth, grain)
    inner = planes.distance_to(known < 0.5) > 0.02
    at = planes.mirror_coordinates(inner)
    detail = planes.sample_at(planes.blur(inner, 0.015) ** 3, at) * smoothstep(planes.distance_to(inner), 0.9, 0.1)
    places = planes.sample_at(head.places.permute(2, 0, 1), at).permute(1, 2, 0)
    base = smooth.lerp(coarse, detail)
    return Composite(base - detail * planes.sample_at(coarse, at), [WarpedLayer(None, places, detail)])


def _borrow_skin(head: ParsedHead, known: Tensor, surface: int, donor: AlignedDonor) -> Composite:
    """Inpaint skin with the donor's pores, ears and hair shadows, in the receptor's light."""
    theirs, skin = planes.sample_at(donor.head.colours, donor.at), donor.probability(SURFACES[surface][:1])
    lent = skin
    if surface == SKIN:  # with any part of an eyebrow that hair hid
        hidden = planes.dilate(head.hair > 0.5, 0.03, 0.08) * (1 - planes.dilate(head.area([Label.EYEBROWS]), 0, 0.04))
        lent = skin + donor.probability([Label.EARS]) + donor.probability([Label.EYEBROWS]) * hidden
    own, plain = smoothstep(lent, 0.5, 0.95), smoothstep(skin, 0.8, 0.95)
    their_light = planes.blur(push_pull_inpaint(theirs, plain), 0.1) + _BLACK
    pattern = ((theirs + _BLACK) / their_light).log() * own
    # Harsh light makes more of a pattern than skin has.
    contrast = (pattern.square().mean(0) * plain).sum().div(plain.sum() + 1).sqrt()
    own = own * (_USUAL_PATTERN / (contrast + 1e-3)).clamp(max=1)
    ours = push_pull_inpaint((head.colours + _BLACK) / (1 + own * (pattern.exp() - 1)).clamp(0.5, 1.5), known)
    ours = ours.lerp(planes.blur(ours, 0.08), smoothstep(planes.distance_to(known > 0.5), 0, 0.1))
    gain = own * (ours / their_light).clamp(max=3)
    layer = WarpedLayer(donor.head.picture, donor.places, gain)
    return Composite(ours - _BLACK + gain * (_BLACK - their_light), [layer])
