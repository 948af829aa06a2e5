"""Videos, photos and motion files, each as a stream of landmarks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.batches import Frames, Landmarks
from animator.engine.devices import Compute
from animator.engine.pipeline import Pipeline
from animator.engine.transfers import InFlight, Transfers
from animator.errors import AnimatorError
from animator.files import check_input
from animator.motion.file import MotionFile, is_motion_file
from animator.tracking import Tracker

_PHOTO_RATE = Fraction(25)
_MOTION_BATCH = 32


@dataclass
class Driver:
    path: Path
    frame_rate: Fraction
    frame_count_from_header: int | None
    sound: Path | None
    landmarks: Iterable[Landmarks]
    frames_read: int = 0
    without_face: list[range] = field(default_factory=list)

    def __iter__(self) -> Iterator[Landmarks]:
        """The landmarks, noting the frames that have none. Raises at the end if none had a face."""
        for batch in self.landmarks:
            for number in ((~batch.found).nonzero()[:, 0] + self.frames_read).tolist():
                continues = self.without_face and self.without_face[-1].stop == number
                self.without_face.append(range(self.without_face.pop().start if continues else number, number + 1))
            self.frames_read += len(batch)
            yield batch
        if sum(map(len, self.without_face)) == self.frames_read:
            raise no_face(self.path)


def no_face(name: Path | str) -> AnimatorError:
    return AnimatorError(f"{name} shows no face that could be found. Use one with a clear, upright, well-lit face.")


def locate_face(picture: Tensor, name: Path | str, compute: Compute) -> Tensor:
    with torch.no_grad():
        points = Tracker(compute.device).locate(picture.to(compute.device))
    if points is None:
        raise no_face(name)
    return points.cpu()


def is_still(path: Path) -> bool:
    """Whether a driver is one picture, or the motion file of one."""
    check_input(path)
    return len(MotionFile(path)) == 1 if is_motion_file(path) else media.is_photo(path)


def track_frames(frames: Iterable[Frames], pipeline: Pipeline, compute: Compute) -> Iterator[Landmarks]:
    """Starts the decoding and tracking stages."""
    uploaded = pipeline.stage("decode", map(Transfers(compute.device).upload, frames))
    tracker = Tracker(compute.device)
    tracked = map(tracker.track_planned, pipeline.stage("plan", tracker.plan(map(InFlight.arrive, uploaded))))
    return pipeline.stage("track", (batch.map(Tensor.cpu) for batch in tracked))


@contextmanager
def open_driver(path: Path, compute: Compute) -> Iterator[tuple[Driver, Pipeline]]:
    """The driver, and the pipeline that reads it, which later stages join."""
    check_input(path)
    if is_motion_file(path):
        motion = MotionFile(path)
        with Pipeline() as pipeline:
            yield Driver(path, motion.frame_rate, len(motion), None, motion.batches(_MOTION_BATCH)), pipeline
    elif media.is_photo(path):
        points = locate_face(media.read_photo(path), path, compute)
        landmarks = Landmarks(points[None], torch.tensor([True]), torch.zeros(1, dtype=torch.float64))
        with Pipeline() as pipeline:
            yield Driver(path, _PHOTO_RATE, 1, None, [landmarks]), pipeline
    else:
        # The pipeline closes first: its threads must not outlive the file that they read.
        with media.VideoReader(path) as reader, Pipeline() as pipeline:
            info = reader.info
            tracked = track_frames(reader.batches(compute.batch_size(info.width, info.height)), pipeline, compute)
            yield Driver(path, info.frame_rate, info.frame_count_from_header, path, tracked), pipeline
