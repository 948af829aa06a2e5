"""Reads the CSV files of OpenFace, py-feat and `animate aus`."""

import logging
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from animator.analysis.face_selection import BOX_COLUMNS, FaceSelector, boxes_to_squares
from animator.analysis.table import Floats, Origin, UnitTable
from animator.core.errors import AnimatorError
from animator.face.action_units import CODES, MOST_INTENSITY, PY_FEAT_COLUMNS, UNITS
from animator.formats.tables import NumberTable, Parser, normalise_name, parse_flag, parse_number, read_numbers

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_OPENFACE_COLUMNS = tuple(unit.column for unit in UNITS)
_OVERSHOOT = 0.01  # of the scale, for rounding


def _minutes_and_seconds(cell: str) -> float:
    """Parse py-feat's mm:ss as seconds, allowing the :00 that spreadsheets add."""
    if not (match := re.fullmatch(r"(\d+):(\d\d)(:00)?", cell)):
        raise ValueError(cell)
    return int(match[1]) * 60 + int(match[2])


_FRAME_COLUMNS = ("frame", "timestamp", "face_id", "confidence")
_NUMBER_COLUMNS = (*_FRAME_COLUMNS, *BOX_COLUMNS, *_OPENFACE_COLUMNS, *CODES, *PY_FEAT_COLUMNS)
_PARSERS: dict[str, Parser] = dict.fromkeys(map(normalise_name, _NUMBER_COLUMNS), parse_number)
_PARSERS |= {"success": parse_flag, "approxtime": _minutes_and_seconds}


def is_table(path: Path) -> bool:
    """Return whether a file's suffix is that of a table."""
    return path.suffix.lower() in TABLE_SUFFIXES


def read_table(path: Path, frame_rate: float | None = None) -> UnitTable:
    """Read one face's action units. `frame_rate` times a table whose timestamps are missing or all 0."""
    sheet = read_numbers(path, _PARSERS)
    names = _unit_columns(sheet)
    is_openface = names == _OPENFACE_COLUMNS
    intensities = _intensities(sheet, names, MOST_INTENSITY if is_openface else 1)
    if np.isnan(intensities).all():
        cause = "no row with a face" if len(intensities) else "no rows under its header"
        raise AnimatorError(f"{path} has {cause}. Use the table of a video with a clear face.")
    times = _times(sheet, frame_rate, counts_from_one=is_openface)
    rows = _one_face(sheet, times, intensities)
    if len(stalled := np.flatnonzero(np.diff(times[rows]) <= 0)):
        cause = "its time is not after the row before. Keep one video and one face in a table, sorted by frame."
        raise sheet.refuse(rows[stalled[0] + 1], cause)
    writer: Origin = "OpenFace table" if "confidence" in sheet.columns else "animate aus table"
    return UnitTable(path, writer if is_openface else "py-feat table", times[rows], intensities[rows])


def _unit_columns(sheet: NumberTable) -> tuple[str, ...]:
    def missing(names: tuple[str, ...]) -> list[str]:
        return [name for name in names if normalise_name(name) not in sheet.columns]

    names = min(_OPENFACE_COLUMNS, CODES, PY_FEAT_COLUMNS, key=lambda layout: len(missing(layout)))
    if absent := missing(names):
        cause = f"lacks the column{'s' * (len(absent) > 1)} {', '.join(absent)}"
        if len(absent) == len(names):
            cause = "has no action-unit columns, such as AU01_r or AU01"
        raise AnimatorError(f"{sheet.path} {cause}. Use a whole CSV file from OpenFace, py-feat or `animate aus`.")
    return names


def _intensities(sheet: NumberTable, names: tuple[str, ...], scale: float) -> Floats:
    values = np.column_stack([sheet.columns[normalise_name(name)] for name in names])
    if "success" in sheet.columns:
        values[sheet.columns["success"] == 0] = np.nan  # OpenFace writes zeros there
    blank = np.isnan(values)
    for row, column in np.argwhere(blank & ~blank.all(1, keepdims=True))[:1]:
        raise sheet.refuse(row, f"{names[column]} is empty, though other units are not. Fill or remove the row.")
    for row, column in np.argwhere(np.abs(values / scale - 0.5) > 0.5 + _OVERSHOOT)[:1]:
        remedy = "Correct the value" if scale > 1 else f"Name columns of intensities like {names[column]}_r"
        raise sheet.refuse(row, f"{names[column]} is {values[row, column]:g}, outside 0 to {scale:g}. {remedy}.")
    return values * (MOST_INTENSITY / scale)


def _times(sheet: NumberTable, frame_rate: float | None, *, counts_from_one: bool) -> Floats:
    name = next((name for name in ("timestamp", "frame") if name in sheet.columns), None)
    if name is None:
        raise AnimatorError(f"{sheet.path} lacks a timestamp or frame column. Add one, so that frames can be matched.")
    # OpenFace gives every picture of an image sequence the timestamp 0.
    if name == "timestamp" and not sheet.columns[name].any() and np.ptp(sheet.columns.get("frame", 0)) > 0:
        name = "frame"
    values = sheet.columns[name]
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise sheet.refuse(row, f"{name} is empty. Fill or remove the row.")
    if name == "timestamp":
        return values
    for row in np.flatnonzero(values % 1)[:1]:
        raise sheet.refuse(row, f"frame {values[row]:g} is not a whole number. Save it without thousands separators.")
    frames = values - (counts_from_one and values.min() >= 1)
    return np.asarray(frames / (frame_rate or _implied_rate(sheet, frames)))


def _implied_rate(sheet: NumberTable, frames: Floats) -> float:
    """Estimate frames a second from py-feat's approx_time, which is rounded down and so bounds it from above."""
    seconds = sheet.columns.get("approxtime", np.zeros(len(frames)))
    if not (bounding := (seconds > 0) & (frames > 0)).any():
        cause = "has 0 for every timestamp" if "timestamp" in sheet.columns else "lacks a timestamp column"
        raise AnimatorError(f"{sheet.path} {cause}. Give its video's rate with `frame_rate`.")
    return float((frames[bounding] / seconds[bounding]).min())


def _one_face(sheet: NumberTable, times: Floats, intensities: Floats) -> NDArray[np.intp]:
    """Return the rows of one person, and blank in place the frames that show only other people."""
    rows = np.arange(len(times))
    if not (np.diff(times) == 0).any():
        return rows
    if "faceid" in sheet.columns:
        people = np.nan_to_num(sheet.columns["faceid"])
        seen, counts = np.unique(people[np.isfinite(intensities[:, 0])], return_counts=True)
        person = seen[counts.argmax()]
        if len(seen) > 1:
            logging.getLogger(__name__).warning("%s has several faces. Using face_id %g.", sheet.path, person)
        return np.flatnonzero(people == person)
    if not all(normalise_name(name) in sheet.columns for name in BOX_COLUMNS):
        return rows
    faces = boxes_to_squares(np.column_stack([sheet.columns[normalise_name(name)] for name in BOX_COLUMNS]))
    selector, kept = FaceSelector(), []
    for frame in np.split(rows, np.flatnonzero(np.diff(times)) + 1):
        if (chosen := selector.choose(faces[frame])) is None:
            intensities[frame] = np.nan
        kept.append(frame[chosen or 0])
    return np.array(kept)
