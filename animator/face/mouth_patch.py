"""The patch in which a mouth lies level and at one size, and its lips there."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.openings import Opening
from animator.face.topology import EYE_CORNERS, LOWER_LIP, UPPER_LIP, outline
from animator.ops.affine import invert, perpendicular, transform
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample

HEIGHT, WIDTH = 64, 96
PIXELS_PER_SPAN = WIDTH / 0.92
UPPER_LIP_ROW = 18  # the patch hangs from the upper lip, so upper teeth hold still in it as the jaw moves
MIDDLE = slice(WIDTH // 2 - 9, WIDTH // 2 + 9)
LIP_REACH = 7  # how much of each lip a driver shows to the network, and may open
TRUSTED_SPANS = 20, 36  # pixels in an eye span, over which a mouth becomes large enough to read
BLACK = 0.03  # added before a logarithm, so that dark pixels stay finite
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


def surrounding_light(patches: Tensor, lips: Tensor) -> Tensor:
    """Return the (count, channels, 1, 1) logarithm of the mean colour of the lips and the skin around them."""
    beside, lower_lip = lips[:, 1, 1:].lerp(lips[:, 0, 1:], -0.4), lips[:, :, 12:19].mean(1)
    above = torch.stack([lips[:, 1, :11, 0], lips[:, 1, :11, 1] - LIP_REACH], 2)
    return (sample(patches, torch.cat([beside, lower_lip, above], 1)[:, None]).mean(3, keepdim=True) + BLACK).log()
