"""The shoulders follow the head a little, and breathe."""

import math

import torch
from torch import Tensor

from animator.core.state import FaceState, PosedShape
from animator.face.pose import picture_roll

# Fitted to the optical flow of 56 people's shoulders in clips.
_SHIFT_SHARE, _LEAN_SHARE = 0.6, 0.24  # of the neck's shift, and of the head's roll
_SHIFT_WITH_YAW = 0.14  # eye spans a radian

_BREATH_DEPTH, _BREATH_SECONDS = 0.025, 4.0  # in eye spans: some 2 mm, 15 times a minute
_STIR = 0.02  # radians or eye spans; a head that stays within this is still
_FADE_SECONDS = 2.0  # for breathing to set in when the head stirs, and to die away when it is still


class Shoulders:
    """Moves one source's shoulders. They breathe only while the head moves, so a still driver gives a still result.

    In a loop of `loop_seconds`, they take a whole number of breaths.
    """

    def __init__(self, source: PosedShape, loop_seconds: float | None = None) -> None:
        self._loop_seconds = loop_seconds
        self._source, roll = source, picture_roll(source)
        self._across, self._up = torch.tensor([[math.cos(roll), math.sin(roll)], [math.sin(roll), -math.cos(roll)]])
        self._pose: Tensor | None = None  # at the last stir
        self._stirred, self._time, self._depth, self._phase = -math.inf, 0.0, 0.0, 0.0

    def __call__(self, state: FaceState) -> Tensor:
        """Return the (frames, 3) shoulders of the next frames, as `FaceState` holds them."""
        shift = (state.position - self._source.position)[:, :2] / self._source.scale
        turn = (state.angles - self._source.angles + math.pi) % math.tau - math.pi
        breath = torch.tensor(list(map(self._breathe, torch.cat([shift, turn], 1), state.times.tolist())))
        shift = _SHIFT_SHARE * shift + _SHIFT_WITH_YAW * turn[:, :1] * self._across + breath[:, None] * self._up
        return torch.cat([shift, _LEAN_SHARE * turn[:, 2:]], 1)

    def _breathe(self, pose: Tensor, time: float) -> float:
        """Step to the next frame, and return how far the chest has risen."""
        if self._loop_seconds:
            length = self._loop_seconds / max(round(self._loop_seconds / _BREATH_SECONDS), 1)
            return _BREATH_DEPTH * min(length / _BREATH_SECONDS, 1) * math.sin(math.pi * time / length) ** 2
        if self._pose is None:
            self._pose, self._time = pose, time
        if (pose - self._pose).abs().max() > _STIR:
            self._pose, self._stirred = pose, time
        elapsed, self._time = max(time - self._time, 0), time
        step = elapsed if time - self._stirred < _FADE_SECONDS else -elapsed
        self._depth = min(max(self._depth + step / _FADE_SECONDS, 0), 1)
        self._phase += math.pi * elapsed / _BREATH_SECONDS
        return _BREATH_DEPTH * self._depth * math.sin(self._phase) ** 2
