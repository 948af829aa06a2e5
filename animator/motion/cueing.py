"""A driver's cues, made to suit the source."""

import torch
from torch import Tensor

from animator.core.cues import FROWN, GAP, LIGHT, TEETH, TONES, TRUST
from animator.core.options import MotionMode, RetargetOptions
from animator.ops.curves import smoothstep, soft_clamp

_SHOWS_TEETH = 0.04  # the gap between the lips, in eye spans
_USUAL_TEETH, _DARKEST_TEETH = 0.3, 0.05  # anything darker is a lip or the tongue
_DEPTH = 1.5  # from the teeth's tone to the cavity's
_FROWN_GAIN = 2.5
_TONE_JITTER, _FROWN_JITTER = 0.04, 0.04


class Cueing:
    """From the cues of a driver's first faces."""

    def __init__(self, sample: Tensor, mode: MotionMode) -> None:
        self._is_same_person = mode == "absolute"
        self._calm = sample[0, FROWN] if self._is_same_person else sample[:, FROWN].quantile(0.4)
        self._teeth, self._contrast = _USUAL_TEETH, 1.0
        if len(mouths := sample[sample[:, GAP] > _SHOWS_TEETH, TONES]):
            self._teeth = max(float(mouths.amax(1).quantile(0.8)), _DARKEST_TEETH)
            # A soft or washed-out driver shows less depth than the source's mouth has.
            self._contrast = float(_DEPTH / (self._teeth - mouths.amin(1).quantile(0.15)).clamp(_DEPTH / 1.8, _DEPTH))

    def __call__(self, tracked: Tensor) -> Tensor:
        cues = tracked.clone()
        cues[:, FROWN] = soft_clamp((tracked[:, FROWN] - self._calm) * _FROWN_GAIN, 0.5, 0.9) * tracked[:, TRUST]
        if not self._is_same_person:
            cues[:, TONES] -= (self._teeth - 0.1 - cues[:, TONES]).clamp(min=0) * (self._contrast - 1)
            cues[:, TEETH] = self._teeth
            cues[:, TRUST] *= smoothstep(cues[:, LIGHT], -0.1, -0.4)  # in a burnt-out face, gums are as white as teeth
        return cues


def emphasised_cues(cues: Tensor, following: RetargetOptions) -> Tensor:
    """Return (frames, cues) scaled by the strengths of the brows and the mouth."""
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
