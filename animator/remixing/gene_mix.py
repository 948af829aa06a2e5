"""The shape-remix network: a receptor's genes with some from donors, and the shapes that they decode to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.options import Part
from animator.models.genes import MAP_CLASSES
from animator.ops.curves import smoothstep, soft_clamp
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import body, planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import PALETTE, PARTS, Label
from animator.remixing.donors import Donor
from animator.remixing.features import PartWarp, part_outline
from animator.remixing.genes import Genes, decode_face, decode_genes, genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.outlines import CURVES, extract_outline, mirror_outline
from animator.remixing.parsing import parse_head
from animator.remixing.surfaces import complete_surfaces
from animator.tracking import Tracker

_HEIGHTS = {"eyes": (0.55, 1.5), "eyebrows": (0.3, 3)}  # the least and the most, relative to the receptor's own
_RISE = 0.07, 0.16  # of half its window, that a whole part moves freely, and at most; a brow must not crush its lid
_CORRECTION = 0.02, 0.06  # the same for a correction; a larger lack is a limit of the warp
_JAW_LED = 0.5  # at 0 both lips part alike, and at 1 the upper one stays
_MAX_DISTANCE = 0.6  # eye spans; further from an outline than this, nothing is known of its shape


@dataclass(frozen=True)
class PartTransfer:
    """Whose shape a part takes, and how much of it."""

    donor: Donor
    amount: float  # 0 keeps the receptor's shape, and 1 takes the donor's


class GeneMix:
    """The `TargetShape` that mixed genes decode to. The receptor is encoded once, so all frames change alike."""

    def __init__(
        self, receptor: ParsedHead, transfers: Mapping[Part, PartTransfer], networks: RemixNetworks, moves: bool = False
    ) -> None:
        """`moves` says that the receptor is one frame of a video."""
        self.transfers = {part: transfer for part, transfer in transfers.items() if transfer.amount}
        self._receptor, self._networks, self._is_video = receptor, networks, moves
        self._own = genes_of(receptor, networks)
        amounts, theirs = torch.zeros(len(PARTS), 1), self._own.values.clone()
        for part, transfer in transfers.items():
            index = PARTS.index(part)
            amounts[index], theirs[index] = transfer.amount, transfer.donor.genes[index]
        self._mixed = decode_genes(self._own.values.lerp(theirs, amounts), networks)
        self._donated = decode_genes(theirs, networks) if amounts.frac().any() else self._mixed
        self._map = decode_face(self._mixed, receptor, networks).softmax(0)
        self._outlines = {part: part_outline(receptor, part, networks) for part in CURVES if part in self.transfers}
        self._changes = {part: self._wanted_change(part) for part in self._outlines}
        # A mouth is read well the first time, and could not be read again without teeth.
        if parts := [part for part, change in self._changes.items() if part != "mouth" and change.isfinite().any()]:
            self._correct(parts)

    @property
    def parts(self) -> list[Part]:
        """The parts that take some of a donor's shape."""
        return list(self.transfers)

    def _wanted_change(self, part: Part) -> Tensor:
        index, transfer = PARTS.index(part), self.transfers[part]
        marks = self._receptor.window_landmarks[index].lerp(transfer.donor.window_landmarks[index], transfer.amount)
        change = self._change_to(part, extract_outline(part, self._mixed.layers[index], marks))
        if part == "mouth":  # The gene holds the lips about their middle, but it is mostly the lower one that moves.
            opening = (change[2] - change[1]) / 2
            own_speech = torch.stack([opening, opening, -opening, -opening])
            change += own_speech if self._is_video else opening[3:-3].mean(0) * torch.tensor([0, _JAW_LED])
        return change

    def _change_to(self, part: Part, outline: Tensor) -> Tensor:
        """What a turn leaves of itself in an outline differs between the two sides, and cancels."""
        other = mirror_outline(part, change := outline - self._outlines[part])
        turn = max(each.frontal.turn for each in (self._receptor, self.transfers[part].donor.head) if each)
        change = change.lerp(other, turn / 2).where(~other.isnan(), change).where(~change.isnan(), other)
        shift = change.nanmean((0, 1))  # the slightest turn shifts a part sideways, so none of that is kept
        return change - shift + soft_clamp(shift, *_RISE) * torch.tensor([0, 1])

    def _correct(self, parts: Sequence[Part]) -> None:
        """Try the changes, and add what a fresh reading lacks: the networks see only half of a shape's difference."""
        head, picture = self._receptor, self._receptor.picture
        for part in parts:
            picture = PartWarp(head, part, *self.outlines(part, head)).warp(picture)[0]
        tracker = Tracker(torch.device("cpu"))
        before, after = (tracker.average_over_crops(each, head.points[None]) for each in (head.picture, picture))
        tried = parse_head(picture, head.points + after - before, self._networks)
        for part in parts:
            reached = self._change_to(part, part_outline(tried, part, self._networks))
            self._changes[part] += soft_clamp((self._changes[part] - reached).nan_to_num(), *_CORRECTION)

    def outlines(self, part: Part, head: ParsedHead) -> tuple[Tensor, Tensor]:
        """Return a facial part's outline, which the landmarks carry to this frame, and the one that it should have."""
        moved = (head.window_landmarks - self._receptor.window_landmarks)[PARTS.index(part), CURVES[part]]
        now, change = self._outlines[part] + moved, self._changes[part]
        if part == "eyes":  # a video keeps its blinks
            heights = [(each[1::2] - each[::2])[..., 1].mean(1) for each in (now, self._outlines[part])]
            change = change * smoothstep(heights[0] / heights[1], 0.4, 0.9).repeat_interleave(2)[:, None, None]
        return now, _clamp_outline(part, now, now + change)

    def _decoded_distances(self, head: ParsedHead, decoded: Genes, part: Part) -> Tensor:
        index = PARTS.index(part)
        layers = head.from_frontal(decoded.layers[index], head.windows[index])
        if part == "hair":
            area = planes.extend_hair(layers[0] > 0.5, head.gene_coordinates.abs().amax(2) > 0.97)[None]
        else:
            area = torch.stack([layers[0] + layers[1] + head.probability([Label.SKIN]), layers[1]]) > 0.5
        return torch.stack([planes.signed_distance(each) for each in area]).clamp(-_MAX_DISTANCE, _MAX_DISTANCE)

    def _interpolate(self, head: ParsedHead, part: Part, own: Tensor, theirs: Tensor | None) -> Tensor:
        """Blend signed distances from one photo's outline to the other's, along the path that the genes take."""
        amount = self.transfers[part].amount
        if theirs is not None and amount == 1:
            return theirs
        decoded = self._own, self._mixed, self._donated
        before, after, donated = (self._decoded_distances(head, each, part) for each in decoded)
        in_frame = smoothstep(head.gene_coordinates.abs().amax(2), 1.5 if part == "body" else 1.15, 0.95)
        if theirs is None:
            theirs = donated if part == "hair" else own + (donated - before) * in_frame
        first, last = (each.clamp(-_MAX_DISTANCE, _MAX_DISTANCE) for each in (own, theirs))
        return first.lerp(last, amount) + (after - before.lerp(donated, amount)) * in_frame

    def hair(self, head: ParsedHead, own: Tensor, lent: Tensor | None) -> Tensor:
        """Return the (h, w) signed distance to the new hair, from the receptor's and the donor's opacities."""
        theirs = None if lent is None else planes.signed_distance(lent > 0.5)[None]
        return self._interpolate(head, "hair", planes.signed_distance(own > 0.5)[None], theirs)[0]

    def body(self, head: ParsedHead, own: Tensor, donor: AlignedDonor | None) -> Tensor:
        """Return the (2, h, w) signed distances to the new figure and clothes, from the receptor's `own`."""
        if donor is None:
            return self._interpolate(head, "body", own, None)
        theirs = planes.sample_at(body.signed_distances(body.surfaces(donor.head, self._networks)), donor.at)
        # Where the donor's photo ends, or its hair hides its shoulders, the change dies away.
        seen = donor.known & (donor.probability([Label.HAIR, Label.HAT]) < 0.5)
        fading = smoothstep(planes.distance_to(seen & (head.spans[1] > 1.1)), 0.9, 0.1)
        change = (theirs - own).lerp(push_pull_inpaint(theirs - own, seen.float()), ~seen * 1.0)
        return self._interpolate(head, "body", own, own + planes.blur(change, 0.01) * fading)

    def under_hair(self, head: ParsedHead, removed: Tensor, hair: Tensor) -> Tensor:
        """Return the (6, h, w) weights of the surfaces in the `removed` area, completed from the mixed genes."""
        return complete_surfaces(head, self._mixed, removed, hair, self._networks)

    def colour_map(self, head: ParsedHead) -> Tensor:
        """Return the remixed label map on the canvas, as (3, h, w) colours from 0 to 1."""
        colours = PALETTE.T / 255
        decoded = head.from_frontal(torch.tensordot(colours[:, :MAP_CLASSES], self._map, 1))
        return torch.tensordot(colours, head.probabilities, 1).lerp(
            decoded, (head.gene_coordinates.abs().amax(2) < 1).float()
        )


def _clamp_outline(part: Part, old: Tensor, new: Tensor) -> Tensor:
    x, y = new.unbind(2)
    if part == "mouth":  # no edge passes the one below it
        y = (y.cummax(0)[0] + y.flip(0).cummin(0)[0].flip(0)) / 2
    elif part in _HEIGHTS:
        own, middle = (old[1::2] - old[::2])[..., 1], (y[1::2] + y[::2]) / 2
        half = (y[1::2] - y[::2]).clamp(*(own * limit for limit in _HEIGHTS[part])) / 2
        y = torch.stack([middle - half, middle + half], 1).flatten(0, 1)
    return torch.stack([x, y], 2)
