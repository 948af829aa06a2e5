"""Measures a video's action units."""

from pathlib import Path

import numpy as np

from animator import media
from animator.analysis import py_feat
from animator.analysis.detector import Detector, Readings
from animator.analysis.estimator import Estimator
from animator.analysis.options import DetectorName
from animator.analysis.table import UnitTable, write_table
from animator.engine.devices import choose_compute
from animator.engine.drivers import no_face
from animator.engine.pipeline import Pipeline
from animator.engine.transfers import Transfers
from animator.errors import AnimatorError
from animator.files import check_input, check_output, is_archive
from animator.options import AnyPath, Progress, check_choice


class Meter:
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

    def measure(self, video: Path, progress: Progress | None = None) -> UnitTable:
        detector, batches, done = self._detector(), [], 0
        with Pipeline() as pipeline:
            reader = pipeline.keep(media.VideoReader(video))
            frames = reader.batches(self._compute.batch_size(reader.info.width, reader.info.height))
            for readings in Transfers(self._compute).through(detector.stages(), frames, pipeline):
                batches.append(readings)
                done += len(readings)
                if progress:
                    progress(done, reader.info.frame_count_from_header)
        scores, faces, times = (each.double().numpy() for each in Readings.join(batches).tensors())
        if np.isnan(scores).all():
            raise no_face(video)
        return UnitTable(video, self._name, times - times[0], detector.calibrate(scores), faces)

    def _detector(self) -> Detector:
        device = self._compute.device
        return py_feat.PyFeat(device) if self._name == "py-feat" else Estimator(device, self._weights)


def action_units(
    video: AnyPath,
    output: AnyPath | None = None,
    *,
    detector: DetectorName = "built-in",
    device: str = "auto",
    weights: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> UnitTable:
    """The intensities of 17 action units in every frame, also written as OpenFace's CSV if `output` is given.

    `weights` names an action-unit network to use in place of the shipped one.
    """
    video, meter = Path(video), Meter(detector, device, weights)
    check_video(video)
    if output is not None:
        check_output(Path(output), inputs=[video, *meter.inputs], overwrite=overwrite)
        if Path(output).suffix.lower() != ".csv":
            raise AnimatorError(f"{output} is not a name for a table. End it in .csv.")
    table = meter.measure(video, progress)
    if output is not None:
        write_table(Path(output), table)
    return table


def check_video(path: Path) -> None:
    check_input(path)
    if is_archive(path):
        raise AnimatorError(f"{path} is a motion file, and action units are read from pixels. Use its video.")
    if media.is_photo(path):
        raise AnimatorError(f"{path} is a photo, and action units are measured against a rest face. Use a video.")
