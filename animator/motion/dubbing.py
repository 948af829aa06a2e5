"""New speech on a filmed face, in place of its own."""

from dataclasses import replace

import torch
from torch import Tensor

from animator.core.batches import Observations
from animator.core.state import PosedShape
from animator.face import openness
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose
from animator.face.rest import RestFace
from animator.models.speech import SHAPES
from animator.ops.curves import smoothstep

_MOOD_SECONDS = 0.7  # what a mouth does for longer, such as smiling, is no part of its speech
_CLOSING_SECONDS = 0.2, 0.02  # after a voice that ends in mid-word


class Dubber:
    """Takes the speech off a video's face, and puts a speaker's on. The face's mood stays."""

    def __init__(self, strength: float) -> None:
        self._strength, self._time = strength, 0.0
        self._rest: RestFace | None = None
        self._mood = torch.zeros(())

    def __call__(self, face: FaceFit, rest: RestFace, speaker: Observations, times: Tensor) -> PosedShape:
        """Return the frames at these times with the mouth of the average face speaking. It closes once that is past."""
        model, head, said = face.model, face.head, fit_pose(speaker.points).shape
        strength = self._strength * smoothstep(times - speaker.times, *_CLOSING_SECONDS).float()[:, None]
        shut = openness.lip_gaps(model.mean[None])
        moods = model.expression(openness.with_lip_gaps(face.frontal, shut, model.jaw), rest.head.shape)
        for mood, time in zip(moods, times.tolist(), strict=True):
            share = min((time - self._time) / _MOOD_SECONDS, 1) if rest is self._rest else 1
            self._mood, self._rest, self._time = self._mood + (mood - self._mood) * share, rest, time
            mood[:] = self._mood
        change = moods + strength * model.expression(said, model.mean)
        change = change - model.expression(face.frontal, rest.head.shape)
        change[:, SHAPES:] = 0  # the brows
        gaps = shut.lerp(openness.lip_gaps(said), strength)
        return replace(
            head, shape=face.shape(head.angles, model.offsets(change), gaps, face.eye_heights, torch.zeros(1, 2))
        )
