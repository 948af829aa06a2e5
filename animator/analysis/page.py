"""A report as one HTML page that needs no other file, no script and no network."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np
from torch import Tensor

from animator.analysis import wording
from animator.analysis.consistency import Report
from animator.analysis.table import Floats
from animator.face.action_units import CODES

Stills = Mapping[int, Tensor]  # uint8 (height, width, 3) pictures, by frame number

_WIDTH, _HEIGHT = 1000, 200  # of a chart, in its own units
_MOST_BINS = 400  # a longer curve is thinned to this many bins
_LEAST_TOP = 2  # a chart's axis reaches at least this intensity


@dataclass(frozen=True)
class _Chart:
    top: int  # the intensity at the upper edge
    driver: str  # SVG paths
    result: str


def render_page(
    report: Report, driver_stills: Stills, result_stills: Stills, settings: Mapping[str, str] | None = None
) -> bytes:
    """Return a report as a UTF-8 HTML page, with the stills of its worst moments and any settings of the result."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters |= {"jpeg": _jpeg_data_url, "figure": "{:z.2f}".format}
    page = environment.get_template("page.html").render(
        report=report,
        driver=report.matched.driver,
        result=report.matched.result,
        verdict=wording.verdict(report),
        actions=wording.action_verdicts(report),
        settings=settings,
        cautions=wording.cautions(report),
        charts={code: _chart(report, index) for index, code in enumerate(CODES)},
        width=_WIDTH,
        height=_HEIGHT,
        driver_stills=driver_stills,
        result_stills=result_stills,
    )
    return page.encode(errors="replace")  # a file's name need not be valid Unicode


def _jpeg_data_url(picture: Tensor) -> str:
    _, encoded = cv2.imencode(".jpg", picture.flip(2).contiguous().numpy(), [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _chart(report: Report, unit: int) -> _Chart:
    times = report.matched.driver.times
    curves = np.array([report.matched.driver.intensities[:, unit], report.matched.result_intensities[:, unit]])
    top = max(math.ceil(np.nanmax(curves)), _LEAST_TOP)
    x = (times - times[0]) / np.ptp(times) * _WIDTH
    return _Chart(top, *(_path(x, (1 - curve / top) * _HEIGHT) for curve in curves))


def _path(x: Floats, y: Floats) -> str:
    """Return an SVG path, broken at NaN. A long curve keeps each bin's extremes, so that no blink is lost."""
    commands, pen = [], "M"
    for stretch in np.array_split(np.arange(len(y)), min(len(y), _MOST_BINS)):
        if np.isnan(y[stretch]).all():
            pen = "M"
            continue
        for frame in sorted({stretch[np.nanargmin(y[stretch])], stretch[np.nanargmax(y[stretch])]}):
            commands.append(f"{pen}{x[frame]:.1f} {y[frame]:.1f}")
            pen = "L"
    return "".join(commands)
