"""Label maps that users have edited: which class each pixel has, and which shapes that asks for."""

import functools
from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.options import Part
from animator.remixing import body, planes, shapes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import LABELS_OF, PALETTE, PARTS, UNKNOWN, Label, class_mask, colourise, labels_at
from animator.remixing.gene_mix import PartTransfer
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.outlines import extract_outline
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.parsing import label_map
from animator.remixing.surfaces import FACE, SURFACES, complete_surfaces

_TOLERANCE = 45  # the distance in 8-bit RGB within which a colour counts as a class's
_WIDEST_BLUR = 0.12  # eye spans; a patch of an unknown colour that is thicker than this is no soft edge
_LEAST_CHANGE = 0.002  # square eye spans; a part with less repainted is left alone
_SIDE = 64  # pixels across the window in which an outline is traced
_FEATURES: list[Part] = ["eyebrows", "eyes", "nose", "mouth"]


@functools.cache
def _classes_by_colour() -> Tensor:
    levels = torch.arange(4.0, 256, 8)
    distances, nearest = torch.cdist(torch.cartesian_prod(levels, levels, levels), PALETTE.float()).min(1)
    return torch.where(distances < _TOLERANCE, nearest, UNKNOWN).byte()


def read_labels(colours: Tensor, parsed: Tensor, span: float, name: str) -> Tensor:
    """Return the (H, W) classes of a painted RGB or RGBA map. Where it is unchanged or transparent, `parsed` stays."""
    if colours.shape[:2] != parsed.shape:
        sizes = [f"{each.shape[1]} x {each.shape[0]}" for each in (colours, parsed)]
        remedy = "Paint on the map that `animate parse` makes of that photo, and keep its size"
        raise AnimatorError(f"{name} is {sizes[0]} pixels, but the photo is {sizes[1]}. {remedy}.")
    red, green, blue = (colours[..., channel].int() >> 3 for channel in range(3))
    labels = _classes_by_colour()[red << 10 | green << 5 | blue]
    # Compression smears thin parts, but leaves the colours around them right on average.
    maps = colours[..., :3], colourise(parsed)
    given, original = (cv2.GaussianBlur(each.contiguous().numpy(), (0, 0), 1.5) for each in maps)
    is_kept = torch.from_numpy(cv2.absdiff(given, original)).amax(2) < _TOLERANCE
    if colours.shape[2] == 4:
        is_kept = colours[..., 3] < 128
    labels = torch.where(is_kept, parsed, labels)
    if (unsure := labels == UNKNOWN).any():  # soft edges and compression: each pixel joins the nearest sure one
        kind = cv2.DIST_LABEL_PIXEL
        distances, nearest = cv2.distanceTransformWithLabels(unsure.byte().numpy(), cv2.DIST_L2, 3, labelType=kind)
        if unsure.all() or distances.max() > _WIDEST_BLUR * span + 2:
            y, x = np.unravel_index(distances.argmax(), distances.shape)
            colour, remedy = bytes(colours[y, x, :3].tolist()).hex(), "Pick colours from the map"
            raise AnimatorError(f"{name} has the colour #{colour} at {x}, {y}, which is no class. {remedy}.")
        labels = labels[~unsure][torch.from_numpy(nearest) - 1]
    return labels


class PaintedShape:
    """The `TargetShape` that a user's painted label map asks for."""

    def __init__(self, head: ParsedHead, colours: Tensor, name: str, networks: RemixNetworks) -> None:
        self.transfers: Mapping[Part, PartTransfer] = {}
        parsed, self._networks = label_map(head, networks), networks
        self._maps = parsed, read_labels(colours, parsed, head.frontal.span, name)
        self._before, self._after = (labels_at(each, head.places) for each in self._maps)
        # An edge that has only been smoothed, or saved again, is not an edit.
        differs = (self._before != self._after).byte().numpy()
        self._changed = torch.from_numpy(cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))).bool()
        for worn in (Label.GLASSES, Label.HAT, Label.EARRINGS):
            others: list[Label] = [each for each in Label if each not in (worn, Label.HAIR)]
            if self._swapped([worn], others) > 5 * _LEAST_CHANGE:
                remedy = f"Only {', '.join(PARTS)} can be reshaped"
                raise AnimatorError(f"{name} changes the {worn.name.lower()}. {remedy}.")
        outside, figure, clothes = [Label.BACKGROUND], LABELS_OF["body"], [Label.CLOTHES]
        changes: dict[Part, float] = {
            "hair": self._swapped([Label.HAIR], list(Label)),
            **{part: self._swapped(LABELS_OF[part], [*FACE]) for part in _FEATURES},
            "face": self._swapped([Label.SKIN], outside + figure),
            "body": self._swapped(figure, outside) + self._swapped(clothes, [Label.NECK]),
        }
        self.parts = [part for part, area in changes.items() if area > _LEAST_CHANGE]
        for part in set(self.parts) & {*_FEATURES, "face"}:
            before, after = self.outlines(part, head)
            if (before.isnan() != after.isnan()).any():
                raise AnimatorError(f"{name} adds or erases the {part}, which can only be reshaped. Undo that.")

    def _swapped(self, first: list[Label], second: list[Label]) -> float:
        """Return the area, in square eye spans, that was repainted from either set of classes to the other."""
        maps = self._before, self._after
        went = [class_mask(one, first) & class_mask(other, second) for one, other in (maps, maps[::-1])]
        return float(((went[0] | went[1]) & self._changed).sum() / PIXELS_PER_SPAN**2)

    def outlines(self, part: Part, head: ParsedHead) -> tuple[Tensor, Tensor]:
        """Return a facial part's outlines in the parsed map and in the painted one."""
        codes = (shapes.flagged(labels_at(each, head.frontal_places), head.frontal.points) for each in self._maps)
        layers = (shapes.layers_of(each, head.windows, _SIDE)[PARTS.index(part)] for each in codes)
        before, after = (
            extract_outline(part, each, head.window_landmarks[PARTS.index(part)], exact=True) for each in layers
        )
        return before, after

    def hair(self, head: ParsedHead, own: Tensor, lent: Tensor | None) -> Tensor:
        """Return the (h, w) signed distance to the hair as painted."""
        return planes.signed_distance(torch.where(self._changed, self._after == Label.HAIR, own > 0.5))

    def _surfaces(self, guessed: Tensor) -> Tensor:
        painted = torch.stack([class_mask(self._after, labels) for labels in SURFACES]).float()
        return planes.blur(guessed.lerp(painted, painted.sum(0) * self._changed), 0.012)

    def body(self, head: ParsedHead, own: Tensor, donor: AlignedDonor | None) -> Tensor:
        """Return the (2, h, w) signed distances to the figure and the clothes as painted."""
        return body.signed_distances(self._surfaces(body.surfaces(head, self._networks)))

    def under_hair(self, head: ParsedHead, removed: Tensor, hair: Tensor) -> Tensor:
        """Return the (6, h, w) weights of the surfaces in the `removed` area: as painted, or else as completed."""
        return self._surfaces(complete_surfaces(head, genes_of(head, self._networks), removed, hair, self._networks))

    def colour_map(self, head: ParsedHead) -> Tensor:
        """Return the painted map on the canvas, as (3, h, w) colours from 0 to 1."""
        return planes.blur(colourise(self._after).permute(2, 0, 1) / 255, 0.012)
