"""Lays a donor's own brows, eyes, nose, mouth or skin on the receptor, in the receptor's light."""

import torch
from torch import Tensor

from animator.core.options import Part
from animator.ops.affine import transform
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.sampling import crop
from animator.ops.splines import ThinPlateSpline
from animator.remixing import planes
from animator.remixing.aligned_donor import is_turned_opposite
from animator.remixing.classes import LABELS_OF, Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.features import STIFFNESS, PartOutline, PartWarp
from animator.remixing.outlines import mirror_outline

_RIMS: dict[Part, float] = {"eyebrows": 0.07, "eyes": 0.06, "nose": 0.1, "mouth": 0.04}  # taken with it, in eye spans


def transfer_texture(picture: Tensor, shape: PartWarp, donor: PartOutline, amount: float) -> Tensor:
    """Return the picture with `amount`, from 0 to 1, of the donor's part blended in under the receptor's light."""
    part, head = shape.part, shape.head
    if part in ("nose", "face"):  # these look too different from another side
        turns = [each.frontal.angles[0].abs() for each in (head, donor.head)]
        amount *= float(smoothstep((turns[0] - turns[1]).abs(), 0.6, 0.25))
    places = _matching_places(shape, donor)
    at, their_at = head.on_canvas(transform(head.frontal.frame, shape.spans)), donor.head.on_canvas(places)
    allowed = [Label.SKIN, *LABELS_OF[part]] + [Label.NOSE] * (part != "face")
    usable = planes.sample_at(head.probability(allowed), at) * planes.sample_at(
        donor.head.probability(allowed), their_at
    )
    usable = usable * planes.sample_at(planes.dilate(head.area(LABELS_OF[part]), 0.1, planes.REACH), at)
    inside = shape.inside(shape.new) > 0.5
    if part == "face":
        depth = planes.distance_to(usable < 0.7, shape.zoom)
        cover, rim, own_colour = smoothstep(depth, 0.01, 0.1), depth < 0.11, 0.45 * smoothstep(depth, 0, 0.3)
    else:
        outside = planes.distance_to(inside, shape.zoom)
        cover = smoothstep(outside, _RIMS[part], 0) * smoothstep(usable, 0.3, 0.8)
        rim, own_colour = (outside > _RIMS[part] / 2) & (outside < 0.15), 0 * cover
    # The two skins are made equal along the rim, so that no seam shows.
    ours = crop(picture[None], shape.view[None], *cover.shape)[0]
    ratio = ((ours + 0.03) / (planes.sample_at(donor.head.colours, their_at) + 0.03)).log()
    light = (planes.blur(push_pull_inpaint(ratio, (rim & (usable > 0.7)).float()), 0.04) * (1 - own_colour)).exp()
    if part == "eyes":  # whites and irises are not darker on darker skin
        light = light.lerp(light.mean(0) ** 0.5, planes.blur(inside, 0.02))
    cover = cover * amount
    layer = WarpedLayer(donor.head.picture, places, light * cover)
    return Composite(0 * ours, [layer]).over(picture, cover, shape.view)


def _matching_places(shape: PartWarp, donor: PartOutline) -> Tensor:
    """Return the (h, w, 2) position in the donor's picture that matches each pixel of the warp's view."""
    ours, theirs, is_mirrored = shape.head.frontal, donor.head.frontal, is_turned_opposite(shape.head, donor.head)
    if shape.part == "face":
        return ours.onto(theirs, transform(ours.frame, shape.spans), mirrored=is_mirrored)
    outline = donor.curves
    outline = mirror_outline(shape.part, outline) * torch.tensor([-1, 1]) if is_mirrored else outline
    seen = (shape.new + outline).isfinite().all(2)
    known, wanted = shape.new[seen], outline[seen]
    if len(known) < 3:  # each shows only the eye or brow that the other hides
        return transform(theirs.frame, shape.spans)
    return transform(theirs.frame, shape.spans + ThinPlateSpline(known, wanted - known, 10 * STIFFNESS)(shape.spans))
