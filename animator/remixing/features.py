"""Reshapes the brows, eyes, nose, mouth and jaw, by moving the photo's own pixels to a new outline."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.curves import interpolated, saturate, smoothstep
from animator.options import Part
from animator.remixing import planes, shapes
from animator.remixing.backdrop import faces_away
from animator.remixing.classes import LABELS_OF, PARTS, Label
from animator.remixing.collage import Collage, Layer
from animator.remixing.head import Head
from animator.remixing.hints import PIXELS_PER_SPAN
from animator.remixing.outlines import mirrored, outline
from animator.remixing.upright import chained, grid
from animator.rendering.layers import spread
from animator.sampling import crop, invert, map_pixels, transform
from animator.splines import Spline
from animator.topology import BROWS, LOWER_LIDS, LOWER_LIP, NOSE_TIP, UPPER_LIDS, UPPER_LIP

_EYES = [point for lids in (*UPPER_LIDS, *LOWER_LIDS) for point in lids[0][1::2]] + [33, 133, 362, 263]
_BROWS = [point for brow in BROWS for point in brow[5::2]]
_NOSE, _LIPS = [64, 98, 2, 327, 294, 4], UPPER_LIP[3][::2] + LOWER_LIP[3][1::2]
_HELD: dict[Part, list[int]] = {  # the neighbours that must not move
    "eyebrows": [*_EYES, 168],
    "eyes": [*_BROWS, 168, 6],
    "nose": [133, 362, 168, *UPPER_LIP[3][1::2]],
    "mouth": [*_NOSE[:5], 152],
    "face": [*_EYES[-4:], *_BROWS, *_NOSE, *_LIPS, 10, 67, 297],
}
_FREE_MOVE, _MOST_MOVE = 0.08, 0.125  # in eye spans; any more would fold the skin inside the edit's reach
_STIFFNESS = 3e-4
_SHUT_GAP, _SHOWN_GAP = 0.006, 0.018  # between lips that meet, and lips that show their teeth
_RIMS: dict[Part, float] = {"eyebrows": 0.07, "eyes": 0.06, "nose": 0.1, "mouth": 0.04}  # of a donor's texture


@dataclass(frozen=True)
class Worn:
    """A part as some head has it."""

    head: Head
    outline: Tensor  # in the part's window

    def spans(self, part: Part) -> Tensor:
        """The outline in the upright view, in eye spans."""
        window = chained(shapes.FRAME, self.head.windows[PARTS.index(part)])
        frontal = self.head.frontal
        return transform(invert(frontal.frame), frontal.to_picture(transform(window, self.outline)))

    def gap(self) -> float:
        return _gap(self.spans("mouth"))


def worn_by(head: Head, part: Part) -> Worn:
    return Worn(head, outline(part, head.decoded.layers[PARTS.index(part)], head.marks[PARTS.index(part)]))


def _gap(lips: Tensor) -> float:
    return float((lips[2] - lips[1])[2:-2].norm(dim=1).mean())


class Reshaping:
    def __init__(self, part: Part, own: Worn, new: Tensor) -> None:
        self._part, self._head, self._own = part, own.head, own
        self._old = own.spans(part)
        move = Worn(own.head, new).spans(part) - self._old
        size = move.norm(dim=2, keepdim=True) + 1e-6
        room = 0.7 if part == "face" else 1  # the neck follows the jaw, and would show a step
        self._new = self._old + move * saturate(size, _FREE_MOVE * room, _MOST_MOVE * room) / size
        self._seen = self._new.isfinite().all(2)

        self._zoom = PIXELS_PER_SPAN * (1 if part == "face" else 2)
        held = transform(invert(own.head.frontal.frame), own.head.points[_HELD[part], :2])
        self._held = held[torch.cdist(held, self._new[self._seen]).amin(1) > 0.02]
        both = torch.cat([self._old[self._seen], self._new[self._seen], held])
        first, last = both.amin(0) - 0.25, both.amax(0) + 0.25
        self._grid = grid(first.tolist(), self._zoom)
        self.view = chained(own.head.frontal.frame, self._grid)
        self._spans = map_pixels(self._grid[None], *((last - first) * self._zoom).int().flip(0).tolist())[0]

    def _inside(self, curves: Tensor) -> Tensor:
        """How much of each pixel the curves enclose, taken two at a time, or one alone."""
        drawn = np.zeros(self._spans.shape[:2], np.uint8)
        for pair in curves.split(2):
            loop = transform(invert(self._grid), torch.cat([pair[0], *pair[1:].flip(1)])) - 0.5
            if loop.isfinite().all():
                cv2.fillPoly(drawn, [(loop * 16).round().int().numpy()], 255, cv2.LINE_AA, 4)
        return torch.from_numpy(drawn) / 255

    def _area(self, curves: Tensor) -> Tensor:
        return self._inside(curves[[0, 3]] if self._part == "mouth" else curves) > 0.5

    def _in_picture(self, head: Head, spans: Tensor) -> Tensor:
        return transform(head.frontal.frame, spans)

    def warp(self, picture: Tensor, teeth: Worn | None) -> tuple[Tensor, Tensor]:
        """The picture with the part reshaped, and the (h, w) area that was worked on."""
        head, whole = self._head, torch.ones(self._spans.shape[:2])
        shown = head.share(LABELS_OF[self._part])
        before, after = (
            planes.read(shown, head.on_canvas(places)) > 0.5
            for places in (self._in_picture(head, self._spans), self._places(slice(None), whole))
        )
        # Only what is seen of the part counts, and of the face only what is near its outline.
        area = before | (self._area(self._new) if self._part == "mouth" else after)
        distance = planes.distance_to(area, self._zoom).maximum(
            planes.distance_to(self._area(self._old) | self._area(self._new), self._zoom) - 0.04
        )
        strength = (1 - distance / planes.REACH).clamp(min=0)
        strength = strength.lerp(smoothstep(strength, 0, 1), 0.5)
        if self._part != "mouth":
            layers = [Layer(None, self._places(slice(None), strength), whole)]
        else:
            # Lips that part or meet tear the picture, so each has a warp of its own.
            below = self._below(self._new[1:3].mean(0))
            layers = [
                Layer(None, self._places(lip, strength), gain)
                for lip, gain in ((slice(2), 1 - below), (slice(2, 4), below))
            ]
        cover = (strength > 0).float()
        collage = Collage(torch.zeros(3, *cover.shape), layers) * cover
        if teeth is not None:
            collage = self._with_teeth(collage, teeth)
        return collage.over(picture, cover, self.view), strength

    def _places(self, curves: slice, strength: Tensor) -> Tensor:
        seen, old, new = self._seen[curves], self._old[curves], self._new[curves]
        moves = torch.cat([(old - new)[seen], 0 * self._held])
        known = torch.cat([new[seen], self._held])
        if self._part == "mouth":  # the two lips must agree at the corners, and past them
            ends = [each[:, [0, -1]].mean(0) for each in (self._old, self._new)]
            outwards = ends[1] + torch.tensor([[-0.06, 0], [0.06, 0]])
            known, moves = torch.cat([known, outwards]), torch.cat([moves, 0.8 * (ends[0] - ends[1])])
        field = Spline(known, moves, _STIFFNESS)(self._spans).clamp(-_MOST_MOVE, _MOST_MOVE)
        return self._in_picture(self._head, self._spans + field * strength[..., None])

    def _below(self, curve: Tensor) -> Tensor:
        x, y = self._spans.unbind(2)
        level = interpolated(x[0], *curve.T)
        beyond = (curve[0, 0] - x).maximum(x - curve[-1, 0]).clamp(min=0)
        return smoothstep((y - level) / (0.005 + beyond), -1, 1)

    def gap(self) -> float:
        return _gap(self._new)

    def is_open(self) -> bool:
        return self.gap() > _SHUT_GAP

    def _with_teeth(self, lips: Collage, teeth: Worn) -> Collage:
        theirs = teeth.spans("mouth")[1:3]
        opening = self._inside(self._new[1:3]) * float(smoothstep(torch.tensor(self.gap()), _SHUT_GAP, _SHOWN_GAP))
        opening = torch.from_numpy(cv2.GaussianBlur(opening.numpy(), (0, 0), 0.8))
        places = Spline(self._new[1:3].flatten(0, 1), theirs.flatten(0, 1), 10 * _STIFFNESS)(self._spans)
        light = (skin_colour(self._head) / skin_colour(teeth.head)).clamp(0.3, 2)
        light = (light.mean() ** 0.3 * (light / light.mean()) ** 0.5 * light.mean().clamp(max=1) ** 0.2)[:, None, None]
        inside = Layer(teeth.head.picture, self._in_picture(teeth.head, places), opening * light)
        return lips * (1 - opening) + Collage(0 * lips.paint, [inside])

    def textured(self, picture: Tensor, donor: Worn, amount: float) -> Tensor:
        """With the donor's own pixels inside the new outline, in the receptor's light."""
        theirs, head = donor.spans(self._part), self._head
        if is_mirrored := faces_away(head, donor.head):
            theirs = mirrored(self._part, theirs) * torch.tensor([-1, 1])
        if self._part in ("nose", "face"):  # these look too different from another side
            turns = [each.frontal.angles[0].abs() for each in (head, donor.head)]
            amount *= float(smoothstep((turns[0] - turns[1]).abs(), 0.6, 0.25))
        seen = self._seen & theirs.isfinite().all(2)
        known, wanted = self._new[seen], theirs[seen]
        here = self._in_picture(head, self._spans)
        if self._part == "nose":  # its tip is inside its outline
            tips = [transform(invert(each.frontal.frame), each.points[[NOSE_TIP], :2]) for each in (head, donor.head)]
            known, wanted = (
                torch.cat([known, tips[0] + (self._new - self._old)[0, 5:8].mean(0)]),
                torch.cat([wanted, tips[1]]),
            )
        if self._part == "face":
            places = head.frontal.onto(donor.head.frontal, here, mirrored=is_mirrored)
        else:
            places = self._in_picture(
                donor.head, self._spans + Spline(known, wanted - known, 10 * _STIFFNESS)(self._spans)
            )
        at, their_at = head.on_canvas(here), donor.head.on_canvas(places)
        allowed = [Label.SKIN, *LABELS_OF[self._part]] + [Label.NOSE] * (self._part != "face")
        usable = planes.read(head.share(allowed), at) * planes.read(donor.head.share(allowed), their_at)
        inside = self._area(torch.where(seen[..., None], self._new, torch.nan))
        usable = usable * planes.widened(
            planes.read(head.share(LABELS_OF[self._part]), at) > 0.5,
            0.12 * self._zoom / PIXELS_PER_SPAN,
            0.18 * self._zoom / PIXELS_PER_SPAN,
        )
        if self._part == "face":
            inner = smoothstep(planes.distance_to(usable < 0.7, self._zoom), 0, 0.3)
            cover, rim = (
                smoothstep(planes.distance_to(usable < 0.7, self._zoom), 0.01, 0.1),
                (usable > 0.7) & (inner < 0.3),
            )
        else:
            outside = planes.distance_to(inside, self._zoom)
            cover = smoothstep(outside, _RIMS[self._part], 0) * smoothstep(usable, 0.3, 0.8)
            inner, rim = 0 * cover, (usable > 0.7) & (outside > _RIMS[self._part] / 2) & (outside < 0.15)
        ours = crop(picture[None], self.view[None], *cover.shape)[0]
        ratio = ((ours + 0.03) / (planes.read(donor.head.colours, their_at) + 0.03)).log()
        light = (planes.blurred(spread(ratio, rim.float()), 0.04) * (1 - 0.45 * inner)).exp()
        if self._part == "eyes":  # whites and irises are not darker on darker skin
            light = light.lerp(light.mean(0) ** 0.5, planes.blurred(inside, 0.02))
        cover = cover * amount
        return Collage(0 * ours, [Layer(donor.head.picture, places, light * cover)]).over(picture, cover, self.view)


def skin_colour(head: Head) -> Tensor:
    weights = head.share([Label.SKIN, Label.NOSE]) * head.on_photo + 1e-6
    return (head.colours * weights).sum((1, 2)) / weights.sum() + 0.02
