"""Reshapes the brows, eyes, nose, mouth and jaw, by moving the photo's own pixels to a new outline."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.core.options import Part
from animator.face.topology import BROWS, LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP
from animator.ops.affine import compose, invert, transform, transform_pixel_centres
from animator.ops.curves import interp, smoothstep, soft_clamp
from animator.ops.splines import ThinPlateSpline
from animator.remixing import planes, shapes
from animator.remixing.classes import LABELS_OF, PARTS, Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.outlines import extract_outline
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.upright import grid

_EYES = [point for lids in (*UPPER_LIDS, *LOWER_LIDS) for point in lids[0][1::2]] + [33, 133, 362, 263]
_BROWS = [point for brow in BROWS for point in brow[5::2]]
_NOSE, _LIPS = [64, 98, 2, 327, 294, 4], UPPER_LIP[3][::2] + LOWER_LIP[3][1::2]
_PINNED: dict[Part, list[int]] = {  # the neighbours that must not move
    "eyebrows": [*_EYES, 168],
    "eyes": [*_BROWS, 168, 6],
    "nose": [133, 362, 168, *UPPER_LIP[3][1::2]],
    "mouth": [*_NOSE[:5], 117, 346, 132, 361, 58, 288],
    "face": [*_EYES[-4:], *_BROWS, *_NOSE, *_LIPS, 10, 67, 297],
}
_CHIN = [136, 149, 176, 152, 400, 378, 365]
_CHIN_SHARE = 0.7  # of the lower lip's drop as a mouth opens; the lip's own muscles do the rest
_REACHES: dict[Part, float] = {"mouth": 0.3, "face": 0.45}  # in eye spans; these two move the skin around them
_FREE_MOVE, _MOST_MOVE = 0.45, 0.7  # of the edit's reach; any more would fold the skin inside it
STIFFNESS = 3e-4  # the thin-plate splines' regularisation
_SHUT_GAP, _SHOWN_GAP = 0.006, 0.018  # between lips that meet, and lips that show their teeth


@dataclass(frozen=True)
class PartOutline:
    """The outline of one facial part of one head."""

    head: ParsedHead
    outline: Tensor  # in the part's window

    def spans(self, part: Part) -> Tensor:
        """Return the (curves, points, 2) outline in the upright view, in eye spans."""
        window = compose(shapes.FRAME, self.head.windows[PARTS.index(part)])
        frontal = self.head.frontal
        return transform(invert(frontal.frame), frontal.to_picture(transform(window, self.outline)))

    def gap(self) -> float:
        """Return the mean gap between a mouth's lips, in eye spans."""
        return _gap(self.spans("mouth"))


def part_outline(head: ParsedHead, part: Part, networks: RemixNetworks) -> PartOutline:
    """Return a head's outline of one part, as its genes decode it."""
    index = PARTS.index(part)
    return PartOutline(
        head, extract_outline(part, genes_of(head, networks).layers[index], head.window_landmarks[index])
    )


def reach_of(part: Part) -> float:
    """Return how far an edit goes past the part's old and new area, in eye spans. A mouth's area takes in the chin."""
    return _REACHES.get(part, planes.REACH)


def _gap(lips: Tensor) -> float:
    return float((lips[2] - lips[1])[2:-2].norm(dim=1).mean())


