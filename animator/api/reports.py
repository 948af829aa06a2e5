"""Compares a result with its driver, and writes the report."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor

from animator import media
from animator.analysis import exports
from animator.analysis.consistency import Report, compare
from animator.analysis.page import render_page
from animator.analysis.table import UnitTable
from animator.analysis.table_reader import is_table, read_table
from animator.api.action_units import UnitReader, check_video
from animator.api.options import AnimateOptions, ReportOptions, input_paths
from animator.core.errors import AnimatorError, OptionError
from animator.core.keywords import declared_options, takes_options
from animator.core.options import WHOLE_CLIP, AnyPath, TimeRange
from animator.formats.files import atomic_output, check_input, check_output, check_suffix
from animator.ops.affine import square_crop_matrices
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8

_SUFFIXES = (".html", ".htm", ".json", ".csv", ".png", ".svg", ".pdf")
_NOT_SETTINGS = ("overwrite", "progress", "tracked")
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
    if (excerpt := TimeRange(options["start"], options["end"])) != WHOLE_CLIP and is_table(driver):
        raise AnimatorError(f"{driver} is a table, and `start` and `end` need a video. Use its video, or cut its rows.")
    for path in outputs:
        _check_report_output(path, [*inputs, *input_paths(options)], options["overwrite"])
    tables = {
        path: read_table(path, options["frame_rate"]) for path in inputs if is_table(path)
    }  # before the slow part
    outcome = compare(
        tables.get(driver) or reader.measure(driver, progress, options["driver_face"], excerpt),
        tables.get(result) or reader.measure(result, progress, options["face"] or reader.moving_face(result)),
    )
    for path, content in [(path, _render(outcome, path.suffix.lower(), options)) for path in outputs]:
        with atomic_output(path, overwrite=options["overwrite"]) as partial:
            partial.write_bytes(content)
    return outcome


def report_options(made_with: Mapping[str, Any]) -> ReportOptions:
    """Return the options of the report on a result, from the options of `animate` that it is made with."""
    if made_with["side_by_side"]:
        raise OptionError("A report compares the driver with the result alone. Animate without `side_by_side`.")
    # These can leave people out, which changes the faces' numbers. The report then finds the face that moves.
    is_renumbered = made_with["crop"] or made_with["background"] or made_with["size"]
    return {
        "face": None if is_renumbered or made_with["face"] == "all" else made_with["face"],
        "driver_face": made_with["driver_face"],
        "start": made_with["start"],
        "end": made_with["end"],
        "device": made_with["device"],
        "made_with": made_with,
    }


def check_report_job(driver: Path, output: Path, *, inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse a report on an animation that is yet to be made, before the wait for it."""
    check_video(driver)
    _check_report_output(output, [driver, *inputs], overwrite)


def _check_report_output(path: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    check_suffix(path, "a report", *_SUFFIXES)
    check_output(path, inputs=inputs, overwrite=overwrite)


def _render(outcome: Report, suffix: str, options: ReportOptions) -> bytes:
    if suffix == ".json":
        return exports.as_json(outcome)
    if suffix == ".csv":
        return exports.as_csv(outcome)
    if suffix in (".html", ".htm"):
        moments, matched = outcome.worst_moments, outcome.matched
        excerpt, made_with = TimeRange(options["start"], options["end"]), options["made_with"]
        driver_stills = _stills(matched.driver, {moment.driver_frame for moment in moments}, excerpt)
        result_stills = _stills(matched.result, {moment.result_frame for moment in moments}, WHOLE_CLIP)
        return render_page(outcome, driver_stills, result_stills, None if made_with is None else _changed(made_with))
    from animator.analysis.figure import draw_figure  # matplotlib is slow to import

    return draw_figure(outcome, suffix[1:])


def _changed(made_with: Mapping[str, object]) -> dict[str, str]:
    """The options that differ from their defaults and show in the result, in words."""
    return {
        name.replace("_", " "): _in_words(value)
        for name, option in declared_options(AnimateOptions).items()
        if (value := made_with.get(name, option.default)) != option.default and name not in _NOT_SETTINGS
    }


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {_in_words(each)}" for key, each in value.items())
    if isinstance(value, str | PathLike):
        return Path(value).name  # a page that is passed on should not tell of its maker's folders
    return ", ".join(map(_in_words, value)) if isinstance(value, Iterable) else str(value)


def _stills(table: UnitTable, wanted: Collection[int], excerpt: TimeRange) -> dict[int, Tensor]:
    """The face in some frames. The video is read again, as keeping its frames would take memory without bound."""
    if table.faces is None or not wanted:
        return {}
    stills = {}
    with media.VideoReader(table.path, excerpt) as reader:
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
