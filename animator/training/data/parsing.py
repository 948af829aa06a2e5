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


@dataclass(frozen=True)
class ParsedPortrait:
    """A photo with its landmarks and its true label map."""

    name: str
    picture: Tensor  # (H, W, 3) uint8
    points: Tensor  # (478, 3)
    labels: Tensor  # (H, W) uint8


def read_labels(data: bytes, portrait: corpus.Portrait, picture: Tensor) -> Tensor:
    """Decode a label map to (H, W) uint8 `Label` values at the picture's size."""
    names = portrait.traits.classes.upper().split()
    if unknown := set(names) - set(Label.__members__):
        valid = ", ".join(Label.__members__).lower()
        raise AnimatorError(f"sets.toml names a class {min(unknown).lower()}. Use {valid}.")
    table = torch.tensor([Label[name] for name in names] + [UNKNOWN] * (256 - len(names)))
    labels = table[decode_classes(data, portrait.key).int()].byte()
    return functional.interpolate(labels[None, None], picture.shape[:2], mode="nearest-exact")[0, 0]


def gather(root: Path, takes: list[Take]) -> list[ParsedPortrait]:
    """Return the takes that have a `KEY.labels.png` under `root`, with their label maps."""
    files, found = corpus.label_maps(root), []
    for take in takes:
        if take.name in files and isinstance(take.origin, corpus.Portrait):
            picture = take.pictures()[0].contiguous()
            labels = read_labels(files[take.name], take.origin, picture)
            found.append(ParsedPortrait(take.name, picture, take.points[0], labels))
    if not found:
        raise AnimatorError(f"{root} has too few portraits with a KEY.labels.png beside them.")
    return found
