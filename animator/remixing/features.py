"""Reshapes the brows, eyes, nose, mouth and jaw, by moving the photo's own pixels to a new outline."""

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.core.options import Part
from animator.face.topology import BROWS, IRISES, LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP
from animator.ops.affine import compose, invert, transform, transform_pixel_centres
from animator.ops.curves import interp, smoothstep, soft_clamp
from animator.ops.splines import ThinPlateSpline
from animator.remixing import planes, shapes
from animator.remixing.classes import PARTS, Label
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
    "eyebrows": [*_EYES, 168, 247, 226, 467, 446],
    "eyes": [*_BROWS, 168, 6],
    "nose": [133, 362, 168, *UPPER_LIP[3][1::2]],
    "mouth": [*_NOSE[:5], 117, 346, 132, 361, 58, 288],
    "face": [*_EYES[-4:], *_BROWS, *_NOSE, *_LIPS, 10, 67, 297],
}
_CHIN = [136, 149, 176, 152, 400, 378, 365]
_CHIN_SHARE = 0.7  # of the lower lip's drop as a mouth opens; the lip's own muscles do the rest
_REACHES: dict[Part, float] = {"mouth": 0.3, "face": 0.45}  # in eye spans; these two move the skin around them
_MOST_MOVE = 0.7  # of the edit's reach, or of the way to a neighbour; any more would fold the skin
_FREE_MOVE = 0.6  # of that limit
_LASHES = 0.008  # eye spans inside the lids, that may still have their colour
STIFFNESS = 3e-4  # the thin-plate splines' regularisation
SHUT_GAP, _SHOWN_GAP = 0.006, 0.018  # between lips that meet, and lips that show their teeth


def part_outline(head: ParsedHead, part: Part, networks: RemixNetworks) -> Tensor:
    """Return a head's outline of one part in its window, as its genes decode it."""
    index = PARTS.index(part)
    return extract_outline(part, genes_of(head, networks).layers[index], head.window_landmarks[index])


class PartOutline:
    """One part of one head, whose outline is given in its window. Its `curves` are upright, and in eye spans."""

    def __init__(self, head: ParsedHead, part: Part, outline: Tensor) -> None:
        frontal = transform(compose(shapes.FRAME, head.windows[PARTS.index(part)]), outline)
        self.head, self.curves = head, transform(invert(head.frontal.frame), head.frontal.to_picture(frontal))


def lip_gap(lips: Tensor) -> float:
    """Return the mean gap between the inner two of a mouth's four curves."""
    return float((lips[2] - lips[1])[3:-3].norm(dim=1).mean())


