"""The interface of an action-unit detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from animator.analysis.table import Floats
from animator.core.batches import Batch, Frames

Stage = Callable[[Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class UnitScores(Batch):
    """A detector's raw scores for a batch of frames, on the CPU, and NaN where there is no face."""

    scores: Tensor  # (frames, 17)
    faces: Tensor  # (frames, 3) centre x, centre y and side, in pixels
    times: Tensor  # (frames,) float64 seconds
    people: Tensor  # (frames,) whose face it is, as in `Observations`


class UnitDetector(Protocol):
    """Anything that reads action units from photos, or from the frames of one video."""

    def stages(self) -> Mapping[str, Stage]:
        """Return the pipeline's stages by name, in order, from `Frames` to `UnitScores` with a row a frame."""

    def calibrate(self, scores: Floats, rest: Floats | None = None) -> Floats:
        """Convert one person's (frames, 17) raw scores, not all NaN, to intensities from 0 to 5.

        `rest` holds the (17,) raw scores of their neutral photo, if there is one.
        """

    def read_photo(self, photo: Frames) -> UnitScores:
        """Score one frame on the CPU, which has nothing to do with any before it."""

    def calibrate_photos(self, scores: Floats, rest: Floats | None) -> Floats:
        """Do as `calibrate` does, for separate photos that may show anyone."""
