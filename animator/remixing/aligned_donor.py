"""A donor's photo, matched to the receptor's head."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from animator.remixing import planes
from animator.remixing.classes import Label
from animator.remixing.head import ParsedHead
from animator.remixing.matted_layer import MattedLayer

_UNLIKE_TURN = 0.3  # radians of yaw; a larger difference makes the donor be mirrored


@dataclass(frozen=True)
class AlignedDonor:
    """A donor's head, and where each pixel of the receptor's canvas falls on it."""

    head: ParsedHead
    places: Tensor  # (h, w, 2) in its picture
    at: Tensor  # the same on its canvas
    known: Tensor  # where those are on its photo

    def probability(self, labels: list[Label]) -> Tensor:
        """Return the donor's (h, w) probability of any of these classes, on the receptor's canvas."""
        return planes.sample_at(self.head.probability(labels), self.at) * self.known

    def warp_layer(self, layer: MattedLayer) -> MattedLayer:
        """Warp a layer of the donor's onto the receptor's canvas."""
        moved = layer.moved(self.at)
        return replace(moved, places=self.places, opacity=moved.opacity * self.known)


def is_turned_opposite(head: ParsedHead, donor: ParsedHead) -> bool:
    """Return whether the two heads are clearly turned to opposite sides."""
    ours, theirs = (float(each.frontal.angles[0]) for each in (head, donor))
    return abs(ours - theirs) - abs(ours + theirs) > _UNLIKE_TURN


def align_donor(head: ParsedHead, donor: ParsedHead, like: ParsedHead) -> AlignedDonor:
    """Match a donor to `head`: mirrored if turned away from `like`, near side twice if turned much further."""
    ours, theirs = (float(each.frontal.angles[0]) for each in (like, donor))
    is_mirrored = is_turned_opposite(like, donor)
    is_folded = abs(theirs) - abs(ours) > _UNLIKE_TURN
    places = head.frontal.onto(donor.frontal, head.places, mirrored=is_mirrored)
    if is_folded:
        other = head.frontal.onto(donor.frontal, head.places, mirrored=not is_mirrored)
        far_side = head.gene_coordinates[..., :1] * (theirs if is_mirrored else -theirs) > 0
        places = torch.where(far_side, other, places)
    at = donor.on_canvas(places)
    on_canvas = ((at > 1) & (at < torch.tensor(donor.on_photo.shape[::-1]) - 1)).all(2)
    return AlignedDonor(donor, places, at, donor.contains(places) & on_canvas)
