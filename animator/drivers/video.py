"""A video as the driver."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from torch import Tensor

from animator import media
from animator.core.batches import Frames
from animator.core.streams import BatchStream
from animator.drivers.base import FileDriver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline
from animator.tracking.planner import reading_size


class VideoDriver(FileDriver):
    """Tracks the face in a video, an animated picture or a folder of frames."""

    @property
    def sound(self) -> Path:
        return self.path

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        return self._start(pipeline, lambda frames: frames)

    def start_with_pictures(self, pipeline: Pipeline) -> tuple[BatchStream[Performance], Iterator[Tensor]]:
        """Also return each frame's picture, to be taken once its landmarks have come. It is held until then."""
        waiting: deque[Tensor] = deque()

        def kept(frames: Frames) -> Frames:
            waiting.extend(frames.pixels)
            return frames

        return self._start(pipeline, kept), (waiting.popleft() for _ in count())

    def _start(self, pipeline: Pipeline, decoded: Callable[[Frames], Frames]) -> BatchStream[Performance]:
        # NVDEC paints over damage without a word, so it is only for those who trust their files.
        card = self.tracker.compute.card if os.environ.get("ANIMATOR_NVDEC") == "1" else None
        reader = pipeline.keep(media.VideoReader(self.path, self.excerpt, card=card))
        size = reading_size(self.tracker.compute.batch_size(reader.info.width, reader.info.height))
        frames = map(decoded, reader.batches(size))
        return self._stream(
            self.tracker.track(frames, pipeline), reader.info.frame_rate, reader.info.frame_count_from_header
        )

    def pictures(self, pipeline: Pipeline) -> Iterator[Tensor]:
        return (frame.pixels[0] for frame in pipeline.keep(media.VideoReader(self.path, self.excerpt)).batches(1))
