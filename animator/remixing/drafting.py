"""Warps what the receptor and the donors already have towards the wanted shapes, one part after another."""

from collections.abc import Callable, Mapping
from typing import Protocol

import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.options import Part, TextureOwner
from animator.ops.affine import invert, transform
from animator.ops.curves import smoothstep
from animator.remixing import body, hair, planes, uncovering
from animator.remixing.aligned_donor import AlignedDonor, align_donor
from animator.remixing.classes import Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.features import SHUT_GAP, PartOutline, PartWarp, lip_gap, part_outline
from animator.remixing.gene_mix import PartTransfer
from animator.remixing.head import LOOSE, ParsedHead
from animator.remixing.matted_layer import MattedLayer, colour_lookup_table, extract_layer
from animator.remixing.networks import RemixNetworks
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.parsing import parse_head
from animator.remixing.refinement import Draft, refine
from animator.remixing.texturing import transfer_texture

LARGE_PARTS = {"hair", "body"}
_SMALL_PARTS: list[Part] = ["face", "eyebrows", "eyes", "nose", "mouth"]
_LEAST_AREA = 0.25 * PIXELS_PER_SPAN**2  # pixels of hair that a hairstyle can be made of
_ENOUGH_TEETH = 0.75  # a mouth can lend its teeth if it is open by this share of the new gap


class TargetShape(Protocol):
    """The shapes to reach: from genes, or from a painted map."""

    @property
    def transfers(self) -> Mapping[Part, PartTransfer]:
        """The donor and the amount for each part that comes from a donor."""

    @property
    def parts(self) -> list[Part]:
        """The parts that change."""

    def outlines(self, part: Part, head: ParsedHead) -> tuple[Tensor, Tensor]:
        """Return a facial part's present and target outlines, each (curves, points, 2) in its window."""

    def hair(self, head: ParsedHead, own: Tensor, lent: Tensor | None) -> Tensor:
        """Return the (h, w) signed distance to the target hair, from the receptor's and the donor's opacities."""

    def body(self, head: ParsedHead, own: Tensor, donor: AlignedDonor | None) -> Tensor:
        """Return the (2, h, w) signed distances to the target figure and clothes, from the receptor's `own`."""

    def under_hair(self, head: ParsedHead, removed: Tensor, hair: Tensor) -> Tensor:
        """Return the (6, h, w) weights of the surfaces in the `removed` area, on which this `hair` will lie."""

    def colour_map(self, head: ParsedHead) -> Tensor:
        """Return the target label map on the canvas, as (3, h, w) colours from 0 to 1."""


