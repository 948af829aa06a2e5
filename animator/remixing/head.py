"""A head whose pixels have been classified."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.parser import STRIDE
from animator.ops.regions import connected_to
from animator.remixing import planes, shapes
from animator.remixing.canvas import HeadCanvas
from animator.remixing.classes import UNKNOWN, Label
from animator.remixing.hair_matte import hair_matte

_NEVER_HAIR = [each for each in Label if Label.SKIN < each < Label.HAIR] + [Label.GLASSES]
LOOSE = 0.4  # the opacity from which loose strands count as hair


@dataclass(frozen=True, eq=False)
class ParsedHead(HeadCanvas):
    """A head's canvas, with the class of each pixel."""

    colours: Tensor  # (3, h, w) from 0 to 1
    logits: Tensor  # (classes, h / STRIDE, w / STRIDE)
    windows: Tensor  # (parts, 2, 3) where each part lies in the frontal view
    device: torch.device  # where its matte is refined

    @functools.cached_property
    def probabilities(self) -> Tensor:
        """The (classes, h, w) probabilities on the canvas."""
        return functional.interpolate(self.logits[None], scale_factor=STRIDE, mode="bilinear")[0].softmax(0)

    def probability(self, labels: list[Label]) -> Tensor:
        """Return the (h, w) probability that a pixel has any of these classes."""
        return self.probabilities[labels].sum(0)

    def area(self, labels: list[Label]) -> Tensor:
        """Return the (h, w) boolean mask of the photo's pixels that have one of these classes."""
        return (self.probability(labels) > 0.5) & self.on_photo

    @functools.cached_property
    def hair(self) -> Tensor:
        """The hair's (h, w) alpha matte, from 0 to 1."""
        share, person = self.probability([Label.HAIR]), 1 - self.probability([Label.BACKGROUND])
        opacity = hair_matte(self.colours, share, person, self.device) * (1 - self.probability(_NEVER_HAIR))
        return opacity * connected_to(opacity > 0.03, share > 0.5)

    def labels_at(self, places: Tensor) -> Tensor:
        """Return uint8 classes at (h, w, 2) positions in the picture. Past the canvas there is only background."""
        at = self.on_canvas(places)
        (x, y), (height, width) = at.unbind(2), self.on_photo.shape
        inside = (x > 0) & (x < width) & (y > 0) & (y < height)
        return torch.where(
            self.contains(places), planes.sample_at(self.logits, at / STRIDE).max(0)[1].byte() * inside, UNKNOWN
        )

    @functools.cached_property
    def window_landmarks(self) -> Tensor:
        """The (parts, 478, 2) frontal landmarks in each part's window."""
        return shapes.in_windows(self.frontal.points, self.windows)

    @functools.cached_property
    def flagged_labels(self) -> Tensor:
        """The (SIDE, SIDE) frontal label map, with the region flags of `shapes.flagged`."""
        return shapes.flagged(self.labels_at(self.frontal_places), self.frontal.points)

    @property
    def frontal_labels(self) -> Tensor:
        """The (SIDE, SIDE) label map, turned to the front."""
        return shapes.unflagged(self.flagged_labels)
