"""The mouth map: what shows between a driver's lips, in a form that fits any other lips.

Its columns run from corner to corner. Its rows are a strip of the upper lip, the opening and a strip of the lower lip.
Its two planes are the lightness and the redness, both relative to the skin around. The last row is no picture: it
holds the gap between the lips, and how well the mouth was seen.
"""

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import MOUTH_MAP_SHAPE
from animator.face import mouth_patch
from animator.face.mouth_patch import HEIGHT, LIP_REACH, PIXELS_PER_SPAN, TRUSTED_SPANS, WIDTH
from animator.face.openings import Opening
from animator.ops.curves import smoothstep
from animator.ops.sampling import crop, sample
from animator.ops.tensors import to_device

_ROWS, _COLUMNS = MOUTH_MAP_SHAPE[1] - 1, MOUTH_MAP_SHAPE[2]
_LIP_ROWS, _MARGIN = 6, 2  # for each lip; columns beyond each corner
_OPENING_ROWS = _ROWS - 2 * _LIP_ROWS
_ZERO, _STEPS = (150.0, 128.0), (48.0, 96.0)  # the byte for the skin's own value, and bytes to a factor of e
_WIDEST_GAP = 0.5  # eye spans


def read_mouths(pictures: Tensor, points: Tensor) -> Tensor:
    """Read uint8 mouth maps from uint8 (count, H, W, channels) pictures with (count, 478, 3) faces."""
    matrices = mouth_patch.patch_matrices(points)
    return read_in_patches(crop(pictures, matrices, HEIGHT, WIDTH)[:, :3], matrices, points)


def read_in_patches(patches: Tensor, matrices: Tensor, points: Tensor) -> Tensor:
    """Run `read_mouths` on mouth patches that these matrices have cut already."""
    trust = smoothstep(matrices[:, :, 0].norm(dim=1) * PIXELS_PER_SPAN, *TRUSTED_SPANS)
    lips, trust = (to_device(each, patches.device) for each in (mouth_patch.lips_in_patch(points, matrices), trust))
    return from_patches(patches, lips, trust).cpu()


def from_patches(patches: Tensor, lips: Tensor, trust: Tensor) -> Tensor:
    """Read the mouth maps of mouth patches. `trust` runs from 0, which gives a map of zeros, to 1."""
    left, right = _corners(lips)
    columns = left.lerp(right, (torch.arange(_COLUMNS, device=lips.device) + 0.5 - _MARGIN) / (_COLUMNS - 2 * _MARGIN))
    opening = Opening.at_columns(lips[:, 0], columns)
    rows = torch.arange(_ROWS, device=lips.device)[:, None] + 0.5 - _LIP_ROWS
    within = rows.clamp(0, _OPENING_ROWS)
    y = opening.top.lerp(opening.bottom, within / _OPENING_ROWS)[:, 0] + (rows - within) * (LIP_REACH / _LIP_ROWS)
    seen = sample(patches[:, :2], torch.stack([columns[:, None].expand_as(y), y], 3))
    # The lines between the driver's teeth are closed: they belong to that person, and would swim in the result.
    seen = functional.max_pool2d(functional.pad(seen, (4, 4, 0, 0), "replicate"), (1, 5), 1)
    seen = -functional.max_pool2d(-functional.avg_pool2d(seen, (1, 3), 1), (1, 3), 1)
    red, green = ((seen + mouth_patch.BLACK).log() - mouth_patch.surrounding_light(patches[:, :2], lips)).unbind(1)
    planes = torch.stack([green * _STEPS[0] + _ZERO[0], (red - green) * _STEPS[1] + _ZERO[1]], 1)
    last = torch.stack([mouth_patch.gaps(lips)[:, 4] / _WIDEST_GAP, trust], 1)[..., None, None] * 255
    maps = torch.cat([planes, last.expand(-1, -1, 1, _COLUMNS)], 2)
    return (maps * (trust > 0)[:, None, None, None]).round().clamp(0, 255).byte()


def spread(maps: Tensor, lips: Tensor) -> Tensor:
    """Lay mouth maps between other lips, as (count, 2, HEIGHT, WIDTH) logarithms."""
    left, right = _corners(lips)
    x = (torch.arange(WIDTH, device=lips.device) + 0.5 - left) / (right - left) * (_COLUMNS - 2 * _MARGIN) + _MARGIN
    below_top, above_bottom = (depth[:, 0] for depth in Opening.of(lips[:, 0], WIDTH).depths(HEIGHT))
    beyond = (below_top.clamp(max=0) - above_bottom.clamp(max=0)) * (_LIP_ROWS / LIP_REACH)
    y = _LIP_ROWS + _OPENING_ROWS * (below_top / (below_top + above_bottom).clamp(min=1e-3)).clamp(0, 1) + beyond
    planes = sample(maps[:, :, :-1].float(), torch.stack([x[:, None].expand_as(y), y], 3)).unbind(1)
    return torch.stack([(each - zero) / steps for each, zero, steps in zip(planes, _ZERO, _STEPS, strict=True)], 1)


def belief(maps: Tensor, lips: Tensor) -> Tensor:
    """How far to follow each map, from 0 to 1. Teeth would stretch in a mouth that is opened much more or less."""
    gap, trust = (maps[:, :, -1, 0] / 255).unbind(1)
    unlike = ((mouth_patch.gaps(lips)[:, 4] + 0.03) / (gap * _WIDEST_GAP + 0.03)).log().abs()
    return (trust * smoothstep(unlike, 0.75, 0.45))[:, None, None, None]


def _corners(lips: Tensor) -> tuple[Tensor, Tensor]:
    left, right = lips[:, 0, :, 0].aminmax(dim=1, keepdim=True)
    return left, right.maximum(left + 1)
