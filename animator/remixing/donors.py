"""Whose parts are taken: a head in a photo, or genes from a file."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.options import Part
from animator.remixing import shapes
from animator.remixing.classes import LABELS_OF, Label, class_mask
from animator.remixing.head import Head

_LEAST_AREA: dict[Part, float] = {  # in square eye spans
    "hair": 0.06,
    "eyebrows": 0.012,
    "eyes": 0.012,
    "nose": 0.06,
    "mouth": 0.02,
    "face": 0.5,
    "body": 0.12,
}
_HAT_AREA, _GLASSES_AREA = 0.3, 0.1


@dataclass(frozen=True)
class Donor:
    name: str
    genes: Tensor  # (parts, GENE_SIZE)
    labels: Tensor  # its frontal label map
    marks: Tensor  # its landmarks, in each part's window
    head: Head | None = None  # a gene file has no pixels


def donor_of(head: Head, name: str) -> Donor:
    return Donor(name, head.genes, shapes.unflagged(head.codes), head.marks, head)


def why_hidden(part: Part, labels: Tensor) -> str | None:
    """Why a frontal label map does not show a part, if it does not."""

    def area(wanted: list[Label]) -> float:
        return float(class_mask(labels, wanted).float().mean() * 4 * torch.det(shapes.FRAME[:, :2]))

    if part == "hair" and area([Label.HAT]) > _HAT_AREA:
        return "a hat covers the hair"
    if area(LABELS_OF[part]) >= _LEAST_AREA[part]:
        return None
    if part in ("eyes", "eyebrows") and area([Label.GLASSES]) > _GLASSES_AREA:
        return f"glasses hide the {part}"
    causes = {"hair": "the head is bald", "eyes": "the eyes are shut or hidden", "eyebrows": "the eyebrows are hidden"}
    return causes.get(part, f"the {part} is hidden or out of the frame")


def check_shown(part: Part, labels: Tensor, name: str, role: str) -> None:
    if cause := why_hidden(part, labels):
        raise AnimatorError(f"{name} shows no {part} to {role}: {cause}. Use another photo, or leave that part out.")
