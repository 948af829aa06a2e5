"""The shape-remix network: a receptor's genes with some from donors, and the shapes that they decode to."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.options import Part
from animator.models.genes import MAP_CLASSES
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import body, planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import PALETTE, PARTS, Label
from animator.remixing.donors import Donor
from animator.remixing.features import part_outline
from animator.remixing.genes import Genes, decode_genes, genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.outlines import extract_outline, mirror_outline
from animator.remixing.surfaces import surfaces_under

_EYE_HEIGHTS = 0.55, 1.5  # beside the receptor's own; an iris cannot be squeezed further
_DEEPEST = 0.6  # eye spans; further from an outline than this, nothing is known of its shape


@dataclass(frozen=True)
class PartTransfer:
    donor: Donor
    amount: float  # 0 keeps the receptor's shape, and 1 takes the donor's


class GeneMix:
    """What a remix should look like. The receptor's genes are read once, so a video's frames all change alike."""

    def __init__(
        self, receptor: ParsedHead, transfers: Mapping[Part, PartTransfer], networks: RemixNetworks, moves: bool = False
    ) -> None:
        """`moves` says that the receptor is one frame of a video."""
        self.transfers = {part: transfer for part, transfer in transfers.items() if transfer.amount}
        self._receptor, self._networks, self._moves = receptor, networks, moves
        self._own = genes_of(receptor, networks)
        amounts, theirs = torch.zeros(len(PARTS), 1), self._own.values.clone()
        for part, transfer in transfers.items():
            index = PARTS.index(part)
            amounts[index], theirs[index] = transfer.amount, transfer.donor.genes[index]
        self._mixed = decode_genes(self._own.values.lerp(theirs, amounts), receptor, networks)
        self._donated = decode_genes(theirs, receptor, networks) if amounts.frac().any() else self._mixed

    @property
    def parts(self) -> list[Part]:
        return list(self.transfers)

    def outlines(self, part: Part, head: ParsedHead) -> tuple[Tensor, Tensor]:
        """A small part's outline in this frame, and the one that it should have."""
        index, transfer = PARTS.index(part), self.transfers[part]
        now, before = (part_outline(each, part, self._networks).outline for each in (head, self._receptor))
        after = extract_outline(
            part,
            self._mixed.layers[index],
            self._receptor.marks[index].lerp(transfer.donor.marks[index], transfer.amount),
        )
        change = after - before
        # What a turn leaves of itself in an outline differs between the two sides, and cancels.
        turns = [each.frontal.angles[0].abs() for each in (self._receptor, transfer.donor.head) if each]
        evened = 1.0 if part in ("nose", "face") else float(smoothstep(torch.stack(turns).max(), 0.05, 0.3))
        other = mirror_outline(part, change)
        change = torch.where(change.isnan(), other, change.lerp(torch.where(other.isnan(), change, other), evened / 2))
        if self._moves and part == "mouth":  # the video keeps its own speech
            opening = (change[2] - change[1]) / 2
            change = change + torch.stack([opening, opening, -opening, -opening])
        if self._moves and part == "eyes":  # and its blinks
            heights = [(each[1::2] - each[::2])[..., 1].mean(1) for each in (now, before)]
            change = change * smoothstep(heights[0] / heights[1], 0.4, 0.9).repeat_interleave(2)[:, None, None]
        return now, _plausible(part, now, now + change)

    def _posed_depths(self, head: ParsedHead, decoded: Genes, part: Part) -> Tensor:
        index = PARTS.index(part)
        layers = head.posed(decoded.layers[index], head.windows[index])
        if part == "hair":
            area = planes.extend_hair(layers[0] > 0.5, head.framed.abs().amax(2) > 0.97)[None]
        else:
            area = torch.stack([layers[0] + layers[1] + head.share([Label.SKIN]), layers[1]]) > 0.5
        return torch.stack([planes.signed_distance(each) for each in area]).clamp(-_DEEPEST, _DEEPEST)

    def _between(self, head: ParsedHead, part: Part, own: Tensor, theirs: Tensor | None) -> Tensor:
        """Depths that run from one photo's outline to the other's, by the way that the genes take between them."""
        amount = self.transfers[part].amount
        if theirs is not None and amount == 1:
            return theirs
        before, after, donated = (
            self._posed_depths(head, each, part) for each in (self._own, self._mixed, self._donated)
        )
        in_frame = smoothstep(head.framed.abs().amax(2), 1.5 if part == "body" else 1.15, 0.95)
        if theirs is None:
            theirs = donated if part == "hair" else own + (donated - before) * in_frame
        first, last = (each.clamp(-_DEEPEST, _DEEPEST) for each in (own, theirs))
        return first.lerp(last, amount) + (after - before.lerp(donated, amount)) * in_frame

    def hair(self, head: ParsedHead, own: Tensor, lent: Tensor | None) -> Tensor:
        """The new hair's depth, from the two opacities."""
        theirs = None if lent is None else planes.signed_distance(lent > 0.5)[None]
        return self._between(head, "hair", planes.signed_distance(own > 0.5)[None], theirs)[0]

    def body(self, head: ParsedHead, own: Tensor, donor: AlignedDonor | None) -> Tensor:
        """The new body's and clothes' depths, from the old."""
        if donor is None:
            return self._between(head, "body", own, None)
        theirs = planes.read(body.depths(body.surfaces(donor.head, self._networks)), donor.at)
        # Where the donor's photo ends, or its hair hides its shoulders, the change dies away.
        seen = donor.known & (donor.share([Label.HAIR, Label.HAT]) < 0.5)
        fading = smoothstep(planes.distance_to(seen & (head.spans[1] > 1.1)), 0.9, 0.1)
        change = (theirs - own).lerp(push_pull_inpaint(theirs - own, seen.float()), ~seen * 1.0)
        return self._between(head, "body", own, own + planes.blur(change, 0.01) * fading)

    def under_hair(self, head: ParsedHead, hair: Tensor, donor: AlignedDonor | None) -> Tensor:
        return surfaces_under(head, self._mixed, hair, donor)

    def colour_map(self, head: ParsedHead) -> Tensor:
        """(3, h, w), from 0 to 1: the remixed label map on the canvas."""
        colours = PALETTE.T / 255
        told = head.posed(torch.tensordot(colours[:, :MAP_CLASSES], self._mixed.logits.softmax(0), 1))
        return torch.tensordot(colours, head.odds, 1).lerp(told, (head.framed.abs().amax(2) < 1).float())


def _plausible(part: Part, old: Tensor, new: Tensor) -> Tensor:
    x, y = new.unbind(2)
    if part == "mouth":  # no edge passes the one below it
        y = (y.cummax(0)[0] + y.flip(0).cummin(0)[0].flip(0)) / 2
    elif part in ("eyes", "eyebrows"):
        own, middle = (old[1::2] - old[::2])[..., 1], (y[1::2] + y[::2]) / 2
        least, most = _EYE_HEIGHTS if part == "eyes" else (0.3, 3)
        half = (y[1::2] - y[::2]).clamp(own * least, own * most) / 2
        y = torch.stack([middle - half, middle + half], 1).flatten(0, 1)
    return torch.stack([x, y], 2)
