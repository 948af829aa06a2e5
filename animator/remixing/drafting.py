"""Warps what the receptor and the donors already have towards the wanted shapes, one part after another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from animator.curves import smoothstep
from animator.errors import AnimatorError
from animator.options import Part, TextureOwner
from animator.remixing import body, hair, planes
from animator.remixing.classes import PALETTE, Label
from animator.remixing.collage import Collage, Layer
from animator.remixing.crossing import Gift
from animator.remixing.cuttings import Cutting, colouring, cut
from animator.remixing.features import Reshaping, Worn, worn_by
from animator.remixing.head import LOOSE, Head
from animator.remixing.hints import PIXELS_PER_SPAN
from animator.remixing.lending import Lender, lender
from animator.remixing.surfaces import BACKGROUND, SURFACES
from animator.remixing.texturing import textured
from animator.sampling import invert, transform

_SMALL_PARTS: list[Part] = ["face", "eyebrows", "eyes", "nose", "mouth"]
_LEAST_AREA = 0.25 * PIXELS_PER_SPAN**2  # pixels of hair that a hairstyle can be made of
_ENOUGH_TEETH = 0.75  # of the new gap between the lips


class Wishes(Protocol):
    """The shapes to reach: from genes, or from a painted map."""

    @property
    def gifts(self) -> Mapping[Part, Gift]: ...
    @property
    def parts(self) -> list[Part]: ...
    def outlines(self, part: Part, head: Head) -> tuple[Tensor, Tensor]: ...
    def hair(self, head: Head, own: Tensor, lent: Tensor | None) -> Tensor: ...
    def body(self, head: Head, own: Tensor, donor: Lender | None) -> Tensor: ...
    def under_hair(self, head: Head, hair: Tensor, donor: Lender | None) -> Tensor: ...
    def colour_map(self, head: Head) -> Tensor: ...


@dataclass
class Draft:
    """A picture at full size, and on its head's canvas what the transformer must know of it."""

    head: Head  # as it was
    picture: Tensor
    labels: Tensor  # (3, h, w) colour map, from 0 to 1
    unsure: Tensor  # seams, and pixels that were guessed
    mask: Tensor  # 0 where the receptor must stay as it is
    scenery: Tensor  # background that was made up

    def note(self, mask: Tensor, unsure: Tensor) -> None:
        self.mask, self.unsure = self.mask.maximum(mask), self.unsure.maximum(unsure)


