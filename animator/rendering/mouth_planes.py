"""The planes that the mouth's C-VAE takes and gives. Training and rendering share them."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.mouth_patch import HEIGHT, LIP_REACH, MIDDLE, WIDTH, interior
from animator.face.openings import Opening
from animator.ops.curves import smoothstep
from animator.ops.tensors import channels_last


def appearance(patches: Tensor) -> Tensor:
    """What the C-VAE's appearance encoder sees."""
    return functional.avg_pool2d(patches, 2) * 2 - 1


def cover(lips: Tensor) -> Tensor:
    """What is always painted. Landmarks miss the lip's edge by a pixel or so, and a closed source's seam lies on it."""
    return smoothstep(Opening.of(lips[:, 0], WIDTH).inside(HEIGHT), -3.5, -1.5)


def row_tones(guides: Tensor, lips: Tensor) -> Tensor:
    """(count, 1, HEIGHT, 1): the lightness of each row of a guide, in the middle of the mouth."""
    inside = interior(lips)[..., MIDDLE] + 1e-4
    return ((guides[:, :1, :, MIDDLE].exp() * inside).sum(3, keepdim=True) / inside.sum(3, keepdim=True)).log()


def structure(
    warped: Tensor, lips: Tensor, source: Tensor, visible: Tensor, guides: Tensor, tones: Tensor, belief: Tensor
) -> Tensor:
    """The structure encoder's input: the warped lips, their lines, the source's own teeth, and the guide.

    Landmarks do not say which rows are teeth and which are cavity, and a network left to guess paints a blur. So
    `tones` always tell it, and `guides`, which are mouth maps spread between the lips, tell the rest by `belief`.
    """
    opening, mask = Opening.of(lips[:, 0], WIDTH), cover(lips)
    inside = opening.inside(HEIGHT)
    boundary = [
        mask,
        (inside / 2).tanh(),
        *((depth / 12).tanh() * mask for depth in opening.depths(HEIGHT)),
        Opening.of(lips[:, 1], WIDTH).inside(HEIGHT).div(2).tanh(),
    ]
    own = torch.cat([(source * 2 - 1) * visible, visible], 1).expand(len(warped), -1, -1, -1)
    layout = tones.clamp(-2.5, 1.5) * 2 * interior(lips)[..., MIDDLE].amax(3, keepdim=True) * mask
    reach = smoothstep(inside, -LIP_REACH, 1 - LIP_REACH) * belief
    guided = [(guides[:, :1] / 2).exp().sub(1) * 3 * reach, guides[:, 1:] * 3 * reach, reach]
    return channels_last(torch.cat([(warped * 2 - 1) * (1 - mask), *boundary, own, layout, *guided], 1))


def unpacked(output: Tensor, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The network's colours from 0 to 1, their opacity, and gains that sharpen them at twice the size.

    `planes` were its input. It may paint over the lips too, where the guide shows a wider gap than the landmarks.
    """
    colours, wider, fine = output.split([3, 1, 4], 1)
    mask, reach = planes[:, 3:4], planes[:, -1:]
    return (
        (colours + 1) / 2,
        mask + (1 - mask) * reach * (8 * wider - 4).sigmoid(),
        1 + functional.pixel_shuffle(fine, 2),
    )
