"""The gene file: a face's genes, and the frontal label map that they were read from. It holds none of the photo."""

from pathlib import Path

import numpy as np
import torch

from animator.core.errors import AnimatorError
from animator.face.topology import POINT_COUNT
from animator.formats.files import ARCHIVE_ERRORS, atomic_output
from animator.models.genes import GENE_SIZE, PART_COUNT
from animator.remixing import shapes
from animator.remixing.classes import UNKNOWN, Label
from animator.remixing.donors import Donor
from animator.remixing.head import Head
from animator.remixing.networks import RemixNetworks

VERSION = 1
_SHAPES = {"genes": (PART_COUNT, GENE_SIZE), "labels": (shapes.SIDE, shapes.SIDE), "points": (POINT_COUNT, 2)}
_MOST_BYTES = 1_000_000


def write_genes(path: Path, head: Head) -> None:
    arrays = {"genes": head.genes, "labels": shapes.unflagged(head.codes), "points": head.frontal.points}
    with atomic_output(path) as temporary, temporary.open("wb") as file:
        stored = {name: value.numpy() for name, value in arrays.items()}
        np.savez_compressed(
            file, allow_pickle=False, genes_version=VERSION, encoders=head.networks.fingerprint, **stored
        )


def read_genes(path: Path, networks: RemixNetworks) -> Donor:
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
        is_labelled = torch.isin(labels, torch.tensor([*Label, UNKNOWN])).all()
        if not (is_labelled and (genes.abs() < 100).all() and 0.5 < points.abs().max() < 3):
            raise ValueError("its numbers are out of range")
    except ARCHIVE_ERRORS as error:
        raise AnimatorError(f"{path} is a damaged or incomplete gene file ({error}). Make it again.") from error
    if encoders != networks.fingerprint:  # genes mean nothing to other weights, but the map does
        config = networks.genes.config
        if not config.compact:
            raise AnimatorError(f"{path} was made with other weights, and these read photos. Use its photo instead.")
        layers = shapes.layers_of(shapes.flagged(labels.byte(), points), shapes.windows(points), config.side)
        genes = networks.genes.encode(layers[None].to(networks.device))[0].cpu()
    return Donor(
        str(path), genes, labels.byte(), shapes.in_windows(points, shapes.windows_for(networks.genes.config, points))
    )
