"""Batches in time order, with what is known of them beforehand."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Generic, TypeVar, cast

Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True)
class BatchStream(Generic[Item]):
    """A driver's performance or a source's frames, to be read once."""

    batches: Iterable[Item]
    frame_rate: Fraction  # the average, if it varies
    frame_count: int | None = None  # may be an estimate
    sound: Path | None = None  # a file on the same clock
    is_still: bool = False  # it is one picture
    copies_pose: bool = False  # its pose is taken as it is, and not as a change from its usual one
    frames_without_face: list[range] = field(default_factory=list)  # grows as the batches are read
    loop_seconds: float | None = None  # if it is to be played in a loop, when it is back at its start
    is_voice: bool = False  # it has no mood of its own, so the source keeps some
    dubs: bool = False  # it is speech for a video, which keeps all but its lips

    def with_batches(self, batches: Iterable[Other]) -> "BatchStream[Other]":
        """Return a stream of other batches for the same frames."""
        return replace(cast("BatchStream[Other]", self), batches=batches)


class TimeCursor(Generic[Item]):
    """Steps through items that come with their times, to look them up on another clock."""

    def __init__(self, timed: Iterable[tuple[Item, float]]) -> None:
        self._rest = iter(timed)
        self._current, self._next = next(self._rest), next(self._rest, None)
        self._start = self._current[1]

    def at(self, seconds: float) -> Item:
        """Return the item nearest to this many seconds after the first. The times asked for must not fall."""
        while self._next is not None and self._current[1] + self._next[1] <= 2 * (self._start + seconds):
            self._current, self._next = self._next, next(self._rest, None)
        return self._current[0]
