"""What every driver has in common."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from torch import Tensor

from animator.core.batches import Observations
from animator.core.errors import AnimatorError
from animator.core.options import WHOLE_CLIP, TimeRange
from animator.core.streams import BatchStream
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup, no_face_error


def no_frames_error(path: Path) -> AnimatorError:
    """Return the error for an excerpt that lies outside a file."""
    return AnimatorError(f"{path} has no frames in the time asked for. Check `start` and `end`.")


class Driver(Protocol):
    """Anything that makes a face move."""

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        """Start whatever stages read the driver, and return its performance."""


@dataclass(frozen=True)
class FileDriver(Driver):
    """A driver that users name by its path. A subclass in any module of this package is found by `open_driver`."""

    path: Path
    tracker: TrackerSetup
    excerpt: TimeRange = WHOLE_CLIP
    seed: int = 0  # for whatever movement it makes up

    @staticmethod
    def accepts(path: Path) -> bool:
        """Whether the file is of this kind."""
        return False

    @property
    def is_still(self) -> bool:
        """Whether it has a single frame."""
        return False

    @property
    def sound(self) -> Path | None:
        """The file whose sound goes with it."""
        return None

    def pictures(self, pipeline: Pipeline) -> Iterator[Tensor]:
        """Return a picture for each frame, to show beside the result."""
        raise AnimatorError(f"{self.path} has no pictures to show side by side. Use a video.")

    def _stream(self, faces: Iterable[Observations], rate: Fraction, count: int | None) -> BatchStream[Performance]:
        missing: list[range] = []
        return BatchStream(
            self._checked(faces, missing), rate, count, self.sound, self.is_still, self.is_still, missing
        )

    def _checked(self, faces: Iterable[Observations], missing: list[range]) -> Iterator[Performance]:
        """Note the frames that have no face, and raise at the end if none had one."""
        done = 0
        for batch in faces:
            for number in ((~batch.found).nonzero()[:, 0] + done).tolist():
                missing.append(
                    range(missing.pop().start if missing and missing[-1].stop == number else number, number + 1)
                )
            done += len(batch)
            yield Performance.of_face(batch)
        if not done:
            raise no_frames_error(self.path)
        if sum(map(len, missing)) == done:
            raise no_face_error(self.path, self.tracker.face)
