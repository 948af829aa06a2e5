"""How a face moves when it does nothing: it sways, glances about, lifts its brows and blinks."""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from random import Random

from torch import Tensor

from animator.motion.gestures import Gesture, Timeline, as_sliders

SACCADE = 0.06  # seconds that the eyes take to reach a new target
HEAD_LAG = 0.1  # seconds from then until the head sets off

# The most that each kind of movement turns the head, in degrees, or shifts the neck, in eye spans.
_SWAY = {"yaw": 2.7, "pitch": 2, "roll": 2, "shift_x": 0.025, "shift_y": 0.01}
_TREMOR = {"yaw": 0.6, "pitch": 0.7, "roll": 0.4}
_POSTURE = {"yaw": 5, "pitch": 3, "roll": 4.5, "shift_x": 0.04}
_DART = 2.0  # degrees between the places on a listener's face that the eyes hop between
_GLANCE, _GLANCE_CHANCE, _HEAD_SHARE = (16, 27), 0.45, 0.28  # degrees aside, how often, and how far the head goes along
_FIRST_LOOK, _LOOK_AWAY, _LOOK_AHEAD = (0.7, 1.3), (0.7, 1.5), (1.6, 3.6)  # seconds, from and to
_BLINK_GAP, _BLINK_SPREAD = 3.0, 0.55  # the median in seconds, and the standard deviation of its logarithm
_DOUBLE_BLINK_CHANCE, _DOUBLE_BLINK_GAP = 0.12, 0.42
_BLINK_PULL = 0.8  # seconds; a blink that is due so soon comes with a glance instead
_SETTLE = 0.9  # seconds for the eyes and the head to come back before the end


class IdleMotion:
    """Endless head, gaze, brow and blink movement, which starts from the photo as it is and leaves the mouth alone.

    The values at a time depend only on the seed and the face's number, and not on how the times are batched.
    """

    def __init__(self, seed: int = 0, face: int = 0) -> None:
        self._timeline = Timeline(idle(Random(f"{seed} {face}")))

    def at(self, times: Tensor, on_top: Mapping[str, Tensor] | None = None) -> dict[str, Tensor]:
        """Return each slider's values at (frames,) seconds from the start, which must not go back between calls.

        Curves `on_top`, such as a speaker's nods, are added. The eyes stay on their target through those too.
        """
        curves = self._timeline.at(times)
        return as_sliders(curves | {name: curves[name] + values for name, values in (on_top or {}).items()})


def idle(random: Random, end: float = math.inf) -> Iterator[Gesture]:
    """Yield all the gestures of an idle face in order of their start. It looks ahead again by the time `end`."""
    return merged(sway(fork(random)), _attention(fork(random), end), _brows(fork(random)))


def sway(random: Random) -> Iterator[Gesture]:
    """Yield the small movements of the head and the eyes that never stop."""
    return merged(_drift(fork(random), _SWAY, 1.1), _drift(fork(random), _TREMOR, 0.35), _darts(fork(random)))


def blink(random: Random, start: float) -> Gesture:
    """Return a blink. Lids fall about twice as fast as they rise, and stay shut for a frame at 25 a second."""
    return Gesture({"AU45": 1}, start, random.uniform(0.08, 0.11), 0.03, random.uniform(0.17, 0.26))


def merged(*streams: Iterable[Gesture]) -> Iterator[Gesture]:
    """Merge streams of gestures that are each in order of their start."""
    return heapq.merge(*streams, key=attrgetter("start"))


def in_order(gestures: Iterable[Gesture]) -> list[Gesture]:
    """Sort gestures by their start."""
    return sorted(gestures, key=attrgetter("start"))


def fork(random: Random) -> Random:
    """Return a generator of its own for one stream, which then does not depend on how far the others are read."""
    return Random(random.random())


def _pose(random: Random, limits: Mapping[str, float]) -> dict[str, float]:
    # A triangle has no tails, so no seed throws the head far.
    return {name: random.triangular(-most, most) for name, most in limits.items()}


def _drift(random: Random, limits: Mapping[str, float], pace: float) -> Iterator[Gesture]:
    """Yield overlapping swells of the pose, one about every `pace` seconds."""
    time = 0.0
    while True:
        yield Gesture(_pose(random, limits), time, pace * random.uniform(0.8, 1.6), 0, pace * random.uniform(0.8, 1.6))
        time += pace * random.uniform(0.6, 1.4)


def _darts(random: Random) -> Iterator[Gesture]:
    time = random.uniform(0.2, 0.6)
    while True:
        target = {"look_x": random.gauss(0, _DART), "look_y": random.gauss(0, _DART / 2)}
        yield (dart := Gesture(target, time, SACCADE, random.uniform(0.3, 1.3), SACCADE))
        time = dart.end - SACCADE


def _brows(random: Random) -> Iterator[Gesture]:
    time = random.uniform(1, 4)
    while True:
        amount = random.uniform(0.12, 0.3) if random.random() < 0.8 else -random.uniform(0.08, 0.16)
        spans = random.uniform(0.25, 0.45), random.uniform(0.1, 0.9), random.uniform(0.5, 0.9)
        yield (gesture := Gesture({"brows": amount}, time, *spans))
        time = gesture.end + random.uniform(1.5, 6)


def _attention(random: Random, end: float) -> Iterator[Gesture]:
    """Yield one fixation after another, each with the posture that the head takes for it and the blinks during it."""
    time, due, travel = 0.0, random.uniform(0.5, 1.4), 0.9
    is_away, was_away, is_double, side = False, False, False, random.choice((-1, 1))
    while time < end - _SETTLE:
        is_first = time == 0
        stay = random.uniform(*(_FIRST_LOOK if is_first else _LOOK_AWAY if is_away else _LOOK_AHEAD))
        is_last = time + stay + _LOOK_AWAY[0] > end - _SETTLE
        until = end - _SETTLE if is_last else time + stay
        pose, gestures = _pose(random, _POSTURE), []
        if is_away:
            side = side if random.random() < 0.3 else -side
            across, up = side * random.uniform(*_GLANCE), random.uniform(-9, 6)
            gestures.append(Gesture({"look_x": across, "look_y": up}, time, SACCADE, until - time - SACCADE, SACCADE))
            pose |= {"yaw": _HEAD_SHARE * across, "pitch": pose["pitch"] / 2 + _HEAD_SHARE * up}
        if is_away != was_away and time < due < time + _BLINK_PULL:
            due = time
        while due < until:
            gestures.append(blink(random, due))
            is_double = not is_double and due + _DOUBLE_BLINK_GAP < until and random.random() < _DOUBLE_BLINK_CHANCE
            gap = max(random.lognormvariate(math.log(_BLINK_GAP), _BLINK_SPREAD), _BLINK_PULL + _DOUBLE_BLINK_GAP)
            due += _DOUBLE_BLINK_GAP if is_double else gap
        wanders = not is_away and (is_first or random.random() < _GLANCE_CHANCE)
        was_away, is_away = is_away, wanders and not is_last
        back = random.uniform(0.55, 0.75) if is_away or was_away else random.uniform(0.9, 1.4)
        back = min(back, end - until - HEAD_LAG - SACCADE)
        gestures.append(Gesture(pose, time + HEAD_LAG, travel, max(until - time - travel, 0), back))
        yield from in_order(gestures)
        time, travel = until, back
