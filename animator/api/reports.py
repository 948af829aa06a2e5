"""Compares a result with its driver, and writes the report."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Unpack

import torch
from torch import Tensor

from animator import media
from animator.analysis import exports
from animator.analysis.consistency import Report, compare
from animator.analysis.page import render_page
from animator.analysis.table import UnitTable
from animator.analysis.table_reader import is_table, read_table
from animator.api.action_units import UnitReader, check_video
from animator.api.options import ReportOptions, input_paths
from animator.core.errors import AnimatorError
from animator.core.keywords import takes_options
from animator.core.options import AnyPath
from animator.formats.files import atomic_output, check_input, check_output, check_suffix
from animator.ops.affine import square_crop_matrices
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8

_SUFFIXES = (".html", ".htm", ".json", ".csv", ".png", ".svg", ".pdf")
_STILL_SIZE = 320
_STILL_MARGIN = 1.45  # times the face's side


@takes_options
def report(
    driver: AnyPath,
    result: AnyPath,
    output: AnyPath | Iterable[AnyPath] | None = None,
    **options: Unpack[ReportOptions],
) -> Report:
    """Score how well a result makes its driver's facial actions.

    Args:
        driver: A video, or a CSV file from OpenFace, py-feat or `action_units`.
        result: The same, for the animation.
        output: One name or several, ending in .html, .json, .csv, .png, .svg or .pdf. By default nothing is written.

    Raises:
        AnimatorError: An input cannot be read, there is too little to score, or an output cannot be written.

    Example:
        >>> report("driver.mp4", "out.mp4", "report.html").consistency
    """
    reader, progress = UnitReader(options["detector"], options["device"], options["weights"]), options["progress"]
    driver, result = inputs = Path(driver), Path(result)
    outputs = [Path(output)] if isinstance(output, str | PathLike) else list(map(Path, output or ()))
    for path, face in zip(inputs, (options["driver_face"], options["face"]), strict=True):
        (check_input if is_table(path) else check_video)(path)
        if face and is_table(path):
            raise AnimatorError(f"{path} is a table, in which no face can be chosen. Use its video, or choose none.")
    for path in outputs:
        _check_report_output(path, [*inputs, *input_paths(options)], options["overwrite"])
    tables = {
        path: read_table(path, options["frame_rate"]) for path in inputs if is_table(path)
    }  # before the slow part
    outcome = compare(
        tables.get(driver) or reader.measure(driver, progress, options["driver_face"]),
        tables.get(result) or reader.measure(result, progress, options["face"] or reader.moving_face(result)),
    )
    for path, content in [(path, _render(outcome, path.suffix.lower())) for path in outputs]:
        with atomic_output(path, overwrite=options["overwrite"]) as partial:
            partial.write_bytes(content)
    return outcome


def check_report_job(driver: Path, output: Path, *, inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse a report on an animation that is yet to be made, before the wait for it."""
    check_video(driver)
    _check_report_output(output, [driver, *inputs], overwrite)


def _check_report_output(path: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    check_suffix(path, "a report", *_SUFFIXES)
    check_output(path, inputs=inputs, overwrite=overwrite)


def _render(outcome: Report, suffix: str) -> bytes:
    if suffix == ".json":
        return exports.as_json(outcome)
    if suffix == ".csv":
        return exports.as_csv(outcome)
    if suffix in (".html", ".htm"):
        moments, matched = outcome.worst_moments, outcome.matched
        driver_stills = _stills(matched.driver, {moment.driver_frame for moment in moments})
        return render_page(outcome, driver_stills, _stills(matched.result, {moment.result_frame for moment in moments}))
    from animator.analysis.figure import draw_figure  # matplotlib is slow to import

    return draw_figure(outcome, suffix[1:])


def _stills(table: UnitTable, wanted: Collection[int]) -> dict[int, Tensor]:
    """The face in some frames. The video is read again, as keeping its frames would take memory without bound."""
    if table.faces is None or not wanted:
        return {}
    stills = {}
    with media.VideoReader(table.path) as reader:
        for number, frame in enumerate(islice(reader.batches(1), max(wanted) + 1)):
            if number in wanted:
                stills[number] = _close_up(frame.pixels[0], *table.faces[number].tolist())
    return stills


def _close_up(picture: Tensor, x: float, y: float, face_side: float) -> Tensor:
    """A square around the face, moved and shrunk to stay inside the picture."""
    height, width = picture.shape[:2]
    side = min(face_side * _STILL_MARGIN, width, height)
    centre = [min(max(place, side / 2), length - side / 2) for place, length in ((x, width), (y, height))]
    matrix = square_crop_matrices(torch.tensor([centre]), torch.tensor([[side, 0.0]]), _STILL_SIZE)
    return to_uint8(crop(picture[None], matrix, _STILL_SIZE, _STILL_SIZE) * 255)[0]
