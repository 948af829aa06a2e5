"""One face's action units, frame by frame."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from animator.face.action_units import CODES, UNITS
from animator.formats.files import atomic_output
from animator.formats.tables import escape_formula

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Origin = Literal["built-in", "py-feat", "animate aus table", "OpenFace table", "py-feat table"]


@dataclass(frozen=True)
class UnitTable:
    """One face's action-unit intensities in every frame. `table["AU12"]` is one unit's curve."""

    path: Path  # the video or table that it was made from
    origin: Origin
    times: Floats  # (frames,) seconds, rising; a video's first frame is at 0
    intensities: Floats  # (frames, 17) from 0 to 5; NaN where there is no face
    faces: Floats | None = None  # (frames, 3) centre x, centre y and side, in pixels; only from pixels
    face: int | None = None  # the number of the face that was followed, from 1 on the left, if one was chosen
    photos: tuple[Path, ...] = ()  # a file for each row, if they are separate photos; their times are all 0

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, code: str) -> Floats:
        if code not in CODES:
            raise KeyError(f"{code!r} is not one of {', '.join(CODES)}")
        return self.intensities[:, CODES.index(code)]

    @property
    def success(self) -> Flags:
        """Which frames have a face."""
        return np.asarray(np.isfinite(self.intensities[:, 0]))

    @property
    def frames_without_face(self) -> tuple[range, ...]:
        """The runs of frames that have no face, counted from 0."""
        edges = np.flatnonzero(np.diff(self.success, prepend=True, append=True))
        return tuple(range(start, stop) for start, stop in edges.reshape(-1, 2).tolist())

    @property
    def frame_seconds(self) -> float:
        """The usual time from one frame to the next."""
        return float(np.median(np.diff(self.times))) if len(self) > 1 else 0.0


def write_table(path: Path, table: UnitTable, *, overwrite: bool = True) -> None:
    """Write a CSV file with OpenFace's column names, frames counted from 1, and empty cells where there is no face.

    Separate photos have their names in place of frames and times.
    """
    names = ([escape_formula(photo.name)] for photo in table.photos)
    labels = names if table.photos else ([str(frame), f"{time:.4f}"] for frame, time in enumerate(table.times, 1))
    header = ["file"] if table.photos else ["frame", "timestamp"]
    with (
        atomic_output(path, overwrite=overwrite) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as file,  # a name need not be valid Unicode
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*header, "success", *(unit.column for unit in UNITS)])
        for label, found, row in zip(labels, table.success, table.intensities, strict=True):
            writer.writerow([*label, int(found), *(f"{value:.3f}" if found else "" for value in row)])
