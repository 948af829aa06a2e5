"""What a pixel of a portrait can be, and the seven parts that these classes make up."""

from enum import IntEnum

import torch
from torch import Tensor

from animator.core.options import Part


class Label(IntEnum):
    """The face parser's classes."""

    BACKGROUND = 0
    SKIN = 1
    EARS = 2
    NOSE = 3
    EYEBROWS = 4
    EYES = 5
    UPPER_LIP = 6
    LOWER_LIP = 7
    TEETH = 8  # all that the lips enclose
    HAIR = 9
    NECK = 10
    CLOTHES = 11
    GLASSES = 12
    HAT = 13
    EARRINGS = 14


UNKNOWN = 255  # past a photo's edge

# Where two classes meet, the mix of their colours is far from every other.
PALETTE = torch.tensor(
    [
        (0, 0, 0),
        (255, 200, 150),
        (255, 128, 0),
        (255, 255, 0),
        (128, 0, 255),
        (0, 255, 255),
        (255, 0, 0),
        (255, 0, 255),
        (255, 255, 255),
        (0, 0, 255),
        (128, 255, 128),
        (0, 255, 0),
        (0, 128, 128),
        (128, 0, 64),
        (128, 128, 0),
    ],
    dtype=torch.uint8,
)

LABELS_OF: dict[Part, list[Label]] = {
    "hair": [Label.HAIR],
    "eyebrows": [Label.EYEBROWS],
    "eyes": [Label.EYES],
    "nose": [Label.NOSE],
    "mouth": [Label.UPPER_LIP, Label.LOWER_LIP, Label.TEETH],
    "face": [Label.SKIN, Label.EARS],
    "body": [Label.NECK, Label.CLOTHES],
}
PARTS = list(LABELS_OF)


def class_mask(labels: Tensor, wanted: list[Label]) -> Tensor:
    """Return a boolean mask of the pixels whose label is one of `wanted`."""
    table = torch.zeros(256, dtype=torch.bool, device=labels.device)
    table[wanted] = True
    return table[labels.int()]


def labels_at(labels: Tensor, places: Tensor) -> Tensor:
    """Return an (H, W) map's labels at (..., 2) pixel positions, and UNKNOWN outside it."""
    height, width = labels.shape
    x, y = places.floor().long().unbind(-1)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return torch.where(inside, labels[y.clamp(0, height - 1), x.clamp(0, width - 1)], UNKNOWN)


def intersections_and_unions(found: Tensor, truth: Tensor) -> Tensor:
    """Return (2, parts) counts of the pixels that both maps give to each part, and that either does."""
    known = truth != UNKNOWN
    pairs = [(class_mask(found, labels) & known, class_mask(truth, labels)) for labels in LABELS_OF.values()]
    return torch.tensor([[(ours & theirs).sum(), (ours | theirs).sum()] for ours, theirs in pairs]).T


def colourise(labels: Tensor) -> Tensor:
    """Return the (..., 3) uint8 colours of a label map, with unknown pixels as background."""
    return PALETTE.to(labels.device)[labels.int() * (labels != UNKNOWN)]