class PartWarp:
    """A thin-plate warp from a part's old outline to its new one, both upright and in eye spans."""

    def __init__(self, part: Part, own: PartOutline, new: Tensor) -> None:
        self.part, self.head = part, own.head
        self.old = own.spans(part)
        move = PartOutline(own.head, new).spans(part) - self.old
        size = move.norm(dim=2, keepdim=True) + 1e-6
        self._reach = reach_of(part)
        self.new = self.old + move * soft_clamp(size, _FREE_MOVE * self._reach, _MOST_MOVE * self._reach) / size
        self._visible = self.new.isfinite().all(2)

        self.zoom = PIXELS_PER_SPAN * (1 if part == "face" else 2)
        landmarks = transform(invert(own.head.frontal.frame), own.head.points[:, :2])
        pinned, self._chin = landmarks[_PINNED[part]], landmarks[_CHIN if part == "mouth" else []]
        self._pinned = pinned[torch.cdist(pinned, self.new[self._visible]).amin(1) > 0.02]
        both = torch.cat([self.old[self._visible], self.new[self._visible], self._chin])
        first, last = both.amin(0) - self._reach - 0.08, both.amax(0) + self._reach + 0.08
        self._grid = grid(first.tolist(), self.zoom)
        self.view = compose(own.head.frontal.frame, self._grid)
        self.spans = transform_pixel_centres(self._grid[None], *((last - first) * self.zoom).int().flip(0).tolist())[0]

    def _inside(self, curves: Tensor) -> Tensor:
        """Return how much of each pixel the curves enclose, taken two at a time, or one alone."""
        drawn = np.zeros(self.spans.shape[:2], np.uint8)
        for pair in curves.split(2):
            loop = transform(invert(self._grid), torch.cat([pair[0], *pair[1:].flip(1)])) - 0.5
            if loop.isfinite().all():
                cv2.fillPoly(drawn, [(loop * 16).round().int().numpy()], 255, cv2.LINE_AA, 4)
        return torch.from_numpy(drawn) / 255

    def area(self, curves: Tensor) -> Tensor:
        """Return the (h, w) boolean mask of what an outline of this part encloses."""
        return self._inside({"mouth": curves[::3], "nose": curves[:1]}.get(self.part, curves)) > 0.5

    def warp(self, picture: Tensor, teeth: PartOutline | None) -> tuple[Tensor, Tensor]:
        """Return the picture with the part reshaped, and the warp's (h, w) strength from 0 to 1."""
        head, whole = self.head, torch.ones(self.spans.shape[:2])
        shown = head.probability(LABELS_OF[self.part])
        positions = transform(head.frontal.frame, self.spans), self._places(slice(None), whole)
        before, after = (planes.sample_at(shown, head.on_canvas(places)) > 0.5 for places in positions)
        # Only what is seen of the part counts, and of the face only what is near its outline.
        area = before | (self.area(self.new) if self.part == "mouth" else after)
        outlined = self.area(self.old) | self.area(self.new)
        distance = planes.distance_to(area, self.zoom).maximum(planes.distance_to(outlined, self.zoom) - 0.04)
        if self.part == "mouth":
            chin = self._inside(torch.stack([self.old[3], self._chin])) > 0.5
            distance = distance.minimum(planes.distance_to(chin, self.zoom))
        strength = (1 - distance / self._reach).clamp(min=0)
        strength = strength.lerp(smoothstep(strength, 0, 1), 0.5)
        if self.part != "mouth":
            layers = [WarpedLayer(None, self._places(slice(None), strength), whole)]
        else:
            # Lips that part or meet tear the picture, so each has a warp of its own.
            below = self._below(self.new[1:3].mean(0))
            lips = (slice(2), 1 - below), (slice(2, 4), below)
            layers = [WarpedLayer(None, self._places(lip, strength), gain) for lip, gain in lips]
        cover = (strength > 0).float()
        composite = Composite(torch.zeros(3, *cover.shape), layers) * cover
        if teeth is not None:
            composite = self._with_teeth(composite, teeth)
        return composite.over(picture, cover, self.view), strength

    def _places(self, curves: slice, strength: Tensor) -> Tensor:
        seen, old, new = self._visible[curves], self.old[curves], self.new[curves]
        moves = torch.cat([(old - new)[seen], 0 * self._pinned])
        known = torch.cat([new[seen], self._pinned])
        if self.part == "mouth":  # the two lips must agree at the corners, and past them
            ends = [each[:, [0, -1]].mean(0) for each in (self.old, self.new)]
            outwards = ends[1] + torch.tensor([[-0.06, 0], [0.06, 0]])
            drop = _CHIN_SHARE * (self.new - self.old)[1:3, 2:-2].mean(1).diff(dim=0) * torch.tensor([0, 1])
            known = torch.cat([known, outwards, self._chin + drop])
            moves = torch.cat([moves, 0.8 * (ends[0] - ends[1]), -drop.expand_as(self._chin)])
        most = _MOST_MOVE * self._reach
        field = ThinPlateSpline(known, moves, STIFFNESS)(self.spans).clamp(-most, most)
        return transform(self.head.frontal.frame, self.spans + field * strength[..., None])

    def _below(self, curve: Tensor) -> Tensor:
        x, y = self.spans.unbind(2)
        level = interp(x[0], *curve.T)
        beyond = (curve[0, 0] - x).maximum(x - curve[-1, 0]).clamp(min=0)
        return smoothstep((y - level) / (0.005 + beyond), -1, 1)

    def gap(self) -> float:
        """Return the mean gap between the new lips, in eye spans."""
        return _gap(self.new)

    def is_open(self) -> bool:
        """Return whether the new lips are parted."""
        return self.gap() > _SHUT_GAP

    def _with_teeth(self, lips: Composite, teeth: PartOutline) -> Composite:
        theirs = teeth.spans("mouth")[1:3]
        opening = self._inside(self.new[1:3]) * float(smoothstep(torch.tensor(self.gap()), _SHUT_GAP, _SHOWN_GAP))
        opening = torch.from_numpy(cv2.GaussianBlur(opening.numpy(), (0, 0), 0.8))
        places = ThinPlateSpline(self.new[1:3].flatten(0, 1), theirs.flatten(0, 1), 10 * STIFFNESS)(self.spans)
        light = (_skin_colour(self.head) / _skin_colour(teeth.head)).clamp(0.3, 2)
        light = (light.mean() ** 0.3 * (light / light.mean()) ** 0.5 * light.mean().clamp(max=1) ** 0.2)[:, None, None]
        inside = WarpedLayer(teeth.head.picture, transform(teeth.head.frontal.frame, places), opening * light)
        return lips * (1 - opening) + Composite(0 * lips.paint, [inside])


def _skin_colour(head: ParsedHead) -> Tensor:
    weights = head.probability([Label.SKIN, Label.NOSE]) * head.on_photo + 1e-6
    return (head.colours * weights).sum((1, 2)) / weights.sum() + 0.02
