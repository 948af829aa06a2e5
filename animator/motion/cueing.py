"""A driver's cues, made to suit the source."""

from torch import Tensor

from animator.core.cues import FROWN, TRUST
from animator.core.options import MotionMode, RetargetOptions
from animator.ops.curves import smoothstep, soft_clamp

_FROWN_GAIN = 2.5
_FROWN_JITTER = 0.04


class Cueing:
    """From the cues of a driver's first faces."""

    def __init__(self, sample: Tensor, mode: MotionMode) -> None:
        self._calm = sample[0, FROWN] if mode == "absolute" else sample[:, FROWN].quantile(0.4)

    def __call__(self, tracked: Tensor) -> Tensor:
        cues = tracked.clone()
        cues[:, FROWN] = soft_clamp((tracked[:, FROWN] - self._calm) * _FROWN_GAIN, 0.5, 0.9) * tracked[:, TRUST]
        return cues


def emphasised_cues(cues: Tensor, following: RetargetOptions) -> Tensor:
    """Return (frames, cues) scaled by the strength of the brows."""
    scaled = cues.clone()
    scaled[:, FROWN] *= following.strengths["brows"]
    return scaled


def steadied_cues(shown: Tensor, target: Tensor) -> Tensor:
    """One frame's. They stay put until they have clearly changed."""
    change = target - shown
    return shown + smoothstep(change.abs() / _FROWN_JITTER, 1, 2) * change
