"""The patch in which the C-VAE sees a mouth, and the planes that describe it. Training and rendering share these."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.openings import Opening
from animator.face.topology import EYE_CORNERS, LOWER_LIP, UPPER_LIP, outline
from animator.ops.affine import invert, perpendicular, transform
from animator.ops.curves import smoothstep
from animator.ops.tensors import channels_last

HEIGHT, WIDTH = 64, 96
PIXELS_PER_SPAN = WIDTH / 0.92
UPPER_LIP_ROW = 18  # the patch hangs from the upper lip, so upper teeth hold still in it as the jaw moves
MIDDLE = slice(WIDTH // 2 - 9, WIDTH // 2 + 9)
_BLACK = 0.03
_LOWEST_ROW = 56  # a wider mouth is squeezed to fit
_INNER, _OUTER = outline(UPPER_LIP[0], LOWER_LIP[0]), outline(UPPER_LIP[3], LOWER_LIP[3])


def patch_matrices(points: Tensor) -> Tensor:
    """From the patch to the picture, for (count, 478, 3) landmarks."""
    eyes = points[:, EYE_CORNERS[1]] - points[:, EYE_CORNERS[0]]
    across = functional.normalize(eyes[:, :2], dim=1)
    axes = torch.stack([across, perpendicular(across)], 2)
    levelled = points[:, _INNER, :2] @ axes
    top = levelled[:, 4:7, 1].mean(1)
    middle = (levelled[..., 0].amin(1) + levelled[..., 0].amax(1)) / 2
    step = eyes.norm(dim=1) / PIXELS_PER_SPAN
    row_step = torch.maximum(step, (levelled[..., 1].amax(1) - top) / (_LOWEST_ROW - UPPER_LIP_ROW))
    origin = torch.stack([middle - step * WIDTH / 2, top - row_step * UPPER_LIP_ROW], 1)
    return torch.cat([axes * torch.stack([step, row_step], 1)[:, None], axes @ origin[..., None]], 2)


def lips_in_patch(points: Tensor, matrices: Tensor) -> Tensor:
    """(count, 2, 20, 2): the inner and the outer lip line."""
    return transform(invert(matrices), points[:, _INNER + _OUTER, :2]).unflatten(1, (2, -1))


def shape_vector(lips: Tensor) -> Tensor:
    """What the C-VAE's prior depends on."""
    return lips[:, 0].flatten(1) / WIDTH


def interior(lips: Tensor) -> Tensor:
    """(count, 1, HEIGHT, WIDTH): what shows between the lips."""
    return smoothstep(Opening.of(lips[:, 0], WIDTH).inside(HEIGHT), 0, 1.5)


def gaps(lips: Tensor) -> Tensor:
    """(count, 9), in eye spans, along the mouth."""
    return (lips[:, 0, 11:, 1].flip(1) - lips[:, 0, 1:10, 1]).clamp(min=0) / PIXELS_PER_SPAN


def reference(patches: Tensor, visible: Tensor) -> Tensor:
    """Whatever the source shows of its own teeth, for the network to copy."""
    return torch.cat([(patches * 2 - 1) * visible, visible], 1)


def appearance(patches: Tensor) -> Tensor:
    """Return the appearance encoder's input: patches from 0 to 1, halved in size and scaled to -1 to 1."""
    return functional.avg_pool2d(patches, 2) * 2 - 1


def surrounding_light(patches: Tensor, lips: Tensor) -> Tensor:
    """(count, 1, 1, 1): the logarithm of the green around the mouth."""
    outside = smoothstep(Opening.of(lips[:, 0], WIDTH).inside(HEIGHT), -3, -6)[..., 4:48, 12:-12]
    green = (patches[:, 1:2, 4:48, 12:-12] * outside).sum((2, 3), keepdim=True) / outside.sum(
        (2, 3), keepdim=True
    ).clamp(min=1)
    return (green + _BLACK).log()


def measured_tones(patches: Tensor, lips: Tensor) -> Tensor:
    """(count, 1, HEIGHT, 1): how much lighter than its surroundings each row is, in the middle of the mouth."""
    inside = interior(lips)[..., MIDDLE] + 1e-4
    green = (patches[:, 1:2, :, MIDDLE] * inside).sum(3, keepdim=True) / inside.sum(3, keepdim=True)
    return (green + _BLACK).log() - surrounding_light(patches, lips)


def structure(guides: Tensor, lips: Tensor, references: Tensor, tones: Tensor) -> tuple[Tensor, Tensor]:
    """The structure encoder's input, and the mask through which the output is laid over the warped guide.

    Landmarks do not say which rows are teeth and which are cavity, and a network left to guess paints a blur. So
    `tones` tell it: measured in training, and from a model of the teeth in use.
    """
    opening = Opening.of(lips[:, 0], WIDTH)
    inside = opening.inside(HEIGHT)
    below_top, above_bottom = opening.depths(HEIGHT)
    # Landmarks miss the lip's edge by a pixel or so, and a closed source's dark seam lies on it.
    mask = smoothstep(inside, -3.5, -1.5)
    boundary = [
        mask,
        (inside / 2).tanh(),
        (below_top / 12).tanh() * mask,
        (above_bottom / 12).tanh() * mask,
        Opening.of(lips[:, 1], WIDTH).inside(HEIGHT).div(2).tanh(),
    ]
    # Between the lips the warp is a hint, as far as the source had anything there to stretch.
    source_height, height = references[:, 3:].sum(2, keepdim=True), opening.bottom - opening.top
    trust = mask * (source_height / (height - 1.5).clamp(min=1)).clamp(max=1)
    layout = tones.clamp(-2.5, 1.5) * 2 * interior(lips)[..., MIDDLE].amax(3, keepdim=True) * mask
    guides, references = guides * 2 - 1, references.expand(len(guides), -1, -1, -1)
    planes = torch.cat([guides * (1 - mask), *boundary, references, guides * trust, trust, layout], 1)
    return channels_last(planes), mask


def trust_in(structure: Tensor) -> Tensor:
    """How much of each painted pixel rests on what the source shows."""
    return structure[:, -2:-1]
