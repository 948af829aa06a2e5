"""Aligned faces with OpenFace's intensities, and augmented batches of them."""

import csv
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from animator.analysis.alignment import AlignedFaces, align_faces
from animator.core.errors import AnimatorError
from animator.face.action_units import UNITS
from animator.formats.files import check_input
from animator.models.action_units import HEIGHT, WIDTH
from animator.ops.sampling import crop
from animator.training.data.corpus import Split
from animator.training.data.takes import load_takes

Labels = dict[tuple[str, int], list[float]]  # by take and frame


@dataclass(frozen=True)
class LabelledFaces(AlignedFaces):
    """Aligned faces with OpenFace's action-unit intensities."""

    intensities: Tensor  # (count, 17); NaN for a unit that the table leaves out


def read_labels(root: Path) -> Labels:
    """Read the rows of `action_units/clips.csv` and `portraits.csv` in which OpenFace found the face."""
    labels: Labels = {}
    for kind in ("clips", "portraits"):
        check_input(path := root / "action_units" / f"{kind}.csv")
        with path.open(newline="", encoding="utf-8-sig") as file:
            try:
                for row in csv.DictReader(file, skipinitialspace=True):
                    if int(row["success"]):
                        is_clip = kind == "clips"
                        key = (f"clips/{row['file']}", int(row["frame"])) if is_clip else (Path(row["file"]).stem, 0)
                        labels[key] = [float(row[u.column] if is_clip else row.get(u.column, "nan")) for u in UNITS]
            except (KeyError, TypeError, ValueError) as error:
                remedy = "It needs commas, and columns file, success, AU01_r to AU45_r and, for clips, frame."
                raise AnimatorError(f"{path} cannot be read ({type(error).__name__}: {error}). {remedy}") from error
    return labels


def load_labelled(
    root: Path, split: Split, cache: Path, template: Tensor
) -> tuple[list[LabelledFaces], list[LabelledFaces]]:
    """Return the split's labelled clips and its labelled photos, aligned to `template`."""
    labels = read_labels(root)
    clips: list[LabelledFaces] = []
    photos: list[LabelledFaces] = []
    for take in track(load_takes(root, split, cache), f"Aligning {split} faces"):
        rows = [labels.get((take.name, frame)) for frame in take.frames.tolist()]
        if any(rows):
            known = torch.tensor([row is not None for row in rows])
            faces = align_faces(take.pictures()[known], take.points[known], template)
            labelled = LabelledFaces(faces.pixels, faces.geometry, torch.tensor([row for row in rows if row]))
            (clips if take.is_clip else photos).append(labelled)
    return clips, photos


def augment(pixels: Tensor, settings: Tensor) -> tuple[Tensor, Tensor]:
    """Return faces from 0 to 1 with random placement, gamma and sharpness, and a flag for those that were mirrored.

    `settings` numbers each face's setting. Frames of one clip share theirs, so they differ only as they did before.
    """

    def normal(*shape: int) -> Tensor:
        return torch.randn(int(settings.max()) + 1, *shape)[settings]

    mirrored = normal() > 0
    jitter = normal(2, 3) * 0.02 + torch.randn(len(pixels), 2, 3) * 0.003
    linear, centre = torch.eye(2) + jitter[..., :2], torch.tensor([[WIDTH / 2], [HEIGHT / 2]])
    linear[mirrored, :, 0] *= -1
    matrices = torch.cat([linear, centre * (1 + jitter[..., 2:]) - linear @ centre], 2)
    faces = crop(pixels.permute(0, 2, 3, 1), matrices, HEIGHT, WIDTH)
    blurred = functional.interpolate(functional.avg_pool2d(faces, 2), scale_factor=2, mode="bilinear")
    faces = faces.lerp(blurred, (normal(1, 1, 1) * 0.6 - 0.1).clamp(-1, 1)).clamp(min=1e-3)
    return (faces.log() * (normal(1, 1, 1) * 0.25).exp()).exp(), mirrored
