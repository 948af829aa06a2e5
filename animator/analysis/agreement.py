"""How well curves agree. Arrays are (frames, units), and every figure is one for each unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from animator.analysis.table import Flags, Floats

ACTIVE_RANGE = 1.0  # a unit that moves less in the driver does not count

_FLAT_VARIANCE = 1e-8  # a curve with less counts as constant
_BLOCK_SECONDS = 2.0  # about as long as an expression lasts, so that blocks are nearly independent
_LEAST_BLOCKS, _RESAMPLES = 5, 1000  # the bootstrap's fewest blocks, and its number of draws


@dataclass(frozen=True)
class Moments:
    """The first and second moments of a driver's and a result's curves, for each unit."""

    offset: Floats  # of the result's mean from the driver's
    driver_variance: Floats
    result_variance: Floats
    covariance: Floats

    @classmethod
    def of(cls, driver: Floats, result: Floats) -> Self:
        """Measure the moments of two (frames, units) arrays."""
        return cls.from_means(_terms(driver, result).mean(0))

    @classmethod
    def from_means(cls, means: Floats) -> Self:
        """Derive the moments from the (5, units) means of x, y, xx, yy and xy, where x is the driver."""
        x, y, xx, yy, xy = means
        return cls(y - x, np.maximum(xx - x * x, 0), np.maximum(yy - y * y, 0), xy - x * y)

    @property
    def correlation(self) -> Floats:
        """Pearson's correlation, from -1 to 1."""
        return self._covariance_over(np.sqrt(self.driver_variance * self.result_variance))

    @property
    def concordance(self) -> Floats:
        """Lin's concordance: the correlation, less what is lost to a wrong size or level."""
        return self._covariance_over((self.driver_variance + self.result_variance + self.offset**2) / 2)

    @property
    def amplitude_ratio(self) -> Floats:
        """The result's standard deviation over the driver's."""
        return np.sqrt(self.result_variance / np.maximum(self.driver_variance, _FLAT_VARIANCE))

    def _covariance_over(self, divisor: Floats) -> Floats:
        """Return the covariance over a divisor, or 0 where either curve is flat."""
        moves = np.minimum(self.driver_variance, self.result_variance) > _FLAT_VARIANCE
        return np.clip(np.divide(self.covariance, divisor, out=np.zeros_like(divisor), where=moves), -1, 1)


def _terms(driver: Floats, result: Floats) -> Floats:
    return np.stack([driver, result, driver * driver, result * result, driver * result], 1)


def is_active(ranges: Floats) -> Flags:
    """Return which units have a range of intensity that is wide enough to score."""
    return ranges > ACTIVE_RANGE - 1e-9  # 1.4 - 0.4 is under 1 in binary


def concordance_interval(driver: Floats, result: Floats, frame_seconds: float) -> tuple[float, float]:
    """Return the 95% interval of the mean concordance, by a block bootstrap over the frames."""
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
    """Return each unit's correlation over the mean-centred clips whose true range exceeds 1, and their count."""
    moved = np.array([np.ptp(truth, axis=0) > ACTIVE_RANGE for truth in truths])
    centred = (
        np.concatenate([(clip - clip.mean(0)) * counts for clip, counts in zip(clips, moved, strict=True)])
        for clips in (truths, estimates)
    )
    return Moments.of(*centred).correlation, moved.sum(0)
