"""A photo as the driver."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import repeat

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Observations, single_frame
from animator.core.streams import BatchStream
from animator.drivers.base import FileDriver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline
from animator.tracking.features import with_features

_FRAME_RATE = Fraction(25)  # if its one frame is written as a video


class PhotoDriver(FileDriver):
    """Gives one frame, with the photo's expression and pose."""

    accepts = staticmethod(media.is_photo)
    is_still = True

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        frame = single_frame(media.read_photo(self.path))
        seen = Observations(self.tracker.locate(frame.pixels[0], self.path)[None], torch.tensor([True]), frame.times)
        return self._stream([] if self.excerpt.is_before(0) else [with_features(frame.pixels, seen)], _FRAME_RATE, 1)

    def pictures(self, pipeline: Pipeline) -> Iterator[Tensor]:
        return repeat(media.read_photo(self.path))
