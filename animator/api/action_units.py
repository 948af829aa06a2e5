"""Measures a video's action units."""

from itertools import islice
from pathlib import Path

import numpy as np
import torch

from animator import media
from animator.analysis import py_feat
from animator.analysis.detector import UnitDetector, UnitScores
from animator.analysis.estimator import UnitEstimator
from animator.analysis.moving_face import moving_face
from animator.analysis.table import UnitTable, write_table
from animator.analysis.table_reader import is_table
from animator.core.errors import AnimatorError
from animator.core.options import AnyPath, DetectorName, Progress, check_choice, check_range
from animator.formats.files import check_input, check_output, is_archive
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.tracking import Tracker
from animator.tracking.setup import no_face_error

_MOVEMENT_STEP = 4  # frames


class UnitReader:
    """A choice of detector and device, checked at once, that measures any number of videos."""

    def __init__(self, detector: DetectorName, device: str, weights: AnyPath | None) -> None:
        check_choice("detector", detector, DetectorName)
        self._name, self._compute = detector, choose_compute(device)
        self._weights = None if weights is None else Path(weights)
        self.inputs = [self._weights] if self._weights else []
        if detector == "py-feat":
            py_feat.check_installed()
        if self._weights:
            check_input(self._weights)
            if detector == "py-feat":
                raise AnimatorError(f"{weights} is for the built-in detector, and py-feat has its own. Leave one out.")

    def measure(self, video: Path, progress: Progress | None = None, face: int | None = None) -> UnitTable:
        """Return the action units of the largest face, or of number `face` from 1 on the left."""
        detector, batches, done = self._detector(face), [], 0
        with Pipeline() as pipeline:
            reader = pipeline.keep(media.VideoReader(video))
            frames = reader.batches(self._compute.batch_size(reader.info.width, reader.info.height))
            for readings in Transfers(self._compute).through(detector.stages(), frames, pipeline):
                batches.append(readings)
                done += len(readings)
                if progress:
                    progress(done, reader.info.frame_count_from_header)
        scores, faces, times, people = (each.double().numpy() for each in UnitScores.join(batches).tensors())
        if np.isnan(scores).all():
            raise no_face_error(video, face)
        for person in np.unique(people[np.isfinite(scores).any(1)]):  # each has a rest face of their own
            scores[people == person] = detector.calibrate(scores[people == person])
        return UnitTable(video, self._name, times - times[0], scores, faces, face)

    def moving_face(self, video: Path) -> int | None:
        """Return the number of the face that moves in a video of a group, or None if it shows one face."""
        with media.VideoReader(video) as reader, torch.no_grad():
            pictures = (frame.pixels[0] for frame in islice(reader.batches(1), 0, None, _MOVEMENT_STEP))
            return moving_face(pictures, Tracker(torch.device("cpu")))

    def _detector(self, face: int | None) -> UnitDetector:
        device = self._compute.device
        return py_feat.PyFeat(device, face) if self._name == "py-feat" else UnitEstimator(device, self._weights, face)


def action_units(
    video: AnyPath,
    output: AnyPath | None = None,
    *,
    face: int | None = None,
    detector: DetectorName = "built-in",
    device: str = "auto",
    weights: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> UnitTable:
    """The intensities of 17 action units in every frame, also written as OpenFace's CSV if `output` is given.

    `face` counts from 1 on the left, and is the largest by default. `weights` names an action-unit network to use in
    place of the shipped one.
    """
    video, meter = Path(video), UnitReader(detector, device, weights)
    check_video(video)
    check_face(video, face)
    if output is not None:
        check_output(Path(output), inputs=[video, *meter.inputs], overwrite=overwrite)
        if Path(output).suffix.lower() != ".csv":
            raise AnimatorError(f"{output} is not a name for a table. End it in .csv.")
    table = meter.measure(video, progress, face)
    if output is not None:
        write_table(Path(output), table)
    return table


def check_face(path: Path, face: int | None) -> None:
    """Refuse a face's number that is under 1, or that is given for a table."""
    if face is not None:
        check_range("a face's number", face, 1)
        if is_table(path):
            raise AnimatorError(f"{path} is a table, in which no face can be chosen. Use its video, or choose none.")


def check_video(path: Path) -> None:
    check_input(path)
    if is_archive(path):
        raise AnimatorError(f"{path} is a motion file, and action units are read from pixels. Use its video.")
    if media.is_photo(path):
        raise AnimatorError(f"{path} is a photo, and action units are measured against a rest face. Use a video.")
