"""The gene file: a face's genes, and the frontal label map that they were read from. It holds none of the photo."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.formats.files import ARCHIVE_ERRORS, atomic_output

VERSION = 1
_SHAPES = {"genes": (7, 128), "labels": (320, 320), "points": (478, 2)}
_LABELS = torch.tensor([*range(15), 255])  # the last is off the photo
_MOST_BYTES = 1_000_000  # unpacked; larger archives are refused unread


@dataclass(frozen=True)
class GeneFile:
    """A gene file's contents."""

    genes: Tensor  # (parts, 128)
    labels: Tensor  # (320, 320) uint8 classes
    points: Tensor  # (478, 2) frontal landmarks, in eye spans
    encoders: str  # the fingerprint of the weights that made the genes


def write_genes(path: Path, stored: GeneFile, *, overwrite: bool) -> None:
    """Write a gene file, which is a compressed NumPy archive."""
    with atomic_output(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, genes_version=VERSION, **vars(stored))


def read_genes(path: Path) -> GeneFile:
    """Read a gene file, and refuse one that is damaged."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if "genes_version" not in arrays:
                raise AnimatorError(f"{path} is not a gene file. Make one with `animate genes`.")
            if sum(member.file_size for member in arrays.zip.infolist()) > _MOST_BYTES:
                raise ValueError("it is far too large")
            if (version := int(arrays["genes_version"])) > VERSION:
                raise AnimatorError(f"{path} is a newer gene file (version {version}). Upgrade animator.")
            encoders = str(arrays["encoders"])
            genes, labels, points = (torch.from_numpy(arrays[name].astype(np.float32)) for name in _SHAPES)
        if [each.shape for each in (genes, labels, points)] != list(_SHAPES.values()):
            raise ValueError("its arrays have the wrong sizes")
        is_labelled = torch.isin(labels, _LABELS).all()
        if not (is_labelled and (genes.abs() < 100).all() and 0.5 < points.abs().max() < 3):
            raise ValueError("its numbers are out of range")
    except ARCHIVE_ERRORS as error:
        raise AnimatorError(f"{path} is a damaged or incomplete gene file ({error}). Make it again.") from error
    return GeneFile(genes, labels.byte(), points, encoders)
