"""A camera as the driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import torch

from animator.core.batches import POINT_COUNT, Observations
from animator.core.streams import BatchStream
from animator.drivers.frames import FrameDriver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline
from animator.tracking.features import with_features
from animator.tracking.skin_reader import SkinReader


class Detail(IntEnum):
    """How much is read from a frame. Each level includes those below it."""

    LANDMARKS = 0
    MOUTH = 1
    SKIN = 2


@dataclass(frozen=True)
class CameraDriver(FrameDriver):
    """Tracks each frame as it comes, in the caller's thread and with no look-ahead."""

    affordable: Callable[[], Detail] = lambda: Detail.SKIN  # is asked for each frame

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        return BatchStream(self._follow(), self.frame_rate)

    def _follow(self) -> Iterator[Performance]:
        follower = self.tracker.build_tracker().follower()
        with_skin = SkinReader()
        for frame in self.frames:
            face = follower(frame.pixels[0])
            points, found = torch.zeros(POINT_COUNT, 3) if face is None else face, torch.tensor([face is not None])
            seen = Observations(points[None], found, frame.times, people=torch.tensor([follower.person()]))
            detail = self.affordable() if self.tracker.reads_detail else Detail.LANDMARKS
            seen = with_features(frame.pixels, seen) if detail >= Detail.MOUTH else seen
            yield Performance.of_face(with_skin(frame.pixels, seen) if detail >= Detail.SKIN else seen)
