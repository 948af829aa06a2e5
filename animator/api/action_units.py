"""Measures the action units in a video or in photos."""

from itertools import islice
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from animator import media
from animator.analysis import py_feat
from animator.analysis.detector import UnitDetector, UnitScores
from animator.analysis.estimator import UnitEstimator
from animator.analysis.moving_face import moving_face
from animator.analysis.table import Floats, UnitTable, write_table
from animator.api.options import ActionUnitOptions, as_paths, input_paths
from animator.core.batches import single_frame
from animator.core.errors import AnimatorError
from animator.core.keywords import takes_options
from animator.core.options import WHOLE_CLIP, AnyPath, DetectorName, Progress, TimeRange
from animator.drivers.base import no_frames_error
from animator.formats.files import check_input, check_output, check_suffix, is_archive
from animator.media.sound_reader import is_sound
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.tracking import Tracker
from animator.tracking.planner import reading_size
from animator.tracking.setup import no_face_error

_MOVEMENT_STEP = 4  # frames


class UnitReader:
    """A choice of detector and device, checked at once, that measures any number of videos and photos."""

    def __init__(self, detector: DetectorName, device: str, weights: AnyPath | None) -> None:
        self._name, self._compute = detector, choose_compute(device)
        self._weights = None if weights is None else Path(weights)
        if detector == "py-feat":
            py_feat.check_installed()
        if self._weights:
            check_input(self._weights)
            if detector == "py-feat":
                raise AnimatorError(f"{weights} is for the built-in detector, and py-feat has its own. Leave one out.")

    def measure(
        self,
        video: Path,
        progress: Progress | None = None,
        face: int | None = None,
        excerpt: TimeRange = WHOLE_CLIP,
        neutral: Path | None = None,
    ) -> UnitTable:
        """Return the action units of the largest face, or of number `face` from 1 on the left."""
        detector, batches, done = self._detector(face), [], 0
        rest = _rest_scores(detector, neutral, face)
        with Pipeline() as pipeline:
            reader = pipeline.keep(media.VideoReader(video, excerpt))
            frames = reader.batches(reading_size(self._compute.batch_size(reader.info.width, reader.info.height)))
            for readings in Transfers(self._compute).run_stages(detector.stages(), frames, pipeline):
                batches.append(readings)
                done += len(readings)
                if progress:
                    progress(done, reader.info.frame_count_from_header)
        if not batches:
            raise no_frames_error(video)
        scores, faces, times, people = (each.double().numpy() for each in UnitScores.join(batches).tensors())
        if np.isnan(scores).all():
            raise no_face_error(video, face)
        for person in np.unique(people[np.isfinite(scores).any(1)]):  # each has a rest face of their own
            scores[people == person] = detector.calibrate(scores[people == person], rest)
        return UnitTable(video, self._name, times - times[0], scores, faces, face)

    def measure_photos(
        self, source: Path, progress: Progress | None = None, face: int | None = None, neutral: Path | None = None
    ) -> UnitTable:
        """Return a row of action units for a photo, or for each one in a folder."""
        photos, detector, rows = _photos_of(source), self._detector(face), []
        rest = _rest_scores(detector, neutral, face)
        for photo in photos:
            rows.append(_photo_scores(detector, photo))
            if progress:
                progress(len(rows), len(photos))
        scores, faces, times, _ = (each.double().numpy() for each in UnitScores.join(rows).tensors())
        if np.isnan(scores).all():
            raise no_face_error(source, face)
        return UnitTable(source, self._name, times, detector.calibrate_photos(scores, rest), faces, face, tuple(photos))

    def moving_face(self, video: Path) -> int | None:
        """Return the number of the face that moves in a video of a group, or None if it shows one face."""
        with media.VideoReader(video) as reader, torch.no_grad():
            pictures = (frame.pixels[0] for frame in islice(reader.batches(1), 0, None, _MOVEMENT_STEP))
            return moving_face(pictures, Tracker(torch.device("cpu")))

    def _detector(self, face: int | None) -> UnitDetector:
        device = self._compute.device
        return py_feat.PyFeat(device, face) if self._name == "py-feat" else UnitEstimator(device, self._weights, face)


def _photos_of(source: Path) -> list[Path]:
    return media.photos_in(source) if source.is_dir() else [source]


@torch.no_grad()
def _photo_scores(detector: UnitDetector, photo: Path) -> UnitScores:
    return detector.read_photo(single_frame(media.read_photo(photo)))


def _rest_scores(detector: UnitDetector, neutral: Path | None, face: int | None) -> Floats | None:
    if neutral is None:
        return None
    if (scores := _photo_scores(detector, neutral).scores[0]).isnan().any():
        raise no_face_error(neutral, face)
    return scores.double().numpy()


@takes_options
def action_units(video: AnyPath, output: AnyPath | None = None, **options: Unpack[ActionUnitOptions]) -> UnitTable:
    """Measure the intensities of 17 action units in every frame of a video, or in photos.

    Args:
        video: A video or a folder of its frames; or a photo or a folder of photos.
        output: A .csv file to write, in OpenFace's layout. By default nothing is written.

    Raises:
        AnimatorError: An input cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> smile = action_units("driver.mp4")["AU12"]
        >>> table = action_units("photos", neutral="photos/rest.jpg")  # table.photos names its rows
    """
    video, reader = Path(video), UnitReader(options["detector"], options["device"], options["weights"])
    is_still = (options["photos"] or not media.holds_frames(video)) if video.is_dir() else media.is_photo(video)
    if not is_still:
        check_video(video)
        if options["photos"]:
            raise AnimatorError(f"{video} is neither a photo nor a folder. Leave out `photos`.")
    neutral = Path(options["neutral"]) if options["neutral"] else None
    if neutral and not media.is_photo(neutral):
        raise AnimatorError(f"{neutral} is not a photo. Give `neutral` one of the face at rest.")
    for path in as_paths(output):
        check_output(path, inputs=[video, *input_paths(options)], overwrite=options["overwrite"])
        check_suffix(path, "a table", ".csv")
    measure = reader.measure_photos if is_still else reader.measure
    table = measure(video, options["progress"], options["face"], neutral=neutral)
    for path in as_paths(output):
        write_table(path, table, overwrite=options["overwrite"])
    return table


def check_video(path: Path) -> None:
    """Refuse a motion file, a voice or a photo, where a video is needed."""
    media.check_media(path)
    if path.is_file() and is_archive(path):
        raise AnimatorError(f"{path} is a motion file, and action units are read from pixels. Use its video.")
    if is_sound(path):
        raise AnimatorError(f"{path} is a voice, and action units are read from a face. Use a video.")
    if media.is_photo(path):
        raise AnimatorError(f"{path} is a photo, and a report compares movements. Use a video.")
