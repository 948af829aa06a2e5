"""Five signals of a performance, read from dlib's points, and how well a result follows them."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from benchmarks.judge import Array

SIGNALS = ("mouth", "smile", "eyes", "yaw", "roll")
LID_PAIRS = ((37, 41), (38, 40), (43, 47), (44, 46))
STILL = 1e-18  # A smaller sum of squares is rounding error.


class Agreement(TypedDict):
    correlation: float
    slope: float


def read_signals(points: Array) -> dict[str, Array]:
    """Each signal over time, from (frames, 68, 2) points. Roll is in radians, and the rest in eye spans."""

    def gap(first: int, second: int) -> Array:
        return np.asarray(np.linalg.norm(points[:, first] - points[:, second], axis=1), np.float64)

    span = gap(36, 45)
    across, down = (points[:, 45] - points[:, 36]).T
    return {
        "mouth": gap(62, 66) / span,
        "smile": gap(48, 54) / span,
        "eyes": np.sum([gap(*pair) for pair in LID_PAIRS], axis=0) / span,
        "yaw": (gap(30, 2) - gap(30, 14)) / span,
        "roll": np.arctan2(down, across),
    }


def pooled_agreement(driven: Sequence[Array], rendered: Sequence[Array]) -> Agreement:
    """The result regressed on the driver over all clips, each less its own mean. Standing still scores zero."""
    driver, result = (np.concatenate([clip - clip.mean() for clip in clips]) for clips in (driven, rendered))
    if min(driver @ driver, result @ result) < STILL:
        return {"correlation": 0.0, "slope": 0.0}
    return {
        "correlation": float(driver @ result / np.sqrt((driver @ driver) * (result @ result))),
        "slope": float(driver @ result / (driver @ driver)),
    }