class Drafter:
    """Makes the drafts of one receptor, and caches each donor's recoloured hair between them."""

    def __init__(
        self,
        receptor: ParsedHead,
        name: str,
        texture: TextureOwner,
        networks: RemixNetworks,
        opened: Callable[[ParsedHead], ParsedHead],
    ) -> None:
        """`opened` gives a head with its mouth open, for when no photo shows teeth."""
        self._receptor, self._name, self._texture, self._opened = receptor, name, texture, opened
        self._networks = networks
        self._layers: dict[ParsedHead, MattedLayer] = {}

    def __call__(self, head: ParsedHead, target: TargetShape, *, painted: bool = True) -> Draft:
        """Return the head with the target's shapes. Unless `painted`, the transformer has not seen it."""
        draft = self.with_large_parts(head, target)
        if painted:
            refine(draft, self._networks)
        return self.with_small_parts(draft, target)

    def with_large_parts(self, head: ParsedHead, target: TargetShape) -> Draft:
        """Return the head with the target's body and hair, which uncover things for the transformer to paint."""
        draft = Draft.of(head, head.picture)
        if LARGE_PARTS.intersection(target.parts):
            draft.labels = target.colour_map(head)
        if "body" in target.parts:
            self._reshape_body(draft, target)
        if "hair" in target.parts:
            is_changed = draft.picture is not head.picture
            self._reshape_hair(
                draft, parse_head(draft.picture, head.points, self._networks) if is_changed else head, target
            )
        return draft

    def with_small_parts(self, draft: Draft, target: TargetShape) -> Draft:
        """Warp a draft's jaw and features to the target's, and return it."""
        for part in _SMALL_PARTS:
            if part in target.parts:
                self._reshape_feature(draft, part, target)
        return draft

    def _hair_of(self, donor: ParsedHead) -> MattedLayer:
        if donor not in self._layers:
            ours, theirs = map(hair.colours_of, (self._receptor, donor))
            keeps = self._texture == "donor" or min(len(ours.T), len(theirs.T)) < _LEAST_AREA / 25
            colouring = None if keeps else colour_lookup_table(theirs, ours)
            self._layers[donor] = extract_layer(donor, hair.with_gaps(donor), colouring)
        return self._layers[donor]

    def _aligned_donor(self, head: ParsedHead, target: TargetShape, part: Part) -> tuple[AlignedDonor | None, float]:
        transfer = target.transfers.get(part)
        if transfer and transfer.donor.head:
            return align_donor(head, transfer.donor.head, self._receptor), transfer.amount
        return None, 0

    def _reshape_hair(self, draft: Draft, head: ParsedHead, target: TargetShape) -> None:
        old, (donor, share) = head.hair, self._aligned_donor(head, target, "hair")
        lent, sources = hair.donor_hair(head, donor, self._hair_of(donor.head)) if donor else None, []
        if lent and share == 1:
            sources = [(*lent, 1.0)]
        else:
            shape, has_own = target.hair(head, old, lent[1] if lent else None), old.sum() > _LEAST_AREA
            if not (has_own or lent):
                raise AnimatorError(f"{self._name} shows no hair to reshape. Take hair from a photo, with `parts`.")
            share = float(smoothstep(torch.tensor(share), 0.1, 0.9)) if has_own else 1
            if share < 1:
                sources.append((*hair.reshape_hair(head, extract_layer(head, old), old, shape), 1 - share))
            sources += [(*hair.reshape_hair(head, *lent, shape), share)] if lent and share else []
        new, opacity = Composite(0 * head.colours), 0 * old
        for layer, each, weight in sources:
            new, opacity = new + layer.composite(each) * weight, opacity + each * weight
        new, opacity = new * (allowed := hair.below_hat(head)), opacity * allowed
        strays = hair.strays(head)
        area = head.area([Label.HAIR]) | strays | (planes.blur(old, 0.015) > LOOSE) | (opacity > 0.6)
        mask = planes.dilate(area & head.on_photo, planes.REACH - 0.04, planes.REACH)
        if not share:  # its own hair stays as it is, wherever it has not moved
            moved = (sources[0][0].places - head.places).norm(dim=2) * opacity > 0.02 * head.frontal.span
            mask = mask * planes.dilate(moved | (planes.blur(opacity - old, 0.02).abs() > 0.3), 0.1, 0.3)
        removed = uncovering.removed_with(old, head.probabilities).maximum(planes.dilate(strays, 0.03, 0.07))
        under, bare = target.under_hair(head, removed, opacity), removed * (1 - opacity)
        clear = uncovering.clear_surfaces(head.probabilities, removed) * head.on_photo
        plain = Composite(uncovering.spread_colours(head.colours, clear, under) * bare)
        draft.picture = ((plain + new) * mask).over(draft.picture, (bare + opacity) * mask, head.view)
        draft.labels = draft.labels.lerp(uncovering.label_colours(head.probabilities, under, removed, opacity), mask)
        draft.uncovered = under * (bare * mask), clear
        draft.add_masks(
            mask,
            uncovering.doubt(removed, opacity) * mask,
            removed.maximum(planes.dilate(opacity > 0.1, 0.02, 0.06)) * mask,
        )

    def _reshape_body(self, draft: Draft, target: TargetShape) -> None:
        head, (donor, amount) = draft.head, self._aligned_donor(draft.head, target, "body")
        old = body.signed_distances(body.surfaces(head, self._networks))
        new = target.body(head, old, donor)
        at, mask = body.register_body(head, old, new)
        warped = WarpedLayer(None, transform(head.view, at), mask.sign())
        composite, unsure = Composite(0 * head.colours, [warped]), 0 * mask
        if donor and self._texture == "donor":
            clothes, cover, bared = body.transfer_clothes(head, donor, at, mask)
            composite, unsure = composite * (1 - cover * amount) + clothes * amount, bared * amount
        draft.picture = composite.over(draft.picture, mask.sign(), head.view)
        draft.add_masks(mask := smoothstep(mask, 0.1, 0.4), unsure, mask)

    def _outline(self, head: ParsedHead, part: Part) -> PartOutline:
        return PartOutline(head, part, part_outline(head, part, self._networks))

    def _reshape_feature(self, draft: Draft, part: Part, target: TargetShape) -> None:
        head, transfer = draft.head, target.transfers.get(part)
        old, new = target.outlines(part, head)
        if not new.isfinite().any():  # a frame in which the eyes are shut
            return
        donor = self._outline(transfer.donor.head, part) if transfer and transfer.donor.head else None
        part_warp, teeth = PartWarp(head, part, old, new), None
        if part == "mouth" and (gap := lip_gap(part_warp.new)) > SHUT_GAP:
            mouths = PartOutline(head, part, old), donor
            candidates = (each for each in mouths if each and lip_gap(each.curves) >= _ENOUGH_TEETH * gap)
            teeth = next(candidates, None) or self._outline(self._opened(head), part)
        amount = transfer.amount * (self._texture == "donor") if transfer else 0
        if donor and amount and part == "face":  # skin is matched by the landmarks, which hold only until the warp
            draft.picture = transfer_texture(draft.picture, part_warp, donor, amount)
        draft.picture, strength = part_warp.warp(draft.picture, teeth)
        if donor and amount and part != "face":
            draft.picture = transfer_texture(draft.picture, part_warp, donor, amount)
        mask = smoothstep(planes.sample_at(strength, transform(invert(part_warp.view), head.places)), 0.05, 0.4)
        draft.add_masks(mask)
