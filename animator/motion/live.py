"""Motion with no look-ahead: the rest face settles in the first second, and a lost face eases to the photo."""

from collections import deque

import torch
from torch import Tensor

from animator.core.batches import Observations
from animator.core.cues import unknown
from animator.core.options import RetargetOptions
from animator.models.face import load_face_model
from animator.motion.cueing import steadied_cues
from animator.motion.retargeter import EASE_SECONDS, performed, retargeter_for
from animator.motion.smoothing import REACH, bilateral_filter, dead_band
from animator.motion.upright import Levelled
from animator.ops.curves import smoothstep

_SETTLING_SECONDS, _SETTLE_EVERY = 1.0, 6  # the latter in frames


class LiveMotion:
    def __init__(self) -> None:
        self._recent: deque[Observations] = deque(maxlen=REACH + 1)
        self._face: Observations | None = None
        self._presence = 0.0
        self._shown: dict[Tensor, Tensor] = {}
        self._cues = unknown(1)[0]
        self._person = 0
        self._other_samples: dict[int, list[Observations]] = {}
        self.reset()

    def reset(self) -> None:
        """Learn the rest face again."""
        self._sample: list[Observations] = []
        self._retargeters: dict[Tensor, Levelled] = {}

    def see(self, frame: Observations) -> None:
        """Take in the camera's next frame. Each person has a rest face of their own."""
        elapsed = (frame.times - self._recent[-1].times).item() if self._recent else 0
        self._presence = min(max(self._presence + elapsed / EASE_SECONDS * (1 if frame.found else -1), 0), 1)
        self._recent.append(frame)
        if not frame.found:
            return
        if (person := int(frame.people)) != self._person:
            self._other_samples[self._person] = self._sample
            self._person, self._sample, self._retargeters = person, self._other_samples.pop(person, []), {}
        self._face = bilateral_filter(Observations.join(list(self._recent)), load_face_model().mean, 0)[-1:]
        if not self._sample or frame.times - self._sample[0].times < _SETTLING_SECONDS:
            self._sample.append(self._face)
            if len(self._sample) % _SETTLE_EVERY == 0:
                self._retargeters.clear()

    def target(self, source: Tensor, following: RetargetOptions) -> Tensor:
        """(1, 478, 3) landmarks. `source` must be the same tensor each time for the same face."""
        if self._face is None or not self._presence:
            return source[None]
        if source not in self._retargeters:
            sample = Observations.join(self._sample or [self._face])
            self._retargeters[source] = retargeter_for(source, sample, following.motion, still=False)
        target = performed(self._retargeters[source], self._face, following)
        shown, self._cues = self._shown.get(source, source), steadied_cues(self._cues, target.cues[0])
        self._shown[source] = dead_band(shown, target.points[0]) if following.strength else source
        return source.lerp(self._shown[source], smoothstep(torch.tensor(float(self._presence)), 0, 1))[None]

    def cues(self, following: RetargetOptions) -> Tensor:
        """Those that go with the last `target`."""
        return self._cues[None] * self._presence * (following.strength > 0)
