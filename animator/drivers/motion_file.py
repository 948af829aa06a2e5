"""A motion file as the driver."""

import functools
from collections.abc import Iterator
from pathlib import Path

import torch

from animator.core.batches import Observations
from animator.core.errors import AnimatorError
from animator.core.streams import BatchStream
from animator.drivers.base import FileDriver
from animator.formats.files import is_archive
from animator.formats.motion import MotionFile
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline

_BATCH = 32  # frames


class MotionFileDriver(FileDriver):
    """Replays what `animate track` saved."""

    @staticmethod
    def accepts(path: Path) -> bool:
        return path.is_file() and is_archive(path)

    @functools.cached_property
    def _file(self) -> MotionFile:
        return MotionFile(self.path)

    @property
    def is_still(self) -> bool:
        return len(self._file) == 1

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        if self.tracker.face is not None:
            raise AnimatorError(f"{self.path} holds one face's motion. Choose the face when you track the driver.")
        rate = self._file.frame_rate
        return self._stream(self._excerpt(), rate, self.excerpt.frame_count(len(self._file), rate))

    def _excerpt(self) -> Iterator[Observations]:
        first = None
        for batch in self._file.batches(_BATCH):
            first = batch.times[0] if first is None else first
            times = (batch.times - first).tolist()
            if any(kept := [not (self.excerpt.is_before(time) or self.excerpt.is_after(time)) for time in times]):
                yield batch[torch.tensor(kept)]
