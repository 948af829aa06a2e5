"""Lines a result's frames up with its driver's, by time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from animator.analysis.table import Flags, Floats, UnitTable
from animator.core.errors import AnimatorError

_LEAST_SECONDS, _LEAST_FRAMES, _LEAST_SHARE = 1.0, 10, 0.5  # the overlap that a score needs; share of the shorter file
_HOLD = 0.9  # of the usual time between frames: how far a frame speaks for the times around it
_LONGEST_HOLD_SECONDS = 0.5  # a longer wait between frames is a gap, unless they are usually that far apart


@dataclass(frozen=True)
class MatchedCurves:
    """Both performances at the driver's times."""

    driver: UnitTable
    result: UnitTable
    result_intensities: Floats  # NaN where the result has no face, or has ended
    shared: Flags  # the driver's frames that have a face and fall in the result's time
    measured: Flags  # those of them in which the result has a face too


def match(driver: UnitTable, result: UnitTable) -> MatchedCurves:
    """Resample the result at the driver's times, or raise an AnimatorError if too little is left to score."""
    for table in (driver, result):
        if (np.diff(table.times) < 0).any() or (len(table) > 1 and table.frame_seconds == 0):
            raise AnimatorError(f"{table.path} has frames whose times do not rise. Export it again at a steady rate.")
        if not _is_enough(table, np.ones(len(table), bool), _LEAST_SECONDS):
            length = f"{len(table)} frame{'s' * (len(table) != 1)} and {len(table) * table.frame_seconds:.1f} s"
            remedy = f"Use a clip of at least {_LEAST_FRAMES} frames and {_LEAST_SECONDS:g} s"
            raise AnimatorError(f"{table.path} is too short to score, at {length}. {remedy}.")
    overlap = _covers(result, driver.times)
    least = max(_LEAST_SECONDS, _LEAST_SHARE * min(np.ptp(driver.times), np.ptp(result.times)))
    if not _is_enough(driver, overlap, least):
        spans = [f"{table.path} ({table.times[0]:.2f} to {table.times[-1]:.2f} s)" for table in (driver, result)]
        raise AnimatorError(
            f"{spans[0]} and {spans[1]} hardly overlap in time, so there is no score. They need {_LEAST_FRAMES} "
            f"frames and {least:.1f} s in common. Use files that cover the same performance."
        )
    intensities = resample(result, driver.times)
    measured = driver.success & np.isfinite(intensities[:, 0])
    if not _is_enough(driver, measured, _LEAST_SECONDS):
        raise AnimatorError(
            f"{driver.path} and {result.path} both show a face in only {measured.sum()} of {len(driver)} frames, so "
            "there is no score. Use files whose faces are clear at the same moments."
        )
    return MatchedCurves(driver, result, intensities, overlap & driver.success, measured)


def resample(table: UnitTable, times: Floats) -> Floats:
    """Return (times, 17) interpolated intensities, NaN in a gap and where the nearest frame has no face."""
    found, nearest = table.success, nearest_frames(table, times)
    known_times = table.times[found]
    intensities = np.column_stack([np.interp(times, known_times, curve) for curve in table.intensities[found].T])
    waits = np.diff(table.times, prepend=-np.inf, append=np.inf)[np.searchsorted(table.times, times)]
    is_near = (waits <= _LONGEST_HOLD_SECONDS) | (np.abs(table.times[nearest] - times) <= _HOLD * table.frame_seconds)
    intensities[~(found[nearest] & is_near)] = np.nan
    return intensities


def nearest_frames(table: UnitTable, times: Floats) -> NDArray[np.intp]:
    """Return the index of the frame that is nearest to each time, in seconds."""
    return np.interp(times, table.times, np.arange(len(table))).round().astype(np.intp)


def _covers(table: UnitTable, times: Floats) -> Flags:
    margin = _HOLD * table.frame_seconds
    return np.asarray((times >= table.times[0] - margin) & (times <= table.times[-1] + margin))


def _is_enough(driver: UnitTable, frames: Flags, seconds: float) -> bool:
    durations = np.diff(driver.times, append=driver.times[-1] + driver.frame_seconds)
    return bool(frames.sum() >= _LEAST_FRAMES and durations[frames].sum() + driver.frame_seconds / 2 >= seconds)
