"""A whole face that speaks: it nods and lifts its brows on stresses, and blinks at pauses."""

import math
from collections.abc import Iterator
from random import Random

import torch
from torch import Tensor

from animator.core.batches import Observations
from animator.core.state import PosedShape
from animator.face.fit import FaceFit
from animator.motion.articulation import Articulation
from animator.motion.gestures import Gesture, Timeline
from animator.motion.idle import IdleMotion, blink, in_order
from animator.motion.sliders import apply_sliders, slider_table

_EYE_SPAN, _CENTRE = 160.0, 256.0  # pixels, in the picture that the face would have been filmed in
_MEMORY = 2.0  # seconds of speech over which its usual force is taken
_STRESS = 1.6  # times the usual force
_NOD, _NOD_ASIDE = (1.4, 3.2), 1.3  # degrees down, and the standard deviation of the yaw and the roll with it
_NOD_GAP = 0.55, 1.3  # seconds
_BROW_CHANCE, _BROWS = 0.35, (0.2, 0.45)
_BREATH = 0.8, 2.0  # degrees that the head lifts as a phrase starts
_BLINK_CHANCE, _BLINK_GAP = 0.6, 2.5  # at a pause, unless the last such blink was fewer seconds ago
_LEAST_PAUSE = 0.2  # seconds
_FAINT = 0.15  # of the usual force; less is a pause


def still_speaker(mouths: Articulation, times: Tensor) -> Observations:
    """Return the average face, looking ahead and moving only its mouth."""
    return _seen(_facing_ahead(mouths), times)


class Speaker:
    """Adds the head, gaze, brows and blinks to a mouth's movement. It looks at no later frame, so it can run live."""

    def __init__(self, seed: int) -> None:
        self._idle, self._random = IdleMotion(seed), Random(f"{seed} speaker")
        self._gestures: list[Gesture] = []
        self._start: float | None = None
        self._usual, self._spoken, self._time = 0.0, 0.0, 0.0
        self._last_sound, self._is_pausing, self._next_nod, self._next_blink = 0.0, True, 0.0, 0.0

    def __call__(self, mouths: Articulation, times: Tensor) -> Observations:
        """Return the average face in the next frames, at (frames,) rising times."""
        self._start = float(times[0]) if self._start is None else self._start
        seconds = times - self._start
        forces = mouths.loudness * mouths.gaps[:, 4].clamp(min=0).sqrt() * mouths.speaking
        for time, force, speaking in zip(seconds.tolist(), forces.tolist(), mouths.speaking.tolist(), strict=True):
            self._gestures += self._answer(time, force, speaking)
        sliders = self._idle.at(seconds, Timeline(in_order(self._gestures)).at(seconds))
        self._gestures = [each for each in self._gestures if each.end > self._time]
        return _seen(apply_sliders(FaceFit(_facing_ahead(mouths)), slider_table(sliders, len(times))), times)

    def _answer(self, time: float, force: float, speaking: float) -> Iterator[Gesture]:
        """Yield the gestures that one more frame of speech sets off."""
        random, elapsed, self._time = self._random, (time - self._time) * speaking, time
        self._spoken = min(self._spoken + elapsed, _MEMORY)
        self._usual += (force - self._usual) * min(elapsed / (self._spoken or math.inf), 1)
        if force > _FAINT * self._usual and speaking:
            if self._is_pausing:
                yield Gesture({"pitch": random.uniform(*_BREATH)}, time, 0.3, random.uniform(0, 0.3), 0.9)
            self._last_sound, self._is_pausing = time, False
        elif not self._is_pausing and time > self._last_sound + _LEAST_PAUSE:
            self._is_pausing = True
            if time > self._next_blink and random.random() < _BLINK_CHANCE:
                self._next_blink = time + _BLINK_GAP
                yield blink(random, time)
        if force > _STRESS * self._usual > 0 and time > self._next_nod:
            self._next_nod = time + random.uniform(*_NOD_GAP)
            turn = {"pitch": -random.uniform(*_NOD)} | {each: random.gauss(0, _NOD_ASIDE) for each in ("yaw", "roll")}
            yield Gesture(turn, time, random.uniform(0.2, 0.28), 0.02, random.uniform(0.4, 0.7))
            if random.random() < _BROW_CHANCE:
                yield Gesture({"brows": random.uniform(*_BROWS)}, time, 0.16, random.uniform(0.1, 0.4), 0.4)


def _facing_ahead(mouths: Articulation) -> PosedShape:
    count = len(mouths)
    position = torch.tensor([_CENTRE, _CENTRE, 0]).expand(count, 3)
    return PosedShape(mouths.shapes(), torch.zeros(count, 3), position, torch.full([count], _EYE_SPAN))


def _seen(head: PosedShape, times: Tensor) -> Observations:
    return Observations(head.points, torch.ones(len(times), dtype=torch.bool), times)
