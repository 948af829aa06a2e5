"""A CSV file, as programs and spreadsheets save it."""

import csv
import json
import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from animator.core.errors import AnimatorError
from animator.core.limits import MOST_LINE_LENGTH, MOST_TABLE_BYTES
from animator.formats.files import check_input

Floats = NDArray[np.float64]
Parser = Callable[[str], float]

NOTES = ("note", "notes", "comment", "comments", "remark", "remarks", "description")  # columns that are the user's own
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class NumberTable:
    """The numeric columns of a CSV file, and the names of the columns that were not read."""

    path: Path
    lines: Floats  # each row's line in the file, for messages
    columns: dict[str, Floats]  # by normalised name; NaN where a cell is blank
    other_columns: list[str]

    def refuse(self, row: int, cause: str) -> AnimatorError:
        """Return an error that names the file and the line of this row."""
        return AnimatorError(f"{self.path}, line {self.lines[row]:.0f}: {cause}")


def normalise_name(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def parse_number(cell: str) -> float:
    """Parse a finite number with a decimal point or comma, or raise ValueError."""
    value = float(unicodedata.normalize("NFKC", cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if not math.isfinite(value):
        raise ValueError(cell)
    return value


def parse_flag(cell: str) -> float:
    """Parse true or yes as 1, false or no as 0, and anything else as a number."""
    return _WORDS[cell.lower()] if cell.lower() in _WORDS else parse_number(cell)


def escape_formula(cell: str) -> str:
    """Put ' before text that a spreadsheet would run as a formula, also after ; or a tab, which may start a cell."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)


def open_text(path: Path) -> TextIO:
    """Open a Unicode text file. Other bytes become U+FFFD, which is harmless in titles and notes."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    return path.open(encoding=encoding, errors="replace", newline="")


class TextTable:
    """Reads the named columns of a CSV file as text. The header is the line that has most of the names."""

    def __init__(self, path: Path, names: Collection[str]) -> None:
        self._path = path
        check_input(path, MOST_TABLE_BYTES)
        with open_text(path) as file:
            candidates = [
                (sum(normalise_name(cell) in names for cell in line.split(separator)), index, separator)
                for index, line in enumerate(islice(self._bounded(file), _MOST_TITLE_LINES))
                for separator in _SEPARATORS
            ]
        known, self._skipped, self._separator = max(candidates, key=lambda each: each[0], default=(0, 0, ","))
        self.header = next(self._lines())[1] if known else []
        self.other_columns = [name for name in self.header if name and normalise_name(name) not in names]
        self.places: dict[str, int] = {}
        for place, name in enumerate(map(normalise_name, self.header)):
            if name in names and self.places.setdefault(name, place) != place:
                raise AnimatorError(f"{path} has two columns named {self.header[place]}. Remove one.")

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number and its cells by normalised name, refusing cells that are not Unicode."""
        for line, cells in islice(self._lines(), 1, None) if self.header else ():
            if any(cells[len(self.header) :]):
                cause = "has more cells than the header. With decimal commas, separate the cells with semicolons"
                raise AnimatorError(f"{self._path}, line {line}: {cause}.")
            row = {name: cells[place] if place < len(cells) else "" for name, place in self.places.items()}
            for name, cell in row.items():
                if "\N{REPLACEMENT CHARACTER}" in cell and name not in NOTES:
                    cause = f"{self.header[self.places[name]]} is not UTF-8 text"
                    remedy = 'Save the table as "CSV UTF-8": Excel\'s plain CSV is in a local encoding, such as cp1252'
                    raise AnimatorError(f"{self._path}, line {line}: {cause}. {remedy}.")
            yield line, row

    def _bounded(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(MOST_LINE_LENGTH):
            if len(line) == MOST_LINE_LENGTH:
                cause = "a line runs past a million characters"
                raise AnimatorError(f"{self._path} is not a CSV file: {cause}. Save the table as CSV.")
            yield line

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        with open_text(self._path) as file:
            lines = islice(self._bounded(file), self._skipped, None)
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
            try:
                for cells in reader:
                    if any(stripped := list(map(str.strip, cells))):
                        yield self._skipped + reader.line_num, stripped
            except csv.Error as error:
                raise AnimatorError(f"{self._path} is not a CSV file ({error}). Save the table as CSV.") from error


def read_numbers(path: Path, parsers: Mapping[str, Parser]) -> NumberTable:
    """Read the CSV columns that `parsers` names, each with its own parser. Blank cells become NaN."""
    rows = TextTable(path, parsers)
    lines, columns = array("d"), {name: array("d") for name in rows.places}
    for line, cells in rows:
        lines.append(line)
        for name, cell in cells.items():
            try:
                columns[name].append(math.nan if cell.lower() in _BLANKS else parsers[name](cell))
            except ValueError:
                cause = f"{cell[:40]!r} cannot be read as a value of {rows.header[rows.places[name]]}"
                raise AnimatorError(f"{path}, line {line}: {cause}. Correct or remove the row.") from None
    arrays = {name: np.array(each) for name, each in columns.items()}
    return NumberTable(path, np.array(lines), arrays, rows.other_columns)
