"""A tracker, a device and a choice of face, applied to photos and to streams of frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from animator.core.batches import Frames, Observations
from animator.core.errors import AnimatorError
from animator.core.options import TrackerName
from animator.runtime.devices import Compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.tracking import BaseTracker, choose_tracker

_CLEAR_FACE = "Use one with a clear human face"
MARK_BY_HAND = f"{_CLEAR_FACE} or, for a drawing or an animal, give its points with `landmarks`"


@dataclass(frozen=True)
class TrackerSetup:
    """Says which face to track, with which tracker and on which device."""

    compute: Compute
    tracker: TrackerName = "built-in"
    face: int | None = None  # counted from 1, from the left; by default the largest
    reads_detail: bool = True  # only a driver's is needed
    known: Observations | None = field(default=None, compare=False)  # in a file's first frames, from an earlier reading

    def with_face(self, face: int | None) -> "TrackerSetup":
        """Return the same setup for another face."""
        return replace(self, face=face)

    def build_tracker(self) -> BaseTracker:
        """Build a tracker with these settings."""
        return choose_tracker(self.tracker, self.compute.device, self.face)

    def _for_photo(self, picture: Tensor) -> tuple[BaseTracker, Tensor]:
        """Return a tracker and the photo on its device. The built-in one uses the CPU, so mattes match everywhere."""
        device = torch.device("cpu") if self.tracker == "built-in" else self.compute.device
        return choose_tracker(self.tracker, device, self.face), picture.to(device)

    @torch.no_grad()
    def locate(self, picture: Tensor, name: Path | str, remedy: str = _CLEAR_FACE) -> Tensor:
        """Return the chosen face's (478, 3) landmarks in a uint8 photo, or raise an error that names it."""
        finder, picture = self._for_photo(picture)
        if (points := finder.locate(picture)) is None:
            raise no_face_error(name, self.face, remedy)
        return points

    @torch.no_grad()
    def locate_all(self, picture: Tensor, name: Path | str, remedy: str = _CLEAR_FACE) -> Tensor:
        """Return the (faces, 478, 3) landmarks in a uint8 photo, from left to right, or raise if there are none."""
        finder, picture = self._for_photo(picture)
        if not len(faces := finder.locate_all(picture)):
            raise no_face_error(name, None, remedy)
        return faces

    @torch.no_grad()
    def locate_others(self, picture: Tensor, face: Tensor) -> Tensor:
        """Return the (faces, 478, 3) landmarks in a uint8 photo, without those of the given face."""
        finder, picture = self._for_photo(picture)
        faces = finder.locate_all(picture)
        return faces[(faces - face)[..., :2].mean(1).norm(dim=1) > face[:, 0].std()] if len(faces) else face[None][:0]

    def track(self, frames: Iterable[Frames], pipeline: Pipeline) -> Iterator[Observations]:
        """Start the decoding and tracking stages, and return their batches of landmarks."""
        stages = self.build_tracker().stages(self.reads_detail, self.known)
        return Transfers(self.compute).run_stages(stages, frames, pipeline)


def no_face_error(name: Path | str, number: int | None = None, remedy: str = _CLEAR_FACE) -> AnimatorError:
    """Return the error for a file that shows no face, or fewer than `number` faces."""
    if number and number > 1:
        return AnimatorError(f"{name} shows fewer than {number} faces. They are counted from 1, from the left.")
    return AnimatorError(f"{name} shows no face that could be found. {remedy}.")
