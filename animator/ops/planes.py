"""Small square maps on the CPU, as NumPy arrays, which OpenCV handles faster than torch does."""

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from animator.ops.affine import pixel_centres

Plane = NDArray[Any]

_DISAGREEMENT = 0.6  # in pixels, between the flow forwards and backwards
_TEXTURE = 0.01  # as OpenCV measures it; a flatter place says little about where it went
_WINDOW, _LEVELS, _STOP = (9, 9), 1, (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)


def blur(plane: Plane, sigma: float) -> Plane:
    """Blur by a Gaussian of `sigma` pixels."""
    return cv2.GaussianBlur(plane, (2 * round(2.5 * sigma) + 1,) * 2, sigma)


def resized(plane: Plane, side: int) -> Plane:
    """Shrink by averaging, or enlarge linearly."""
    return cv2.resize(plane, (side, side), interpolation=cv2.INTER_AREA if side < len(plane) else cv2.INTER_LINEAR)


def ramp(values: Plane, start: float, end: float) -> Plane:
    """Return 0 at `start` and 1 at `end`, with a straight line between."""
    return np.minimum(np.maximum((values - start) / (end - start), 0), 1)


@functools.cache
def pixel_indices(side: int) -> Plane:
    """Return each pixel's (x, y), counted from 0."""
    return (pixel_centres(side, side) - 0.5).numpy()


def sampled(plane: Plane, indices: Plane) -> Plane:
    """Sample bicubically at (height, width, 2) places, which are counted as `pixel_indices` are."""
    return cv2.remap(plane, indices, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def checked_flow(before: Plane, after: Plane, points: Plane) -> tuple[Plane, Plane]:
    """Return how (count, 2) points move between uint8 pictures, by Lucas and Kanade's method, and (count, 1) weights.

    A weight is near 1 only where there is texture, and where following the point back leads to its start.
    """
    settings = None, None, _WINDOW, _LEVELS, _STOP, cv2.OPTFLOW_LK_GET_MIN_EIGENVALS
    moved, found, texture = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), *settings)
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, moved.copy(), *settings)
    agreement = np.exp(-np.square(back - points).sum(1, keepdims=True) / _DISAGREEMENT**2)
    return moved - points, np.where(found * found_back, agreement * texture / (texture + _TEXTURE), 0)
