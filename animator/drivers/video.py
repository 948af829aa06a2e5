"""Videos, photos and motion files, each as a stream of landmarks."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import torch

from animator import media
from animator.core.batches import Observations
from animator.core.errors import AnimatorError
from animator.core.options import WHOLE_CLIP, TimeRange
from animator.formats.files import is_archive
from animator.formats.motion import MotionFile
from animator.runtime.pipeline import Pipeline
from animator.tracking.cue_reader import with_cues
from animator.tracking.setup import TrackerSetup, no_face_error

_PHOTO_RATE = Fraction(25)
_MOTION_BATCH = 32


@dataclass
class Driver:
    path: Path
    frame_rate: Fraction
    frame_count_from_header: int | None
    landmarks: Iterable[Observations]
    face: int | None = None
    frames_read: int = 0
    without_face: list[range] = field(default_factory=list)

    def __iter__(self) -> Iterator[Observations]:
        """The landmarks, noting the frames that have none. Raises at the end if none had a face."""
        for batch in self.landmarks:
            for number in ((~batch.found).nonzero()[:, 0] + self.frames_read).tolist():
                continues = self.without_face and self.without_face[-1].stop == number
                self.without_face.append(range(self.without_face.pop().start if continues else number, number + 1))
            self.frames_read += len(batch)
            yield batch
        if not self.frames_read:
            raise AnimatorError(f"{self.path} has no frames in the time asked for. Check --start and --end.")
        if sum(map(len, self.without_face)) == self.frames_read:
            raise no_face_error(self.path, self.face)


def is_still(path: Path) -> bool:
    """Whether a driver is one picture, or the motion file of one."""
    media.check_media(path)
    return len(MotionFile(path)) == 1 if path.is_file() and is_archive(path) else media.is_photo(path)


def _still(path: Path, tracking: TrackerSetup) -> Observations:
    points = tracking.locate(picture := media.read_photo(path), path)
    return with_cues(
        picture[None], Observations(points[None], torch.tensor([True]), torch.zeros(1, dtype=torch.float64))
    )


def open_driver(path: Path, pipeline: Pipeline, tracking: TrackerSetup, span: TimeRange = WHOLE_CLIP) -> Driver:
    """Starts the stages that read it."""
    media.check_media(path)
    if path.is_file() and is_archive(path):
        if tracking.face is not None:
            raise AnimatorError(f"{path} holds one face's motion. Choose the face when you track the driver.")
        motion = MotionFile(path)
        count = span.frames_of(len(motion), motion.frame_rate)
        return Driver(path, motion.frame_rate, count, _within(span, motion.batches(_MOTION_BATCH)))
    if media.is_photo(path):
        return Driver(path, _PHOTO_RATE, 1, _within(span, [_still(path, tracking)]))
    # NVDEC paints over damage without a word, so it is only for those who trust their files.
    card = tracking.compute.card if os.environ.get("ANIMATOR_NVDEC") == "1" else None
    reader = pipeline.keep(media.VideoReader(path, span, card=card))
    info = reader.info
    tracked = tracking.track(reader.batches(tracking.compute.batch_size(info.width, info.height)), pipeline)
    return Driver(path, info.frame_rate, info.frame_count_from_header, tracked, tracking.face)


def _within(span: TimeRange, batches: Iterable[Observations]) -> Iterator[Observations]:
    first = None
    for batch in batches:
        first = batch.times[0] if first is None else first
        kept = [not (span.is_before(time) or span.is_after(time)) for time in (batch.times - first).tolist()]
        if any(kept):
            yield batch[torch.tensor(kept)]
