"""Completes the label map: which surface lies under hair."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.completion import STRIDE
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.tensors import channels_last
from animator.remixing import planes
from animator.remixing.classes import PARTS, Label
from animator.remixing.genes import Genes
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parser_input import drawn_landmarks

FEATURES = [Label.NOSE, Label.EYES, Label.UPPER_LIP, Label.LOWER_LIP, Label.TEETH, Label.GLASSES]
FACE = [Label.SKIN, Label.EARS, Label.EYEBROWS, *FEATURES[:-1]]
SURFACES = [[Label.BACKGROUND], [Label.CLOTHES], [Label.NECK], [Label.SKIN, *FEATURES], [Label.EARS], [Label.EYEBROWS]]
BACKGROUND, CLOTHES, NECK, SKIN, EARS, EYEBROWS = range(len(SURFACES))
_HINTING = PARTS.index("hair"), PARTS.index("face"), PARTS.index("body"), PARTS.index("eyebrows")
_EXTENT = 2.0  # eye spans; few training pictures reach further
_SHARPNESS = 14  # the softmax gain that turns blurred weights into edges


def seen_surfaces(probabilities: Tensor) -> Tensor:
    """Return the (6, h, w) probabilities of SURFACES, from those of the parser's classes."""
    return torch.stack([probabilities[labels].sum(0) for labels in SURFACES])


def nearest_surfaces(seen: Tensor, hidden: Tensor) -> Tensor:
    """Return (6, h, w) weights that give each `hidden` pixel to the surfaces that are seen nearby."""
    total = seen.sum(0)
    shares, visible = seen / total.clamp(min=1e-6), (1 - hidden) * smoothstep(total, 0.5, 0.9)
    return push_pull_inpaint(shares, visible).lerp(shares, visible)


def surface_hints(head: ParsedHead, decoded: Genes) -> Tensor:
    """Return what the genes' decoders and the landmarks say of hidden surfaces, as (HINTS, h, w) planes from 0 to 1."""
    hair, face, body, brows = (head.from_frontal(decoded.layers[index, :2], head.windows[index]) for index in _HINTING)
    drawn = drawn_landmarks(head.points, head.view, *head.on_photo.shape)[0] / 255
    x, y = head.spans / _EXTENT
    return torch.stack([face[0] + hair[1], face[1], *body, brows[0], drawn, x.abs(), (y + 1) / 2]).clamp(0, 1)


def completion_planes(seen: Tensor, hidden: Tensor, hair: Tensor, hints: Tensor) -> Tensor:
    """Return the completion network's input. `hair` is the (h, w) opacity of the hair that will be laid on."""
    small = functional.avg_pool2d(torch.cat([seen, hidden[None], hair[None], hints]), STRIDE)
    return torch.cat([nearest_surfaces(small[: len(seen)], small[len(seen)]), small[len(seen) :]])


def complete_surfaces(
    head: ParsedHead, decoded: Genes, hidden: Tensor, hair: Tensor, networks: RemixNetworks
) -> Tensor:
    """Return the (6, h, w) weights of SURFACES: as parsed, or as the network says where they are `hidden`."""
    seen, hidden = seen_surfaces(head.probabilities), hidden.maximum(~head.on_photo)
    shown = completion_planes(seen, hidden, hair * head.on_photo, surface_hints(head, decoded))
    odds = networks.completion(channels_last(shown[None].to(networks.device))).cpu().softmax(1)
    shares = sharpen_shares(functional.interpolate(odds, hidden.shape, mode="bilinear")[0].contiguous())
    if (shares[EYEBROWS] * hidden).max() > 0.5:  # a hidden eyebrow is like the other, where that shows
        other = head.on_canvas(head.frontal.onto(head.frontal, head.places, mirrored=True))
        brow, is_seen = planes.sample_at(torch.stack([seen[EYEBROWS], 1 - hidden]), other)
        change = (brow * (shares[SKIN] + shares[EYEBROWS]) - shares[EYEBROWS]) * hidden * is_seen
        shares[EYEBROWS], shares[SKIN] = shares[EYEBROWS] + change, shares[SKIN] - change
    return shares


def sharpen_shares(shares: Tensor) -> Tensor:
    """Return (classes, h, w) weights pushed towards one class a pixel, with soft edges."""
    return (shares * _SHARPNESS).softmax(0)
