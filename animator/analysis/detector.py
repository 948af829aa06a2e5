"""What the engine needs of anything that reads action units from frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from animator.analysis.table import Floats
from animator.core.batches import Batch

Stage = Callable[[Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class UnitScores(Batch):
    """On the CPU, and NaN where there is no face."""

    scores: Tensor  # (frames, 17)
    faces: Tensor  # (frames, 3) centre x, centre y and side, in pixels
    times: Tensor  # (frames,) float64 seconds
    people: Tensor  # (frames,) whose face it is, as in `Observations`


class UnitDetector(Protocol):
    """Reads one video."""

    def stages(self) -> Mapping[str, Stage]:
        """By name and in order, from batches of `Frames` to `UnitScores` with one row for every frame."""

    def calibrate(self, scores: Floats) -> Floats:
        """Intensities from 0 to 5, from the scores of all the frames of one person, whose face some show."""