class PartWarp:
    """A thin-plate warp from a part's `old` curves to its `new` ones, both upright and in eye spans."""

    def __init__(self, head: ParsedHead, part: Part, old: Tensor, new: Tensor) -> None:
        self.head, self.part, self._reach = head, part, _REACHES.get(part, planes.REACH)
        self.old, new = PartOutline(head, part, torch.stack([old, new])).curves
        self._seen = new.isfinite().all(2)
        self._landmarks = transform(invert(head.frontal.frame), head.points[:, :2])
        pinned, self._chin = self._landmarks[_PINNED[part]], self._landmarks[_CHIN if part == "mouth" else []]
        room = torch.cdist(self.old, pinned).amin(2, keepdim=True).clamp(1e-3, self._reach)
        size, most = (new - self.old).norm(dim=2, keepdim=True) + 1e-6, _MOST_MOVE * room
        self.new = self.old.lerp(new, soft_clamp(size, _FREE_MOVE * most, most) / size)
        self._pinned = pinned[torch.cdist(pinned, self.new[self._seen]).amin(1) > 0.02]

        self.zoom = PIXELS_PER_SPAN * {"face": 1, "eyes": 2}.get(part, 1.5)
        first, last = torch.cat([self.old[self._seen], self.new[self._seen], self._chin]).aminmax(dim=0)
        self._grid = grid((first - self._reach).tolist(), self.zoom)
        width, height = ((last - first + 2 * self._reach) * self.zoom).ceil().int().tolist()
        self.view = compose(head.frontal.frame, self._grid)
        self.spans = transform_pixel_centres(self._grid[None], height, width)[0]

    def inside(self, curves: Tensor) -> Tensor:
        """Return how much of each pixel an outline of this part encloses, from 0 to 1."""
        drawn = np.zeros(self.spans.shape[:2], np.uint8)
        for blob in curves.chunk(2 if self.part in ("eyes", "eyebrows") else 1):
            loop = blob[0] if self.part in ("nose", "face") else torch.cat([blob[0], blob[-1].flip(0)])
            loop = transform(invert(self._grid), loop) - 0.5
            if loop.isfinite().all():
                cv2.fillPoly(drawn, [(loop * 16).round().int().numpy()], 255, cv2.LINE_AA, 4)
        return torch.from_numpy(drawn) / 255

    def warp(self, picture: Tensor, teeth: PartOutline | None = None) -> tuple[Tensor, Tensor]:
        """Return the picture with the part reshaped, and the warp's (h, w) strength from 0 to 1."""
        area = self.inside(self.old) + self.inside(self.new)
        if self.part == "mouth":
            area += self.inside(torch.stack([self.old[3, 2:-2], self._chin]))
        strength = (1 - planes.distance_to(area > 0.5, self.zoom) / self._reach).clamp(min=0)
        strength, cover = strength.lerp(smoothstep(strength, 0, 1), 0.5), (strength > 0).float()
        eyes = (0, 1) if self.part == "eyes" and self._seen.all() else ()
        inner = [self._half_iris(side, sign) for side in eyes for sign in (-1, 1)]
        inner += [self._teeth(teeth)] if teeth else []
        if self.part == "mouth":
            layers = self._lips(strength, cover * (1 - self._opening()) if teeth else cover)
        else:
            gain = cover - sum(each.gain for each in inner)
            layers = [self._layer(self.old[self._seen], self.new[self._seen], strength, gain)]
        return Composite(torch.zeros(3, *cover.shape), layers + inner).over(picture, cover, self.view), strength

    def _layer(self, old: Tensor, new: Tensor, strength: Tensor, gain: Tensor) -> WarpedLayer:
        moves, most = torch.cat([old - new, 0 * self._pinned]), _MOST_MOVE * self._reach
        stiffness = STIFFNESS * (30 if self.part == "face" else 1)  # or a jaw gets lumps
        field = ThinPlateSpline(torch.cat([new, self._pinned]), moves, stiffness)(self.spans).clamp(-most, most)
        return WarpedLayer(None, transform(self.head.frontal.frame, self.spans + field * strength[..., None]), gain)

    def _half_iris(self, side: int, sign: int) -> WarpedLayer:
        """The iris moves without stretching. What the old lids hid of it is taken from as far out, but to the side."""
        old, new = (each.chunk(2)[side] for each in (self.old, self.new))
        centre, *rim = self._landmarks[IRISES[side] : IRISES[side] + 5]
        offsets = self.spans - centre - (new - old).mean((0, 1))
        top, bottom = (interp(offsets[0, :, 0] + centre[0], *lid.T) - centre[1] for lid in old)
        y, distance = offsets[..., 1].clamp(top + _LASHES, bottom - _LASHES), offsets.norm(dim=2)
        x = (distance**2 - y**2).clamp(min=0).sqrt() * sign
        depth = planes.distance_to(self.inside(self.new) < 0.5, self.zoom)
        gain = smoothstep(depth, 0, 2 * _LASHES) * smoothstep(distance / (rim[0] - centre).norm(), 1.8, 1.3)
        gain = gain * smoothstep(sign * offsets[..., 0] * self.zoom, -0.5, 0.5)
        return WarpedLayer(None, transform(self.head.frontal.frame, centre + torch.stack([x, y], 2)), gain)

    def _lips(self, strength: Tensor, cover: Tensor) -> list[WarpedLayer]:
        """Lips that part or meet tear the picture, so each has a warp of its own. They agree past the corners."""
        (x, y), line = self.spans.unbind(2), self.new[1:3].mean(0)
        beyond = (line[0, 0] - x).maximum(x - line[-1, 0]).clamp(min=0)
        below = smoothstep((y - interp(x[0], *line.T)) / (0.005 + beyond), -1, 1)
        before, after = (each[:, [0, -1]].mean(0) for each in (self.old, self.new))
        cheeks = after + torch.tensor([[-0.06, 0], [0.06, 0]])
        drop = torch.tensor([0, _CHIN_SHARE * (lip_gap(self.new) - lip_gap(self.old))])
        shared = torch.cat([cheeks + 0.8 * (before - after), self._chin]), torch.cat([cheeks, self._chin + drop])
        lips = zip(self.old.view(2, -1, 2), self.new.view(2, -1, 2), (1 - below, below), strict=True)
        return [
            self._layer(torch.cat([old, shared[0]]), torch.cat([new, shared[1]]), strength, share * cover)
            for old, new, share in lips
        ]

    def _opening(self) -> Tensor:
        shown = smoothstep(torch.tensor(lip_gap(self.new)), SHUT_GAP, _SHOWN_GAP)
        return torch.from_numpy(cv2.GaussianBlur(self.inside(self.new[1:3]).numpy(), (0, 0), 0.6)) * shown

    def _teeth(self, teeth: PartOutline) -> WarpedLayer:
        spline = ThinPlateSpline(self.new[1:3].flatten(0, 1), teeth.curves[1:3].flatten(0, 1), 10 * STIFFNESS)
        light = torch.ones(3) if teeth.head is self.head else _skin_colour(self.head) / _skin_colour(teeth.head)
        light = light.clamp(0.3, 2)
        light = (light.mean() ** 0.3 * (light / light.mean()) ** 0.5 * light.mean().clamp(max=1) ** 0.2)[:, None, None]
        places = transform(teeth.head.frontal.frame, spline(self.spans))
        return WarpedLayer(teeth.head.picture, places, self._opening() * light)


def _skin_colour(head: ParsedHead) -> Tensor:
    return head.colours[:, head.area([Label.SKIN, Label.NOSE])].mean(1).nan_to_num() + 0.02
