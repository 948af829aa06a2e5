"""How well curves agree. Arrays are (frames, units), and every figure is one for each unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from animator.analysis.table import Flags, Floats

ACTIVE_RANGE = 1.0  # a unit that moves less in the driver does not count

_FLAT_VARIANCE = 1e-8
_BLOCK_SECONDS = 2.0  # about as long as an expression lasts, so that blocks are nearly independent
_LEAST_BLOCKS = 5
_RESAMPLES = 1000


@dataclass(frozen=True)
class Moments:
    offset: Floats  # of the result's mean from the driver's
    driver_variance: Floats
    result_variance: Floats
    covariance: Floats

    @classmethod
    def of(cls, driver: Floats, result: Floats) -> Self:
        return cls.from_means(_terms(driver, result).mean(0))

    @classmethod
    def from_means(cls, means: Floats) -> Self:
        x, y, xx, yy, xy = means
        return cls(y - x, np.maximum(xx - x * x, 0), np.maximum(yy - y * y, 0), xy - x * y)

    @property
    def correlation(self) -> Floats:
        return self._covariance_over(np.sqrt(self.driver_variance * self.result_variance))

    @property
    def concordance(self) -> Floats:
        """Lin's: the correlation, less what is lost to a wrong size or level."""
        return self._covariance_over((self.driver_variance + self.result_variance + self.offset**2) / 2)

    @property
    def amplitude_ratio(self) -> Floats:
        return np.sqrt(self.result_variance / np.maximum(self.driver_variance, _FLAT_VARIANCE))

    def _covariance_over(self, divisor: Floats) -> Floats:
        """A flat curve agrees with nothing."""
        moves = np.minimum(self.driver_variance, self.result_variance) > _FLAT_VARIANCE
        return np.clip(np.divide(self.covariance, divisor, out=np.zeros_like(divisor), where=moves), -1, 1)


def _terms(driver: Floats, result: Floats) -> Floats:
    return np.stack([driver, result, driver * driver, result * result, driver * result], 1)


def is_active(ranges: Floats) -> Flags:
    return ranges > ACTIVE_RANGE - 1e-9  # 1.4 - 0.4 is under 1 in binary


def concordance_interval(driver: Floats, result: Floats, frame_seconds: float) -> tuple[float, float]:
    """The middle 95% of the mean concordance, over videos made of these frames' blocks drawn with replacement."""
    count = min(max(round(len(driver) * frame_seconds / _BLOCK_SECONDS), _LEAST_BLOCKS), len(driver))
    edges = np.linspace(0, len(driver), count + 1).round().astype(int)
    sums, sizes = np.add.reduceat(_terms(driver, result), edges[:-1]), np.diff(edges)
    lows, highs = np.minimum.reduceat(driver, edges[:-1]), np.maximum.reduceat(driver, edges[:-1])
    hardly_move = ~is_active(np.ptp(driver, axis=0))  # active only where the result lost its face; they always count
    random = np.random.default_rng(0)
    scores: list[float] = []
    while len(scores) < _RESAMPLES:
        drawn = random.integers(count, size=count)
        # A draw that misses a unit's only movement leaves it inactive, as it would be in such a video.
        if (counted := is_active(highs[drawn].max(0) - lows[drawn].min(0)) | hardly_move).any():
            scores.append(Moments.from_means(sums[drawn].sum(0) / sizes[drawn].sum()).concordance[counted].mean())
    low, high = np.quantile(scores, [0.025, 0.975])
    return float(low), float(high)


def pooled_correlation(truths: list[Floats], estimates: list[Floats]) -> tuple[Floats, Floats]:
    """Over clips, each less its own mean, in which the true range exceeds 1; and how many clips those are."""
    moved = np.array([np.ptp(truth, axis=0) > ACTIVE_RANGE for truth in truths])
    centred = (
        np.concatenate([(clip - clip.mean(0)) * counts for clip, counts in zip(clips, moved, strict=True)])
        for clips in (truths, estimates)
    )
    return Moments.of(*centred).correlation, moved.sum(0)
