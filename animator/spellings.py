"""Options as people type them, on the command line or in a table."""

import re
from typing import Literal

from animator.options import REGIONS, SIDES, Region


def seconds(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)s?", text := str(text)):
        raise ValueError(f"{text} is not a time. Give seconds, as 75.5, or minutes and seconds, as 1:15.5.")
    parts = text.rstrip("s").replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:\s*[x\N{MULTIPLICATION SIGN}:]\s*(\d+))?", text.lower())
    if not match or not all(SIDES[0] <= int(side) <= SIDES[1] for side in match.groups(match[1])):
        raise ValueError(f"{text} is not a size. Give 1024 or 1280x720, from {SIDES[0]} to {SIDES[1]}.")
    return int(match[1]), int(match[2] or match[1])


def face(text: str) -> int | Literal["all"]:
    if not re.fullmatch(r"0*[1-9]\d*|all", text.lower()):
        raise ValueError(f"{text} is not a face. Count from 1, from the left, or give all.")
    return int(text) if text.isdigit() else "all"


def regions(text: str) -> tuple[Region, ...]:
    named = set(re.findall(r"[^\s,;+]+", text.lower()))
    if not (named and named <= set(REGIONS)):
        raise ValueError(f"{text} is not a list of regions. Choose from {', '.join(REGIONS)}.")
    return tuple(region for region in REGIONS if region in named)
