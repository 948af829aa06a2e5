"""Whether a result made the same facial actions as its driver."""

from dataclasses import dataclass, replace

import numpy as np

from animator.analysis.agreement import ACTIVE_RANGE, Moments, concordance_interval, is_active
from animator.analysis.matching import MatchedCurves, match, nearest_frames, resample
from animator.analysis.table import Flags, Floats, UnitTable
from animator.core.errors import AnimatorError
from animator.face.action_units import CODES, UNITS

_MOST_LAG_SECONDS, _MOST_LAG_STEPS = 1.0, 60  # how far a lag is sought each way, in seconds and in frames
_LEAST_LAG_CORRELATION = 0.5  # under this, the best of many shifts is luck
_MOMENT_COUNT, _MOMENTS_APART_SECONDS = 4, 1.0  # how many worst moments are reported, and their least spacing


@dataclass(frozen=True, kw_only=True)
class UnitScore:
    """One unit's scores, None if it is inactive. A lag is positive if the result is late, and None if no shift fits."""

    name: str
    active: bool
    weak: bool  # the built-in estimator, which is unreliable for this unit, measured one of the files
    driver_range: float
    r: float | None = None
    concordance: float | None = None
    mean_error: float | None = None
    amplitude_ratio: float | None = None
    lag_seconds: float | None = None
    lag_frames: int | None = None  # the driver's frames


@dataclass(frozen=True)
class WorstMoment:
    """A time at which the active units differ most, and the unit that differs most there."""

    seconds: float
    driver_frame: int  # counted from 0
    result_frame: int
    unit: str
    driver_intensity: float
    result_intensity: float


@dataclass(frozen=True)
class Report:
    """How closely a result's action units follow its driver's, overall and for each unit."""

    consistency: float  # the mean concordance of the active units
    interval: tuple[float, float]  # 95%
    measured_share: float  # of the driver's frames
    lag_seconds: float | None
    lag_frames: int | None
    units: dict[str, UnitScore]
    worst_moments: tuple[WorstMoment, ...]
    matched: MatchedCurves  # the two tables, and the curves that were compared


def compare(driver: UnitTable, result: UnitTable) -> Report:
    """Score a result's action units against its driver's, or raise an AnimatorError if none is active."""
    matched = match(driver, result)
    # Judged on the driver alone: a result must not be excused a unit by losing its face when that unit moves.
    ranges = np.ptp(driver.intensities[matched.shared], axis=0)
    if not (active := is_active(ranges)).any():
        raise AnimatorError(
            f"{driver.path} has no active action unit in the time that the files share, so there is no score: the "
            f"widest range is {ranges.max():.2f}, and {ACTIVE_RANGE:g} is needed. Use a driver whose face moves."
        )
    expected, actual = driver.intensities[matched.measured], matched.result_intensities[matched.measured]
    moments, errors = Moments.of(expected, actual), np.abs(actual - expected).mean(0)
    shifts, correlations = _shifted_correlations(matched)
    by_estimator = any(table.origin in ("built-in", "animate aus table") for table in (driver, result))
    units = {}
    for index, unit in enumerate(UNITS):
        weak = unit.weak and by_estimator
        score = UnitScore(name=unit.name, active=bool(active[index]), weak=weak, driver_range=float(ranges[index]))
        if score.active:
            lag_seconds, lag_frames = _lag(shifts, correlations[:, index], driver)
            score = replace(
                score,
                r=float(moments.correlation[index]),
                concordance=float(moments.concordance[index]),
                mean_error=float(errors[index]),
                amplitude_ratio=float(moments.amplitude_ratio[index]),
                lag_seconds=lag_seconds,
                lag_frames=lag_frames,
            )
        units[unit.code] = score
    return Report(
        float(moments.concordance[active].mean()),
        concordance_interval(expected[:, active], actual[:, active], driver.frame_seconds),
        float(matched.measured.mean()),
        *_lag(shifts, correlations[:, active].mean(1), driver),
        units,
        _worst_moments(matched, active),
        matched,
    )


def _shifted_correlations(matched: MatchedCurves) -> tuple[list[int], Floats]:
    """Return delays in the driver's frames, smallest first, and every unit's correlation once each is undone."""
    times, expected = matched.driver.times[matched.shared], matched.driver.intensities[matched.shared]
    step = matched.driver.frame_seconds
    most = min(round(_MOST_LAG_SECONDS / step), _MOST_LAG_STEPS, int(matched.measured.sum()) // 4)
    shifts = sorted(range(-most, most + 1), key=abs)
    correlations = np.zeros((len(shifts), len(UNITS)))
    for row, shift in zip(correlations, shifts, strict=True):
        actual = resample(matched.result, times + shift * step)
        if (found := np.isfinite(actual[:, 0])).sum() > matched.measured.sum() / 2:
            row[:] = Moments.of(expected[found], actual[found]).correlation
    return shifts, correlations


def _lag(shifts: list[int], correlations: Floats, driver: UnitTable) -> tuple[float | None, int | None]:
    best = int(correlations.round(3).argmax())  # rounded, so that a repeating movement gets its smallest lag
    if correlations[best] < _LEAST_LAG_CORRELATION:
        return None, None
    return shifts[best] * driver.frame_seconds, shifts[best]


def _worst_moments(matched: MatchedCurves, active: Flags) -> tuple[WorstMoment, ...]:
    times, expected, actual = matched.driver.times, matched.driver.intensities, matched.result_intensities
    errors = np.nan_to_num(np.abs(actual - expected)) * active
    squared_errors = np.square(errors).sum(1)
    moments: list[WorstMoment] = []
    while len(moments) < _MOMENT_COUNT and squared_errors.max() > 1e-4:
        frame = int(squared_errors.argmax())
        unit, shown = int(errors[frame].argmax()), int(nearest_frames(matched.result, times[frame, None])[0])
        intensities = float(expected[frame, unit]), float(actual[frame, unit])
        moments.append(WorstMoment(float(times[frame]), frame, shown, CODES[unit], *intensities))
        squared_errors[np.abs(times - times[frame]) < _MOMENTS_APART_SECONDS] = 0
    return tuple(moments)
