"""Options as people type them, on the command line or in a table."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from animator.core.errors import OptionError
from animator.core.options import REGIONS, SIDES, Crop, Part, Region, checked_donors

# A spreadsheet takes 9:16 for a time, and saves it as 9:16:00 or 9:16 AM.
_ASPECT = re.compile(r"(\d+(?:[.,]\d+)?)\s*[:x/]\s*(\d+(?:[.,]\d+)?)(?::00)?(?: AM)?", re.IGNORECASE)
_MOST_ASPECT = 4


def seconds(text: str) -> float:
    """Parse a time such as 75.5 or 1:15.5 into seconds."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)s?", text := str(text)):
        raise ValueError(f"{text} is not a time. Give seconds, as 75.5, or minutes and seconds, as 1:15.5.")
    parts = text.rstrip("s").replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))


def size(text: str) -> tuple[int, int]:
    """Parse a size such as 1024 or 1280x720 into a width and a height in pixels."""
    match = re.fullmatch(r"(\d+)(?:\s*[x\N{MULTIPLICATION SIGN}:]\s*(\d+))?", text.lower())
    if not match or not all(SIDES[0] <= int(side) <= SIDES[1] for side in match.groups(match[1])):
        raise ValueError(f"{text} is not a size. Give 1024 or 1280x720, from {SIDES[0]} to {SIDES[1]}.")
    return int(match[1]), int(match[2] or match[1])


def is_aspect(text: str) -> bool:
    """Whether a text has the form of a shape such as 9:16."""
    return _ASPECT.fullmatch(text.strip()) is not None


def aspect(crop: Crop) -> float | None:
    """Return the width over the height that a value of `crop` asks for, or None if it names no shape."""
    if not isinstance(crop, str | tuple | list):
        return None
    match = _ASPECT.fullmatch((crop if isinstance(crop, str) else ":".join(map(str, crop))).strip())
    width, height = (float(side.replace(",", ".")) for side in match.groups()) if match else (0, 0)
    if not 0 < max(width, height) <= _MOST_ASPECT * min(width, height):
        remedy = f"Give a width and a height such as 9:16, from 1:{_MOST_ASPECT} to {_MOST_ASPECT}:1"
        raise OptionError(f"{crop} is not a shape to crop to. {remedy}.")
    return width / height


def crop(text: str) -> Crop:
    """Parse a shape such as 9:16, or nothing, which asks for the usual crop."""
    return text if text and aspect(text) else True


def face(text: str) -> int | Literal["all"]:
    """Parse a face's number, counted from 1, or "all"."""
    if not re.fullmatch(r"0*[1-9]\d*|all", text.lower()):
        raise ValueError(f"{text} is not a face. Count from 1, from the left, or give all.")
    return int(text) if text.isdigit() else "all"


def regions(texts: Iterable[str]) -> tuple[Region, ...]:
    """Parse lists of regions, such as "eyes,mouth"."""
    text = ",".join(texts)
    named = set(re.findall(r"[^\s,;+]+", text.lower()))
    if not (named and named <= set(REGIONS)):
        raise ValueError(f"{text} is not a list of regions. Choose from {', '.join(REGIONS)}.")
    return tuple(region for region in REGIONS if region in named)


def donors(texts: Iterable[str]) -> dict[Part, tuple[Path, float]]:
    """Parse PART=DONOR or PART=DONOR:AMOUNT. Several parts can share a donor, as in eyes,nose=DONOR."""
    found: dict[Any, tuple[Path, float]] = {}
    for text in texts:
        names, _, donor = text.partition("=")
        if not (donor and (parts := re.findall(r"[^\s,;+]+", names.lower()))):
            raise ValueError(f"{text} is not a part and a donor. Give them as hair=donor.jpg, or hair=donor.jpg:0.5.")
        match = re.fullmatch(r"(.+):\s*(-?\d*[.,]?\d+)(%?)", donor)
        amount = 1.0
        if match and not os.path.lexists(donor):  # a file's own name can end like an amount
            donor, amount = match[1], float(match[2].replace(",", ".")) / (100 if match[3] else 1)
        for part in parts:
            if part not in get_args(Part):
                raise ValueError(f"{part} is not a part. Choose from {', '.join(get_args(Part))}.")
            if part in found:
                raise ValueError(f"{part} has two donors. Leave one out.")
            found[part] = Path(os.path.expanduser(donor)), amount  # shells do not expand a ~ after =
    return checked_donors(found)


def action_units(texts: Iterable[str]) -> dict[str, float]:
    """Read amounts by unit from UNIT=X, alone or with commas between."""
    return _amounts(texts, "a unit and an amount from 0 to 1, as 12=0.8")


def emotions(texts: Iterable[str]) -> dict[str, float]:
    """Read amounts by emotion from NAME=X, alone or with commas between. A name alone is NAME=1."""
    whole = (text if "=" in text else f"{text}=1" for text in texts)
    return _amounts(whole, "an emotion and an amount from 0 to 1, as happy=0.6")


def _amounts(texts: Iterable[str], wanted: str) -> dict[str, float]:
    pairs = [each.partition("=") for text in texts for each in (text.split(",") if text.count("=") > 1 else [text])]
    try:
        return {name: float(amount.replace(",", ".")) for name, _, amount in pairs}
    except ValueError as error:
        raise ValueError(f"{error}. Give {wanted}.") from error
