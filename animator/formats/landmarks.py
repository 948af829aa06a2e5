"""Landmarks that a user supplies: as CSV, JSON or an iBUG .pts file, in order or by name."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.limits import MOST_POINT_FILE_BYTES
from animator.formats.files import check_input
from animator.formats.tables import TextTable, open_text, parse_number, read_numbers

_SMALLEST_SPAN = 8  # pixels; points closer together are probably in other units
_LEAST_INSIDE = 0.7  # the share of the points that must lie in the picture


@dataclass(frozen=True)
class LandmarkFile:
    """The landmarks that were read from a user's file."""

    path: Path
    points: Tensor  # (count, 2) pixels
    names: list[str]  # empty, or one for each point

    def check_fits(self, picture: Tensor) -> None:
        """Refuse points that do not look like pixel coordinates in this (height, width, channels) picture."""
        height, width = picture.shape[:2]
        if (self.points.amax(0) - self.points.amin(0)).max() < _SMALLEST_SPAN:
            raise AnimatorError(f"{self.path} spans under {_SMALLEST_SPAN} pixels. Give the points in pixels.")
        if ((self.points >= 0) & (self.points <= torch.tensor([width, height]))).all(1).float().mean() < _LEAST_INSIDE:
            cause = f"has points outside the picture, which is {width} x {height}"
            raise AnimatorError(f"{self.path} {cause}. Give them in its pixels, from the top left corner.")


def read_landmarks(path: Path) -> LandmarkFile:
    """Read a user's landmarks from a CSV, JSON or .pts file."""
    check_input(path, MOST_POINT_FILE_BYTES)
    try:
        names, rows = _from_json(path) if path.suffix.lower() == ".json" else _from_text(path)
        points = torch.tensor([[float(x), float(y)] for x, y, *_ in rows])
    except UnicodeDecodeError as error:
        raise AnimatorError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise AnimatorError(f"{path} cannot be read as points ({error}). Give an x and a y for each.") from error
    if not points.isfinite().all():
        raise AnimatorError(f"{path} has a coordinate that is not a finite number. Correct it.")
    if not len(points):
        raise AnimatorError(f"{path} holds no points. It needs a header such as name,x,y, and a row for each.")
    return LandmarkFile(path, points, names)


def _from_json(path: Path) -> tuple[list[str], list[list[float]]]:
    content = json.loads(path.read_bytes())
    names, rows = (list(content), content.values()) if isinstance(content, dict) else ([], content)
    return names, [[row["x"], row["y"]] if isinstance(row, dict) else row for row in rows]


def _from_text(path: Path) -> tuple[list[str], list[list[float]]]:
    table = TextTable(path, ("name", "x", "y"))
    if {"x", "y"} <= table.places.keys():
        rows = [cells for _, cells in table]
        names = [cells["name"] for cells in rows if cells.get("name", "").strip("0123456789")]
        sheet = read_numbers(path, {"x": parse_number, "y": parse_number})
        points = np.column_stack([sheet.columns["x"], sheet.columns["y"]])
        if (blank := np.isnan(points).any(1)).any():
            raise sheet.refuse(int(blank.argmax()), "x or y is empty. Fill or remove the row.")
        return names if len(names) == len(rows) else [], points.tolist()
    # Without a header, as in .pts files, the lines of numbers are the points.
    with open_text(path) as file:
        lines = [line.strip(" \t\r\n,;") for line in file if re.fullmatch(r"[-+\d.,;\seE]*\d[\s,;]*", line)]
    fields = (re.split(r",?[;\s]+" if re.search(r"[;\s]", line) else ",", line) for line in lines)
    listed = [list(map(parse_number, each)) for each in fields]
    if any(not 2 <= len(point) <= 3 for point in listed):
        raise ValueError("a line has too few or too many numbers")
    return [], listed
