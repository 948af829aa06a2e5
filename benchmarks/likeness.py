"""How near a rendered frame is to the true one."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from benchmarks.judge import Array
from benchmarks.pictures import Picture

Mask = NDArray[np.bool_]
Scores = dict[str, float]

OUTER_LIPS = slice(48, 60)
LEFT_CHEEK, RIGHT_CHEEK = [2, 41, 40, 31], [14, 46, 47, 35]
LEAST_SQUARED_ERROR = 1e-10  # Identical pictures score 100 dB, as infinity cannot be averaged.


def compare(result: Picture, truth: Picture, result_points: Array, true_points: Array) -> Scores:
    """The scores inside the hull of the true points, and those of the whole frame, named `frame_*`."""
    corners = np.rint(true_points).astype(np.int32)
    hull = _inside(cv2.convexHull(corners), truth)
    lips = _inside(corners[OUTER_LIPS], truth)
    error = (result.astype(np.float64) - truth) / 255
    frame_ssim, ssim = structural_similarity(result, truth, channel_axis=2, full=True)  # type: ignore[no-untyped-call]
    result_detail, true_detail = _detail(result), _detail(truth)
    return {
        "psnr": _psnr(error[hull]),
        "ssim": float(ssim[hull].mean()),
        "mouth": float(np.abs(error[lips]).mean()),
        "akd": float(np.linalg.norm(result_points - true_points, axis=1).mean()),
        "sharpness": float(result_detail[hull].mean() / true_detail[hull].mean()),
        "frame_psnr": _psnr(error),
        "frame_ssim": float(frame_ssim),
        "frame_sharpness": float(result_detail.mean() / true_detail.mean()),
    }


def mouth_change(before: Picture, after: Picture, true_points: Array) -> float:
    """The mean absolute change from one frame to the next, inside the true outer lip line."""
    return float(np.abs(after.astype(np.float64) - before)[_inside(np.rint(true_points[OUTER_LIPS]), after)].mean())


def skin_tone(picture: Picture, points: Array) -> float:
    """The cheeks' individual typology angle, in degrees; lower is darker. The light shifts it too."""
    cheeks = _inside(np.rint(points[LEFT_CHEEK]), picture) | _inside(np.rint(points[RIGHT_CHEEK]), picture)
    lightness, _, yellowness = np.median(cv2.cvtColor(picture / np.float32(255), cv2.COLOR_RGB2Lab)[cheeks], 0)
    return float(np.degrees(np.arctan2(lightness - 50, yellowness)))


def average(scores: Sequence[Scores]) -> Scores:
    return {name: float(np.mean([each[name] for each in scores])) for name in scores[0]} if scores else {}


def _inside(polygon: NDArray[np.generic], picture: Picture) -> Mask:
    return np.asarray(cv2.fillPoly(np.zeros(picture.shape[:2], np.uint8), [polygon.astype(np.int32)], (1,)), bool)


def _psnr(error: Array) -> float:
    return float(-10 * np.log10(max(np.square(error).mean(), LEAST_SQUARED_ERROR)))


def _detail(picture: Picture) -> Array:
    return np.abs(cv2.Laplacian(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.CV_64F), dtype=np.float64)