class Drafter:
    """Holds what depends only on the donors and on the receptor's colours."""

    def __init__(self, receptor: Head, name: str, texture: TextureOwner, opened: Callable[[Head], Head]) -> None:
        """`opened` gives a head with its mouth open, for when no photo shows teeth."""
        self._receptor, self._name, self._texture, self._opened = receptor, name, texture, opened
        self._cuttings: dict[Head, Cutting] = {}

    def __call__(self, head: Head, wishes: Wishes) -> Draft:
        nothing = torch.zeros(head.on_photo.shape)
        draft = Draft(head, head.picture, wishes.colour_map(head), nothing, nothing, nothing)
        if "body" in wishes.parts:
            self._body(draft, wishes)
        if "hair" in wishes.parts:
            is_changed = draft.picture is not head.picture
            self._hair(draft, Head(draft.picture, head.points, head.networks) if is_changed else head, wishes)
        for part in _SMALL_PARTS:
            if part in wishes.parts:
                self._small(draft, part, wishes)
        return draft

    def _hair_of(self, donor: Head) -> Cutting:
        if donor not in self._cuttings:
            ours, theirs = map(hair.colours_of, (self._receptor, donor))
            keeps = self._texture == "donor" or min(len(ours.T), len(theirs.T)) < _LEAST_AREA / 25
            self._cuttings[donor] = cut(donor, donor.hair, None if keeps else colouring(theirs, ours))
        return self._cuttings[donor]

    def _lender(self, head: Head, wishes: Wishes, part: Part) -> tuple[Lender | None, float]:
        gift = wishes.gifts.get(part)
        return (lender(head, gift.donor.head, self._receptor), gift.amount) if gift and gift.donor.head else (None, 0)

    def _hair(self, draft: Draft, head: Head, wishes: Wishes) -> None:
        old, (donor, share) = head.hair, self._lender(head, wishes, "hair")
        under, sources = wishes.under_hair(head, smoothstep(old, 0.05, 0.4), donor), []
        lent = hair.lent_hair(head, donor, self._hair_of(donor.head), under) if donor else None
        if lent and share == 1:
            sources = [(*lent, 1.0)]
        else:
            shape, has_own = wishes.hair(head, old, lent[1] if lent else None), old.sum() > _LEAST_AREA
            if not (has_own or lent):
                raise AnimatorError(f"{self._name} shows no hair to reshape. Take hair from a photo, with --part.")
            share = float(smoothstep(torch.tensor(share), 0.1, 0.9)) if has_own else 1
            sources += [(*hair.restyled(head, cut(head, old), old, shape), 1 - share)] if share < 1 else []
            sources += [(*hair.restyled(head, *lent, shape), share)] if lent and share else []
        new, opacity = Collage(0 * head.colours), 0 * old
        for cutting, each, weight in sources:
            new, opacity = new + cutting.collage(each) * weight, opacity + each * weight
        collage, cover, opacity, under = hair.replaced(head, old, under, new, opacity, donor)
        area = head.area([Label.HAIR]) | (planes.blurred(old, 0.015) > LOOSE) | (opacity > 0.6)
        mask = planes.widened(area & head.on_photo, planes.REACH - 0.04, planes.REACH)
        if not share:  # its own hair stays as it is, wherever it has not moved
            moved = (sources[0][0].places - head.places).norm(dim=2) * opacity > 0.02 * head.frontal.span
            mask = mask * planes.widened(moved | (planes.blurred(opacity - old, 0.02).abs() > 0.3), 0.1, 0.3)
        draft.picture = (collage * mask).over(draft.picture, cover * mask, head.view)
        colours = _colours(under).lerp(PALETTE[Label.HAIR, :, None, None] / 255, opacity)
        draft.labels = draft.labels.lerp(colours, cover)
        draft.scenery = (cover - opacity) * under[BACKGROUND] * mask
        draft.note(mask, (cover - opacity).maximum(2 * opacity * (1 - opacity)))

    def _body(self, draft: Draft, wishes: Wishes) -> None:
        head, (donor, amount) = draft.head, self._lender(draft.head, wishes, "body")
        old = body.depths(body.surfaces(head))
        new = wishes.body(head, old, donor)
        at, mask = body.reshaped(head, old, new)
        collage, unsure = Collage(0 * head.colours, [Layer(None, transform(head.view, at), mask.sign())]), 0 * mask
        if donor and self._texture == "donor":
            clothes, cover = body.dressed(head, donor, at, mask)
            collage, unsure = collage * (1 - cover * amount) + clothes * amount, 4 * cover * (1 - cover)
        draft.picture = collage.over(draft.picture, mask.sign(), head.view)
        draft.note(smoothstep(mask, 0.1, 0.4), unsure)

    def _small(self, draft: Draft, part: Part, wishes: Wishes) -> None:
        head, gift = draft.head, wishes.gifts.get(part)
        old, new = wishes.outlines(part, head)
        if not new.isfinite().any():  # a frame in which the eyes are shut
            return
        own, donor = Worn(head, old), worn_by(gift.donor.head, part) if gift and gift.donor.head else None
        reshaping, teeth = Reshaping(part, own, new), None
        if part == "mouth" and reshaping.is_open():
            candidates = (each for each in (own, donor) if each and each.gap() >= _ENOUGH_TEETH * reshaping.gap())
            teeth = next(candidates, None) or worn_by(self._opened(head), part)
        amount = gift.amount * (self._texture == "donor") if gift else 0
        if donor and amount and part == "face":  # skin is matched by the landmarks, which hold only until the warp
            draft.picture = textured(draft.picture, reshaping, donor, amount)
        draft.picture, strength = reshaping.warp(draft.picture, teeth)
        if donor and amount and part != "face":
            draft.picture = textured(draft.picture, reshaping, donor, amount)
        mask = smoothstep(planes.read(strength, transform(invert(reshaping.view), head.places)), 0.05, 0.4)
        draft.note(mask, 0 * mask)


def _colours(surfaces: Tensor) -> Tensor:
    return torch.tensordot(PALETTE[[labels[0] for labels in SURFACES]].T / 255, surfaces, 1)
