"""Columns of numbers from a CSV file, as programs and spreadsheets save it."""

import csv
import json
import math
import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from animator.analysis.table import Floats
from animator.errors import AnimatorError

Parser = Callable[[str], float]

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: Floats  # each row's line in the file, for messages
    columns: dict[str, Floats]  # by `plain` name; NaN where a cell is blank

    def refuse(self, row: int, cause: str) -> AnimatorError:
        return AnimatorError(f"{self.path}, line {self.lines[row]:.0f}: {cause}")


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def number(cell: str) -> float:
    value = float(cell.replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(cell)
    return value


def flag(cell: str) -> float:
    return _WORDS[cell.lower()] if cell.lower() in _WORDS else number(cell)


def read_sheet(path: Path, parsers: Mapping[str, Parser]) -> Sheet:
    """Those of the named columns that the file has. The header is the line that has most of them."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        try:
            return _read(path, _rows_from_header(file, parsers), parsers)
        except csv.Error as error:
            raise AnimatorError(f"{path} is not a CSV file ({error}). Save the table as CSV.") from error


def _rows_from_header(file: TextIO, parsers: Mapping[str, Parser]) -> Iterator[tuple[int, list[str]]]:
    known, skipped, separator = max(
        (
            (sum(plain(cell) in parsers for cell in line.split(separator)), index, separator)
            for index, line in enumerate(islice(file, _MOST_TITLE_LINES))
            for separator in _SEPARATORS
        ),
        key=lambda candidate: candidate[0],
        default=(0, 0, ","),
    )
    file.seek(0)
    reader = csv.reader(islice(file, skipped, None), delimiter=separator, skipinitialspace=True)
    for cells in reader if known else ():
        if any(map(str.strip, cells)):
            yield skipped + reader.line_num, cells


def _read(path: Path, rows: Iterator[tuple[int, list[str]]], parsers: Mapping[str, Parser]) -> Sheet:
    _, header = next(rows, (0, []))
    places: dict[str, int] = {}
    for place, name in enumerate(map(plain, header)):
        if name in parsers and places.setdefault(name, place) != place:
            raise AnimatorError(f"{path} has two columns named {header[place].strip()}. Remove one.")
    lines, columns = array("d"), {name: array("d") for name in places}
    for line, cells in rows:
        if any(map(str.strip, cells[len(header) :])):
            cause = "has more cells than the header. With decimal commas, separate the cells with semicolons"
            raise AnimatorError(f"{path}, line {line}: {cause}.")
        lines.append(line)
        for name, place in places.items():
            cell = cells[place].strip() if place < len(cells) else ""
            try:
                columns[name].append(math.nan if cell.lower() in _BLANKS else parsers[name](cell))
            except ValueError:
                cause = f"{cell[:40]!r} cannot be read as a value of {header[place].strip()}"
                raise AnimatorError(f"{path}, line {line}: {cause}. Correct or remove the row.") from None
    return Sheet(path, np.array(lines), {name: np.array(values) for name, values in columns.items()})
