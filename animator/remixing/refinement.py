"""The label-to-face transformer's part: it repaints drafts inside their edit masks."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.topology import LOWER_LIP, UPPER_LIP
from animator.models.transformer import MULTIPLE
from animator.ops.compositing import Rect
from animator.ops.palette import Palette
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8
from animator.remixing.composite import Composite
from animator.remixing.drafting import Draft
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks

_CONTEXT = 24  # pixels around the mask that the transformer sees
_AROUND_LIPS = 16  # canvas pixels of skin, whose hue differs from the lips' in a colour photo
_TONED = 0.03  # the most that a toned print's colours spread over the whole head and its background


def refine(drafts: Sequence[Draft], networks: RemixNetworks) -> list[Tensor]:
    """Return each draft's (H, W, 3) uint8 picture, refined by the transformer in one batch."""
    boxes = [_box(draft.mask) for draft in drafts]
    shown = [_planes(draft)[:, :, rows, columns] for draft, (rows, columns) in zip(drafts, boxes, strict=True)]
    height, width = (-(-max(each.shape[axis] for each in shown) // MULTIPLE) * MULTIPLE for axis in (2, 3))
    padded = [functional.pad(x, (0, width - x.shape[3], 0, height - x.shape[2]), "replicate") for x in shown]
    changes = networks.transformer(*torch.cat(padded).to(networks.device).split([3, 3, 1, 1], 1)).cpu()
    changes = changes.nan_to_num(0, 0, 0)  # a card that overflows in half precision leaves the draft
    pictures = []
    for draft, (rows, columns), change in zip(drafts, boxes, changes, strict=True):
        paint = torch.zeros_like(draft.labels)
        paint[:, rows, columns] = change[:, : rows.stop - rows.start, : columns.stop - columns.start] / 2
        picture = (Composite(paint) * draft.mask).over(draft.picture, 0 * draft.mask, draft.head.view)
        pictures.append(_in_own_hue(picture, draft.head))
    return pictures


def _in_own_hue(picture: Tensor, head: ParsedHead) -> Tensor:
    """Limit changed pixels, in place, to a monochrome or toned photo's palette, so that no donor tints it."""
    mouth = Rect.around(head.on_canvas(head.points[[*UPPER_LIP[3], *LOWER_LIP[3]], :2]), head.places, _AROUND_LIPS)
    palette = Palette(mouth.of(head.colours.permute(1, 2, 0)).permute(2, 0, 1)[None])
    if palette.colourfulness < 1 and Palette(head.colours[None]).spread < _TONED:
        changed = (picture != head.picture).any(2)
        picture[changed] = to_uint8(palette.limit(picture[changed].T[None, ..., None] / 255) * 255)[0, :, 0]
    return picture


def _planes(draft: Draft) -> Tensor:
    face = crop(draft.picture[None], draft.head.view[None], *draft.mask.shape)[0]
    mask = draft.mask * draft.head.on_photo
    return torch.cat([face * 2 - 1, draft.labels * 2 - 1, draft.uncertainty[None], mask[None]])[None]


def _box(mask: Tensor) -> tuple[slice, slice]:
    """Return the mask's rows and columns with context, aligned to the network's stride so that frames agree."""
    ends = []
    for used in (mask.any(1), mask.any(0)):
        first, last = used.nonzero()[[0, -1], 0].tolist() if used.any() else (0, 0)
        ends.append(slice(max(first - _CONTEXT, 0) // MULTIPLE * MULTIPLE, min(last + _CONTEXT, len(used))))
    return ends[0], ends[1]
