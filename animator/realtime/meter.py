"""A live run's rate and delay, in constant memory."""

from collections import Counter, deque
from typing import TypedDict

import numpy as np

_RECENT = 30  # frames that the caption is measured over


class LiveStats(TypedDict):
    """A live run's frame rate, counts of shown and dropped frames, and latency."""

    fps: float
    frames: int
    dropped: int
    shed: int  # frames that were shown with less of the camera's detail, to keep up
    latency_ms: dict[str, float]  # p50 and p95, from when a frame was due to its delivery


class LatencyMeter:
    """Measures a live run's frame rate and latency."""

    def __init__(self) -> None:
        self._delays: Counter[float] = Counter()
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._first, self._shed = 0.0, 0

    def note(self, due: float, delivered: float, *, is_shed: bool = False) -> None:
        """Record when one frame was captured and when it was delivered, in seconds."""
        self._first = self._first if self._recent else delivered
        self._delays[round((delivered - due) * 1000, 1)] += 1
        self._shed += is_shed
        self._recent.append((delivered, delivered - due))

    def caption(self) -> str:
        """Return the recent frame rate and latency as text, which is empty until some time has passed."""
        if not self._recent or self._recent[-1][0] == self._recent[0][0]:
            return ""
        times, delays = zip(*self._recent, strict=True)
        return f"{(len(times) - 1) / (times[-1] - times[0]):.0f} fps, {np.median(delays) * 1000:.0f} ms"

    def stats(self, dropped: int) -> LiveStats:
        """Return the statistics of the whole run, given how many frames were dropped."""
        frames, delays = self._delays.total(), self._delays or {0.0: 1}
        seconds = self._recent[-1][0] - self._first if frames else 0
        fps = (frames - 1) / seconds if seconds else 0
        middle, high = np.percentile(list(delays), [50, 95], weights=list(delays.values()), method="inverted_cdf")
        latency = {"p50": float(middle), "p95": float(high)}
        return LiveStats(fps=round(fps, 2), frames=frames, dropped=dropped, shed=self._shed, latency_ms=latency)
