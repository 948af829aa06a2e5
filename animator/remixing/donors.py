"""Whose parts are taken: a head in a photo, or genes from a file."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.options import Part
from animator.formats.genes import read_genes
from animator.ops.affine import compose, invert, transform
from animator.remixing import shapes
from animator.remixing.classes import LABELS_OF, Label, class_mask
from animator.remixing.frontal import levelling
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks

_LEAST_AREA: dict[Part, float]  # in square eye spans; a part that shows less counts as hidden
_LEAST_AREA = {"hair": 0.06, "eyebrows": 0.012, "eyes": 0.012, "nose": 0.06, "mouth": 0.02, "face": 0.5, "body": 0.12}
_HAT_AREA, _GLASSES_AREA = 0.3, 0.1  # square eye spans from which a hat or glasses count as worn


@dataclass(frozen=True)
class Donor:
    """A person whose parts can be taken, with the name that messages call them by."""

    name: str
    genes: Tensor  # (parts, GENE_SIZE)
    labels: Tensor  # its frontal label map
    window_landmarks: Tensor  # its landmarks, in each part's window
    head: ParsedHead | None = None  # a gene file has no pixels


def donor_of(head: ParsedHead, name: str, networks: RemixNetworks) -> Donor:
    """Encode a parsed head as a donor."""
    return Donor(name, genes_of(head, networks).values, head.frontal_labels, head.window_landmarks, head)


def donor_from_file(path: Path, networks: RemixNetworks) -> Donor:
    """Read a donor from a gene file."""
    stored, config = read_genes(path), networks.genes.config
    genes, labels, points = stored.genes, stored.labels, stored.points
    is_foreign, level = stored.encoders != networks.fingerprint, levelling(points)
    if is_foreign and not config.compact:
        raise AnimatorError(f"{path} was made with other weights, and these read photos. Use its photo instead.")
    # Genes mean nothing to other weights, but the map does. Older files are scaled by the skull, not by the eyes.
    if config.compact and (is_foreign or not level.allclose(shapes.WHOLE, atol=1e-3)):
        codes, points = shapes.flagged(labels, points), transform(level, points)
        to_stored = compose(invert(compose(level, shapes.FRAME)), shapes.FRAME)
        layers = shapes.layers_of(codes, compose(to_stored, shapes.windows(points)), config.side)
        genes = networks.genes.encode(layers[None].to(networks.device))[0].cpu()
    return Donor(str(path), genes, labels, shapes.in_windows(points, shapes.windows_for(config, points)))


def why_hidden(part: Part, labels: Tensor) -> str | None:
    """Return why a frontal label map does not show a part, or None if it does."""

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
    """Raise an AnimatorError that gives the cause, if a frontal label map does not show the part."""
    if cause := why_hidden(part, labels):
        raise AnimatorError(f"{name} shows no {part} to {role}: {cause}. Use another photo, or leave that part out.")
