"""Fills in what hair or a shoulder uncovers: skin, clothes or background."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from animator.curves import smoothstep
from animator.options import Part
from animator.remixing import planes, shapes
from animator.remixing.classes import PARTS, Label
from animator.remixing.collage import Collage, Layer
from animator.remixing.cuttings import Cutting
from animator.remixing.head import Decoded, Head
from animator.remixing.hints import PIXELS_PER_SPAN
from animator.rendering.layers import spread
from animator.sampling import transform

FACE = [Label.SKIN, Label.NOSE, Label.EYEBROWS, Label.EYES, Label.UPPER_LIP, Label.LOWER_LIP, Label.TEETH, Label.EARS]
SURFACES = [[Label.BACKGROUND], [Label.CLOTHES], [Label.NECK], FACE]
BACKGROUND, CLOTHES, NECK, SKIN = range(len(SURFACES))
_LEAST_AREA = 0.02 * PIXELS_PER_SPAN**2  # pixels; a surface that shows less cannot be carried on
_AROUND_HAIR: list[Part] = ["hair", "face", "body"]
_UNLIKE_TURN = 0.3  # radians
_USUAL_PATTERN = 0.16  # the spread of the logarithm of skin's brightness
_SHADE = 0.8  # of a neck, beside the face
_GRAIN, _PORES = 0.07, 0.02  # eye spans; finer detail is mirrored into a hole, and coarser colour is spread


@dataclass(frozen=True)
class Lender:
    """A donor, seen from the receptor's canvas."""

    head: Head
    places: Tensor  # (h, w, 2) in its picture
    at: Tensor  # the same on its canvas
    known: Tensor  # where those are on its photo

    def share(self, labels: list[Label]) -> Tensor:
        return planes.read(self.head.share(labels), self.at) * self.known

    def bring(self, cutting: Cutting) -> Cutting:
        moved = cutting.moved(self.at)
        return replace(moved, places=self.places, opacity=moved.opacity * self.known)


def faces_away(head: Head, donor: Head) -> bool:
    ours, theirs = (float(each.frontal.angles[0]) for each in (head, donor))
    return abs(ours - theirs) - abs(ours + theirs) > _UNLIKE_TURN


def lender(head: Head, donor: Head, like: Head) -> Lender:
    """A donor turned the other way from `like` is mirrored. One turned much further lends its near side twice."""
    ours, theirs = (float(each.frontal.angles[0]) for each in (like, donor))
    is_mirrored = faces_away(like, donor)
    is_folded = abs(theirs) - abs(ours) > _UNLIKE_TURN
    places = head.frontal.onto(donor.frontal, head.places, mirrored=is_mirrored)
    if is_folded:
        other = head.frontal.onto(donor.frontal, head.places, mirrored=not is_mirrored)
        far_side = head.framed[..., :1] * (theirs if is_mirrored else -theirs) > 0
        places = torch.where(far_side, other, places)
    at = donor.on_canvas(places)
    on_canvas = ((at > 1) & (at < torch.tensor(donor.on_photo.shape[::-1]) - 1)).all(2)
    return Lender(donor, places, at, donor.holds(places) & on_canvas)


def surfaces_of(odds: Tensor) -> Tensor:
    return torch.stack([odds[labels].sum(0) for labels in SURFACES])


def underneath(head: Head, decoded: Decoded, hidden: Tensor, donor: Lender | None = None) -> Tensor:
    """(surfaces, h, w) shares, as if nothing lay over them. The genes tell; past their frame, the nearest surface."""
    seen = surfaces_of(head.odds)
    visible = (1 - hidden) * head.on_photo * smoothstep(seen.sum(0), 0.5, 0.9)
    hair, face, body = (
        head.posed(decoded.layers[PARTS.index(part)], head.windows[PARTS.index(part)]) for part in _AROUND_HAIR
    )
    in_frame = smoothstep(head.framed.abs().amax(2), 1.05, 0.9)
    nearest = spread(seen[:SKIN], visible * seen[:SKIN].sum(0))
    neck, clothes = body[:2] * smoothstep(head.spans[1], 0.4, 0.6)
    told = torch.stack([1 - neck - clothes, clothes, neck])
    if donor is not None:  # real shoulders, which also suit the hair that comes with them
        theirs = torch.stack([donor.share(labels) for labels in SURFACES[:SKIN]])
        told = told * (1 - 0.8 * theirs.sum(0)) + 0.8 * theirs
    # Whatever the genes or the donor say, no shoulder reaches the jaw.
    x, y = transform(shapes.FRAME, head.framed).unbind(2)
    shoulders = smoothstep(y - 1.3 - 0.25 * x.abs(), -0.05, 0.05)
    figure = shoulders.maximum(smoothstep(x.abs(), 0.62, 0.54))
    told = told.lerp(torch.eye(SKIN)[BACKGROUND, :, None, None], 1 - figure)
    # Someone who is seen to wear clothes has no bare shoulders under their hair.
    aside = smoothstep(x.abs(), 0.5, 0.62) * shoulders
    if (seen[CLOTHES] * visible).sum() > (seen[NECK] * visible * aside).sum() + _LEAST_AREA:
        nearest, told = (
            each + each[NECK] * aside * torch.tensor([0, 1, -1])[:, None, None] for each in (nearest, told)
        )
    far = smoothstep(planes.distance_to(visible * seen[:SKIN].sum(0) > 0.5), 0, 0.15)
    nearest = nearest.lerp(torch.eye(SKIN)[BACKGROUND, :, None, None], (1 - figure) * far)
    around = sharpened(planes.blurred(nearest.lerp(told, 0.8 * in_frame * far), 0.025))
    # The landmarks know the jaw best. Above the brows, skin goes up to meet the hair.
    oval, above = head.oval_depth, smoothstep(head.spans[1], 0.1, -0.2)
    scalp = (
        smoothstep(planes.blurred(hair[0] * smoothstep(oval, -0.25, -0.05) + hair[1], 0.03) + face[0], 0.3, 0.6) * above
    )
    skin = smoothstep(oval, -0.02, 0.005).maximum(scalp * in_frame)
    return torch.cat([around * (1 - skin), skin[None]]).lerp(seen / seen.sum(0).clamp(min=1e-6), visible)


