"""Frames in memory as the driver."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from animator.core.batches import Frames
from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup


@dataclass(frozen=True)
class FrameDriver(Driver):
    """Tracks the face in frames from anywhere, which are read from another thread."""

    frames: Iterable[Frames]
    frame_rate: Fraction
    tracker: TrackerSetup

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        return BatchStream(map(Performance.of_face, self.tracker.track(self.frames, pipeline)), self.frame_rate)
