"""Portraits whose every pixel was labelled by a data set's makers."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.media import decode_classes
from animator.remixing.classes import UNKNOWN, Label
from animator.training.data import corpus
from animator.training.data.takes import Take

_CELEBAMASK = """background skin nose glasses eyes eyes eyebrows eyebrows ears ears teeth upper_lip lower_lip hair hat
earrings neck neck clothes"""
_FACE_SYNTHETICS = """background skin nose eyes eyes eyebrows eyebrows ears ears teeth upper_lip lower_lip neck hair
skin clothes glasses hat"""


@dataclass(frozen=True)
class ParsedPortrait:
    name: str
    picture: Tensor  # (H, W, 3) uint8
    points: Tensor  # (478, 3)
    labels: Tensor  # (H, W) uint8


def read_labels(data: bytes, key: str, picture: Tensor) -> Tensor:
    """In our own classes, at the picture's size."""
    names = (_FACE_SYNTHETICS if key.startswith("facesynthetics") else _CELEBAMASK).split()
    table = torch.tensor([Label[name.upper()] for name in names] + [UNKNOWN] * (256 - len(names)))
    labels = table[decode_classes(data, key).int()].byte()
    return functional.interpolate(labels[None, None], picture.shape[:2], mode="nearest-exact")[0, 0]


def gather(root: Path, takes: list[Take]) -> list[ParsedPortrait]:
    files, found = corpus.label_maps(root), []
    for take in (take for take in takes if take.name in files):
        picture = take.pictures()[0].contiguous()
        found.append(
            ParsedPortrait(take.name, picture, take.points[0], read_labels(files[take.name], take.name, picture))
        )
    if not found:
        raise AnimatorError(f"{root} has too few portraits with a KEY.labels.png beside them.")
    return found