def sharpened(shares: Tensor) -> Tensor:
    return (shares * 14).softmax(0)


def _seen(head: Head, labels: list[Label], removed: Tensor) -> Tensor:
    return smoothstep(head.share(labels), 0.75, 0.95) * smoothstep(removed, 0.5, 0.1) * head.on_photo


def backdrop(head: Head, shares: Tensor, removed: Tensor, wanted: Tensor, donor: Lender | None) -> Collage:
    """The surfaces, mixed by their `shares`, from pixels that are not `removed`. It is right where it is `wanted`."""
    shares, total = shares.clone(), Collage(torch.zeros_like(head.colours))
    if _seen(head, SURFACES[CLOTHES], removed).sum() < _LEAST_AREA:
        bare = shares[CLOTHES] * smoothstep(head.spans[1] - 0.4 * head.spans[0].abs(), 0.95, 1.05)
        shares[NECK] += bare
        shares[BACKGROUND] += shares[CLOTHES] - bare
        shares[CLOTHES] = 0
    for surface, share in enumerate(shares):
        if (share * wanted).max() < 0.02:
            continue
        if surface in (NECK, SKIN):
            total += skin(head, surface, removed, donor) * share
        else:
            known = _seen(head, SURFACES[surface], removed)
            is_enough = known.sum() > _LEAST_AREA
            total += _carried_on(head, known if is_enough else _seen(head, SURFACES[surface], 0 * removed)) * share
    return total


def skin(head: Head, surface: int, removed: Tensor, donor: Lender | None) -> Collage:
    labels = SURFACES[surface]
    if surface == SKIN:  # a donor lends eyebrows only to someone whose own are hidden
        labels = [Label.SKIN, Label.EARS] + [Label.EYEBROWS] * int(head.share([Label.EYEBROWS]).sum() < _LEAST_AREA)
    known = _seen(head, labels[:1], removed)
    if known.sum() > _LEAST_AREA:
        return _skin(head, known, labels, donor)
    return _skin(head, _seen(head, [Label.SKIN], 0 * removed), labels, donor) * _SHADE


def _carried_on(head: Head, known: Tensor, grain: float = _GRAIN) -> Collage:
    smooth = spread(head.colours, known)
    coarse = planes.blurred(smooth, grain)
    inner = planes.distance_to(known < 0.5) > 0.02
    at = planes.mirrored_into(inner)
    detail = planes.read(planes.blurred(inner, 0.015) ** 3, at) * smoothstep(planes.distance_to(inner), 0.9, 0.1)
    places = planes.read(head.places.permute(2, 0, 1), at).permute(1, 2, 0)
    base = smooth.lerp(coarse, detail)
    return Collage(base - detail * planes.read(coarse, at), [Layer(None, places, detail)])


def _skin(head: Head, known: Tensor, labels: list[Label], donor: Lender | None) -> Collage:
    """The donor's skin has the right pores, and the right shadows under its own hair. Its light must not come along."""
    if donor is None:
        return _carried_on(head, known, _PORES)
    theirs, own = planes.read(donor.head.colours, donor.at), smoothstep(donor.share(labels), 0.5, 0.95)
    plain = smoothstep(donor.share(labels[:1]), 0.8, 0.95)
    their_light = planes.blurred(spread(theirs, plain), 0.1) + 0.03
    pattern = ((theirs + 0.03) / their_light).log() * own
    # Harsh light makes more of a pattern than skin has.
    harshness = (pattern.square().mean(0) * plain).sum().div(plain.sum() + 1).sqrt()
    own = own * (_USUAL_PATTERN / (harshness + 1e-3)).clamp(max=1)
    ours = spread((head.colours + 0.03) / (1 + own * (pattern.exp() - 1)).clamp(0.5, 1.5), known)
    ours = ours.lerp(planes.blurred(ours, 0.08), smoothstep(planes.distance_to(known > 0.5), 0, 0.1))
    gain = own * (ours / their_light).clamp(max=3)
    return Collage(ours - 0.03 + gain * (0.03 - their_light), [Layer(donor.head.picture, donor.places, gain)])
