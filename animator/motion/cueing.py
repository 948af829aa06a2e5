"""A driver's cues, made to suit the source."""

import torch
from torch import Tensor

from animator.cues import FROWN, GAP, STANDARD, TONES, TRUST, USUAL_TEETH, with_teeth_at
from animator.curves import saturate, smoothstep
from animator.options import Following, MotionMode

_SHOWS_TEETH = 0.04  # the gap between the lips, in eye spans
_DARKEST_TEETH = 0.05  # anything darker is a lip or the tongue
_FROWN_GAIN = 2.5
_TONE_JITTER, _FROWN_JITTER = 0.04, 0.02


class Cueing:
    """From the cues of a driver's first faces."""

    def __init__(self, sample: Tensor, mode: MotionMode) -> None:
        self._is_same_person = mode == "absolute"
        self._calm = sample[0, FROWN] if self._is_same_person else sample[:, FROWN].quantile(0.4)
        lightest = sample[sample[:, GAP] > _SHOWS_TEETH, TONES].amax(1)
        self._teeth = max(float(lightest.quantile(0.8)), _DARKEST_TEETH) if len(lightest) else USUAL_TEETH

    def __call__(self, tracked: Tensor) -> Tensor:
        cues = tracked.clone()
        cues[:, FROWN] = saturate((tracked[:, FROWN] - self._calm) * _FROWN_GAIN, 0.5, 0.9) * tracked[:, TRUST]
        if not self._is_same_person:
            cues[:, TONES], cues[:, STANDARD] = with_teeth_at(tracked[:, TONES], self._teeth, USUAL_TEETH), 1
        return cues


def emphasised_cues(cues: Tensor, following: Following) -> Tensor:
    scaled = cues.clone()
    scaled[:, FROWN] *= following.strengths["brows"]
    scaled[:, TRUST] *= following.strengths["mouth"] > 0
    return scaled


def steadied_cues(shown: Tensor, target: Tensor) -> Tensor:
    """One frame's. They stay put until they have clearly changed."""
    change = target - shown
    mouth = torch.stack([change[TONES].square().mean().sqrt() / _TONE_JITTER, change[TRUST].abs() * 20]).max()
    shares = smoothstep(mouth.maximum(change[GAP].abs() * 150), 1, 2).repeat(len(shown))
    shares[FROWN] = smoothstep(change[FROWN].abs() / _FROWN_JITTER, 1, 2)
    return shown + shares * change
