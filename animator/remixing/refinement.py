"""The label-to-face transformer's part: it paints what a draft only guesses."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.face.topology import LOWER_LIP, UPPER_LIP
from animator.models.transformer import repaint
from animator.ops.compositing import Rect
from animator.ops.palette import Palette
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8
from animator.remixing.composite import Composite
from animator.remixing.grain import grain, pattern
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks

_AROUND_LIPS = 16  # canvas pixels of skin, whose hue differs from the lips' in a colour photo
_TONED = 0.03  # the most that a toned print's colours spread over the whole head and its background


@dataclass
class Draft:
    """A warped picture at full size, and the planes on its head's canvas that the transformer needs to paint it."""

    head: ParsedHead  # as it was
    picture: Tensor
    labels: Tensor  # (3, h, w) colour map, from 0 to 1
    uncertainty: Tensor  # seams, and pixels that were guessed
    mask: Tensor  # 0 where the receptor must stay as it is
    cover: Tensor  # where its hair or body was replaced
    uncovered: tuple[Tensor, Tensor] | None = None  # (6, h, w) weights of where each surface is made up, and is seen

    @staticmethod
    def of(head: ParsedHead, picture: Tensor) -> "Draft":
        """Return a draft in which nothing is edited yet."""
        zeros = torch.zeros_like(head.colours)
        return Draft(head, picture, zeros, *zeros)

    def add_masks(self, mask: Tensor, unsure: Tensor | float = 0, cover: Tensor | float = 0) -> None:
        """Add an edit's (h, w) planes to those of the earlier edits."""
        self.mask, self.uncertainty = self.mask.maximum(mask), self.uncertainty.clamp(min=unsure)
        self.cover = self.cover.clamp(min=cover)


def refine(draft: Draft, networks: RemixNetworks) -> None:
    """Let the transformer paint a draft's picture, and give it the photo's own grain and patterns."""
    if not draft.uncertainty.any():
        return
    head, mask = draft.head, draft.mask * draft.head.on_photo
    face = crop(draft.picture[None], head.view[None], *mask.shape)[0]
    change = repaint(networks.transformer, torch.cat([face, draft.labels, draft.uncertainty[None], mask[None]]))
    edit = Composite(change * draft.mask)
    if draft.uncovered:
        edit += grain(head, *draft.uncovered) + pattern(head, *draft.uncovered)
    draft.picture = edit.over(draft.picture, 0 * mask, head.view)


def in_own_hue(picture: Tensor, head: ParsedHead) -> Tensor:
    """Limit changed pixels, in place, to a monochrome or toned photo's palette, so that no donor tints it."""
    mouth = Rect.around(head.on_canvas(head.points[[*UPPER_LIP[3], *LOWER_LIP[3]], :2]), head.places, _AROUND_LIPS)
    palette = Palette(mouth.of(head.colours.permute(1, 2, 0)).permute(2, 0, 1)[None])
    if palette.colourfulness < 1 and Palette(head.colours[None]).spread < _TONED:
        changed = (picture != head.picture).any(2)
        picture[changed] = to_uint8(palette.limit(picture[changed].T[None, ..., None] / 255) * 255)[0, :, 0]
    return picture
