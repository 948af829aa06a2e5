"""A report as JSON and as CSV."""

import csv
import io
import json
import math
from dataclasses import asdict, fields
from typing import Any

from animator.analysis.consistency import Report, UnitScore
from animator.analysis.wording import cautions, verdict
from animator.face.action_units import CODES
from animator.formats.tables import escape_formula

_DIGITS = 4


def as_json(report: Report) -> bytes:
    """Return a report as UTF-8 JSON, with its scores and both sides' curves."""
    matched = report.matched
    curves = zip(CODES, matched.driver.intensities.T, matched.result_intensities.T, strict=True)
    content = {
        **_overall(report),
        "verdict": verdict(report),
        "cautions": cautions(report),
        "units": {code: asdict(score) for code, score in report.units.items()},
        "worst_moments": [asdict(moment) for moment in report.worst_moments],
        "times": matched.driver.times.tolist(),
        "curves": {code: {"driver": driver.tolist(), "result": result.tolist()} for code, driver, result in curves},
    }
    # One line a key: `indent` would give every number of the curves a line of its own.
    lines = (f"  {json.dumps(key)}: {json.dumps(_rounded(value), allow_nan=False)}" for key, value in content.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def as_csv(report: Report) -> bytes:
    """Return a report as UTF-8 CSV, with a row for each unit and then one named `overall`."""
    overall = _overall(report)
    files = {side: escape_formula(overall.pop(side)) for side in ("driver", "result")}
    overall["concordance"] = overall.pop("consistency")
    overall["interval_low"], overall["interval_high"] = overall.pop("interval")
    rows = [*({"unit": code, **asdict(score)} for code, score in report.units.items()), {"unit": "overall", **overall}]
    columns = dict.fromkeys(["unit", *(field.name for field in fields(UnitScore)), *overall, *files])
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows(_rounded(row) | files for row in rows)
    return text.getvalue().encode(errors="replace")  # a file's name need not be valid Unicode


def _overall(report: Report) -> dict[str, Any]:
    driver, result = report.matched.driver, report.matched.result
    return {
        "consistency": report.consistency,
        "interval": list(report.interval),
        "measured_share": report.measured_share,
        "lag_seconds": report.lag_seconds,
        "lag_frames": report.lag_frames,
        "driver": driver.path.name,
        "result": result.path.name,
        "driver_detector": driver.origin,
        "result_detector": result.origin,
        "driver_face": driver.face,
        "result_face": result.face,
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, _DIGITS)
    return value
