"""Videos, photos and motion files, each as a stream of landmarks."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.batches import Frames, Landmarks
from animator.engine.devices import Compute
from animator.engine.pipeline import Pipeline
from animator.engine.transfers import Transfers
from animator.errors import AnimatorError
from animator.files import is_archive
from animator.motion.file import MotionFile
from animator.options import WHOLE, Span, TrackerName
from animator.tracking import Finder, choose_tracker
from animator.tracking.reading import with_cues

_PHOTO_RATE = Fraction(25)
_MOTION_BATCH = 32


@dataclass(frozen=True)
class Tracking:
    """Which face to find, and with what."""

    compute: Compute
    tracker: TrackerName = "built-in"
    face: int | None = None  # counted from 1, from the left; by default the largest

    def of_face(self, face: int | None) -> "Tracking":
        return replace(self, face=face)

    def finder(self) -> Finder:
        return choose_tracker(self.tracker, self.compute.device, self.face)

    def _for_photo(self, picture: Tensor) -> tuple[Finder, Tensor]:
        """A fraction of a pixel can change a photo's matte, so the built-in tracker reads it on the CPU everywhere."""
        device = torch.device("cpu") if self.tracker == "built-in" else self.compute.device
        return choose_tracker(self.tracker, device, self.face), picture.to(device)

    @torch.no_grad()
    def locate(self, picture: Tensor, name: Path | str) -> Tensor:
        finder, picture = self._for_photo(picture)
        if (points := finder.locate(picture)) is None:
            raise no_face(name, self.face)
        return points

    @torch.no_grad()
    def locate_all(self, picture: Tensor, name: Path | str) -> Tensor:
        finder, picture = self._for_photo(picture)
        if not len(faces := finder.locate_all(picture)):
            raise no_face(name)
        return faces

    def track(self, frames: Iterable[Frames], pipeline: Pipeline) -> Iterator[Landmarks]:
        """Starts the decoding and tracking stages."""
        return Transfers(self.compute).through(self.finder().stages(), frames, pipeline)


@dataclass
class Driver:
    path: Path
    frame_rate: Fraction
    frame_count_from_header: int | None
    landmarks: Iterable[Landmarks]
    face: int | None = None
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
        if not self.frames_read:
            raise AnimatorError(f"{self.path} has no frames in the time asked for. Check --start and --end.")
        if sum(map(len, self.without_face)) == self.frames_read:
            raise no_face(self.path, self.face)


def no_face(name: Path | str, number: int | None = None) -> AnimatorError:
    if number and number > 1:
        return AnimatorError(f"{name} shows fewer than {number} faces. They are counted from 1, from the left.")
    return AnimatorError(f"{name} shows no face that could be found. Use one with a clear, upright, well-lit face.")


def is_still(path: Path) -> bool:
    """Whether a driver is one picture, or the motion file of one."""
    media.check_media(path)
    return len(MotionFile(path)) == 1 if path.is_file() and is_archive(path) else media.is_photo(path)


def _still(path: Path, tracking: Tracking) -> Landmarks:
    points = tracking.locate(picture := media.read_photo(path), path)
    return with_cues(picture[None], Landmarks(points[None], torch.tensor([True]), torch.zeros(1, dtype=torch.float64)))


def open_driver(path: Path, pipeline: Pipeline, tracking: Tracking, span: Span = WHOLE) -> Driver:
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


def _within(span: Span, batches: Iterable[Landmarks]) -> Iterator[Landmarks]:
    first = None
    for batch in batches:
        first = batch.times[0] if first is None else first
        kept = [not (span.is_before(time) or span.is_after(time)) for time in (batch.times - first).tolist()]
        if any(kept):
            yield batch[torch.tensor(kept)]
