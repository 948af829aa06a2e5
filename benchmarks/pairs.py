"""Which clip drives which portrait."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from animator.core.errors import AnimatorError
from animator.training.data.corpus import Clip, Portrait, Split, clips, portraits


@dataclass(frozen=True)
class Pair:
    source: Portrait
    driver: Clip


def cross_identity_pairs(root: Path, split: Split) -> list[Pair]:
    return pair_up(clips(root, split), portraits(root, split))


def pair_up(drivers: Sequence[Clip], candidates: Iterable[Portrait]) -> list[Pair]:
    """London people and ordinary photos by turns, each in sorted order, starting again when they run out."""
    london, ordinary = [], []
    for portrait in candidates:
        if portrait.key.startswith("london_") and portrait.key.endswith("_neutral_front"):
            london.append(portrait)
        elif portrait.key.startswith("ffhq_"):
            ordinary.append(portrait)
    if not (london and ordinary):
        raise AnimatorError("The split needs London neutral front views and FFHQ portraits. Check the data folder.")
    turns = cycle([cycle(sorted(kind, key=lambda portrait: portrait.key)) for kind in (london, ordinary)])
    return [Pair(next(next(turns)), driver) for driver in drivers]
