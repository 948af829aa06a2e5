"""What a live run does when it falls behind."""

from collections import deque
from statistics import median

from animator.drivers.camera import Detail

_JUDGED_FRAMES = 8
_LATE, _EARLY = 1.25, 0.85  # delays, in frame intervals, above which detail is shed and below which it comes back
_SHORTEST_INTERVAL = 1 / 30  # seconds; a faster camera loses frames rather than detail
_SWAMPED, _OVERLAP_FRAMES = 1.9, 90  # the delay above which it overlaps, and for how long
_FIRST_WAIT, _LONGEST_WAIT = 60, 1800  # frames before more detail is tried


class LoadShedder:
    """Gives up the skin's maps, and then the mouth's, while frames are late. It takes them back when there is time.

    If that is not enough, it `overlaps` tracking with drawing. That shows more frames, but each of them later.
    """

    def __init__(self, frame_rate: float) -> None:
        self.detail, self._interval = Detail.SKIN, max(1 / frame_rate, _SHORTEST_INTERVAL)
        self._delays: deque[float] = deque(maxlen=_JUDGED_FRAMES)
        self._frames, self._wait = 0, _FIRST_WAIT  # since the last change, and before the next try
        self.overlaps = False

    def note(self, delay: float) -> None:
        """Take account of one frame's delay, in seconds."""
        self._delays.append(delay / self._interval)
        self._frames += 1
        if self._frames < _JUDGED_FRAMES:
            return
        usual = median(self._delays)
        if self.overlaps:
            if self._frames >= _OVERLAP_FRAMES:
                self.overlaps, self._frames = False, 0
        elif usual > _SWAMPED and self.detail == Detail.LANDMARKS:
            self.overlaps, self._frames = True, 0
        elif usual > _LATE and self.detail > Detail.LANDMARKS:
            self.detail, self._frames = Detail(self.detail - 1), 0
        elif usual < _EARLY and self.detail < Detail.SKIN and self._frames >= self._wait:
            self.detail, self._frames = Detail(self.detail + 1), 0
            self._wait = min(2 * self._wait, _LONGEST_WAIT)  # so that the picture does not keep changing
