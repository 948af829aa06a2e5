"""Which surface lies under hair: background, clothes, neck or the face's skin."""

import torch
from torch import Tensor

from animator.ops.affine import transform
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes, shapes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import PARTS, Label
from animator.remixing.genes import Genes
from animator.remixing.head import ParsedHead
from animator.remixing.parser_input import PIXELS_PER_SPAN

FACE = [Label.SKIN, Label.NOSE, Label.EYEBROWS, Label.EYES, Label.UPPER_LIP, Label.LOWER_LIP, Label.TEETH, Label.EARS]
SURFACES = [[Label.BACKGROUND], [Label.CLOTHES], [Label.NECK], FACE]
BACKGROUND, CLOTHES, NECK, SKIN = range(len(SURFACES))
LEAST_AREA = 0.02 * PIXELS_PER_SPAN**2  # pixels; a surface that shows less cannot be carried on
_AROUND_HAIR = PARTS.index("hair"), PARTS.index("face"), PARTS.index("body")
_SHARPNESS = 14  # the softmax gain that turns blurred weights into edges


def surfaces_under(head: ParsedHead, decoded: Genes, hidden: Tensor, donor: AlignedDonor | None = None) -> Tensor:
    """Return the (4, h, w) weights of SURFACES, guessed where `hidden` from the genes and the nearest surface."""
    seen = torch.stack([head.probability(labels) for labels in SURFACES])
    visible = (1 - hidden) * head.on_photo * smoothstep(seen.sum(0), 0.5, 0.9)
    hair, face, body = (head.from_frontal(decoded.layers[index], head.windows[index]) for index in _AROUND_HAIR)
    in_frame = smoothstep(head.gene_coordinates.abs().amax(2), 1.05, 0.9)
    nearest = push_pull_inpaint(seen[:SKIN], visible * seen[:SKIN].sum(0))
    neck, clothes = body[:2] * smoothstep(head.spans[1], 0.4, 0.6)
    predicted = torch.stack([1 - neck - clothes, clothes, neck])
    if donor is not None:  # real shoulders, which also suit the hair that comes with them
        theirs = torch.stack([donor.probability(labels) for labels in SURFACES[:SKIN]])
        predicted = predicted * (1 - 0.8 * theirs.sum(0)) + 0.8 * theirs
    # Whatever the genes or the donor say, no shoulder reaches the jaw.
    x, y = transform(shapes.FRAME, head.gene_coordinates).unbind(2)
    shoulders = smoothstep(y - 1.3 - 0.25 * x.abs(), -0.05, 0.05)
    figure = shoulders.maximum(smoothstep(x.abs(), 0.62, 0.54))
    predicted = predicted.lerp(torch.eye(SKIN)[BACKGROUND, :, None, None], 1 - figure)
    # Someone who is seen to wear clothes has no bare shoulders under their hair.
    aside = smoothstep(x.abs(), 0.5, 0.62) * shoulders
    if (seen[CLOTHES] * visible).sum() > (seen[NECK] * visible * aside).sum() + LEAST_AREA:
        neck_to_clothes = torch.tensor([0, 1, -1])[:, None, None]
        nearest, predicted = (each + each[NECK] * aside * neck_to_clothes for each in (nearest, predicted))
    far = smoothstep(planes.distance_to(visible * seen[:SKIN].sum(0) > 0.5), 0, 0.15)
    nearest = nearest.lerp(torch.eye(SKIN)[BACKGROUND, :, None, None], (1 - figure) * far)
    around = sharpen_shares(planes.blur(nearest.lerp(predicted, 0.8 * in_frame * far), 0.025))
    # The landmarks know the jaw best. Above the brows, skin goes up to meet the hair.
    oval, above = head.oval_distance, smoothstep(head.spans[1], 0.1, -0.2)
    crown = planes.blur(hair[0] * smoothstep(oval, -0.25, -0.05) + hair[1], 0.03)
    scalp = smoothstep(crown + face[0], 0.3, 0.6) * above
    skin = smoothstep(oval, -0.02, 0.005).maximum(scalp * in_frame)
    return torch.cat([around * (1 - skin), skin[None]]).lerp(seen / seen.sum(0).clamp(min=1e-6), visible)


def sharpen_shares(shares: Tensor) -> Tensor:
    """Return (classes, h, w) weights pushed towards one class a pixel, with soft edges."""
    return (shares * _SHARPNESS).softmax(0)
