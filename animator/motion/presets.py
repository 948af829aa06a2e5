"""Ready-made motions. Each is a short act, varied by a seed and repeated to fill any length."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, pairwise
from random import Random

from animator.core.options import PresetName
from animator.motion.gestures import Gesture
from animator.motion.idle import HEAD_LAG, SACCADE, blink, fork, idle, in_order, merged, sway

_PAUSE = 0.5, 2.5  # seconds between acts that never end
_GROUP_DELAY = 0.18  # of an act's length: the most by which the other faces of a group follow the first
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly, so no two faces start together
_LEAST_SHARE = 0.85  # of its usual length, to which an act is hurried so that one more fits
_MOST_HURRIED = 0.7  # likewise, when not even one fits; the rest of it is cut
_BLINK_ROOM = 0.9  # seconds of rest that get a blink
_MOOD_SPANS = 0.25, 0.8, math.inf, 0.7  # start, rise, hold and fall


@dataclass(frozen=True)
class Preset:
    """A ready-made motion."""

    seconds: float  # its usual length
    act: Callable[[Random, float], list[Gesture]] | None = None  # for at least that many seconds; None is idle
    mood: Mapping[str, float] = field(default_factory=dict)  # sliders that come early and stay
    is_pose: bool = False  # without the head's movement, nothing is left of it

    def gestures(self, seed: int, face: int, seconds: float) -> Iterator[Gesture]:
        """Yield one face's gestures in order of their start, for a length that may be infinite."""
        random = Random(f"{seed} {face}")
        if self.act is None:
            return merged(idle(fork(random), seconds), _faint_smiles(fork(random)))
        delay = face * _GOLDEN_RATIO % 1 * _GROUP_DELAY * min(seconds, self.seconds)
        mood = Gesture(self.mood, *_MOOD_SPANS).retimed(delay, self._stretch(seconds))
        return merged(sway(fork(random)), [mood], self._acts(fork(random), delay, seconds))

    def _stretch(self, span: float) -> float:
        return min(max(span / self.seconds, _MOST_HURRIED), 1)

    def _acts(self, random: Random, time: float, end: float) -> Iterator[Gesture]:
        assert self.act
        total = max(math.floor(end / self.seconds + 1 - _LEAST_SHARE), 1) if end < math.inf else 0
        for done in range(total) or count():
            span = (end - time) / (total - done) if total else self.seconds + random.uniform(*_PAUSE)
            gestures = self.act(random, max(span, self.seconds))
            if span > self.seconds + _BLINK_ROOM:
                gestures.append(blink(random, random.uniform(self.seconds, span - _BLINK_ROOM / 2)))
            yield from in_order(each.retimed(time, self._stretch(span)) for each in gestures)
            time += span


def _side(random: Random) -> int:
    return random.choice((-1, 1))


def _about(random: Random, value: float, spread: float = 0.12) -> float:
    return value * random.uniform(1 - spread, 1 + spread)


def _faint_smiles(random: Random) -> Iterator[Gesture]:
    time = random.uniform(1.8, 2.6)
    while True:
        yield (smile := Gesture({"smile": random.uniform(0.18, 0.3)}, time, 0.8, random.uniform(0.8, 3), 1.2))
        time = smile.end + random.uniform(2, 8)


def _smile(random: Random, seconds: float) -> list[Gesture]:
    side, start = _side(random), random.uniform(0.55, 0.75)
    hold = seconds - start - 2
    return [
        Gesture({"smile": _about(random, 0.55), "AU06": 0.15}, start, 0.6, hold, 1.1),
        Gesture({"smile": 0.08, "mouth": 0.04}, start + 0.3, 0.5, hold / 3, 0.9),
        Gesture({"brows": _about(random, 0.25)}, start - 0.1, 0.3, 0.3, 0.8),
        Gesture({"roll": side * _about(random, 4), "yaw": side * 2, "pitch": 1.5}, start - 0.1, 1, hold - 0.3, 1.3),
        blink(random, start - random.uniform(0.15, 0.3)),
        blink(random, start + hold + random.uniform(0.3, 0.9)),
    ]


def _laugh(random: Random, seconds: float) -> list[Gesture]:
    """The head goes back for a bout of four or five beats a second, then down and aside for a weaker one."""
    side, start, beat = _side(random), random.uniform(0.4, 0.55), _about(random, 4.6, 0.08)
    second = start + _about(random, 1.55, 0.05)
    back = {"pitch": _about(random, 7), "look_y": 5, "roll": side * 3, "shift_y": 0.03}
    aside = {
        "pitch": -_about(random, 5),
        "yaw": side * _about(random, 5),
        "roll": side * 4,
        "shift_x": side * 0.05,
        "shift_y": -0.03,
    }
    return [
        Gesture({"smile": 0.7, "AU06": 0.3}, start - 0.15, 0.4, 2.5, 1.1),
        Gesture({"brows": 0.3}, start - 0.1, 0.3, 0.6, 0.6),
        Gesture({"mouth": 0.36, "AU07": 0.45}, start + 0.1, 0.25, 0.65, 0.7),
        Gesture({"mouth": 0.11, "pitch": 1.1, "shift_y": 0.016}, start + 0.2, 0.15, 0.5, 0.8, beat),
        Gesture(back, start, 0.45, 0.45, 0.8),
        Gesture({"mouth": 0.25, "AU07": 0.3}, second - 0.15, 0.3, 0.4, 0.8),
        Gesture({"mouth": 0.07, "pitch": 0.8, "shift_y": 0.012}, second, 0.15, 0.3, 0.8, beat * 0.92),
        Gesture({"look_x": side * 14, "look_y": -14}, second - 0.4, SACCADE, 1.2, SACCADE),
        Gesture(aside, second - 0.4 + HEAD_LAG, 0.6, 0.66, 0.8),
        blink(random, second - 0.45),
        blink(random, second + random.uniform(0.8, 0.9)),
    ]


def _wink(random: Random, seconds: float) -> list[Gesture]:
    """The head dips towards the eye that shuts, whose cheek rises to meet it."""
    start, hold = random.uniform(0.75, 0.95), _about(random, 0.27)
    return [
        Gesture({"right_eye": -1}, start, 0.13, hold, 0.22),
        Gesture({"right_cheek": 1}, start - 0.04, 0.2, hold - 0.03, 0.4),
        Gesture({"smile": 0.25}, start - 0.1, 0.3, hold + 0.3, 0.8),
        Gesture({"brows": 0.25}, start - 0.55, 0.25, 0.1, 0.25),
        Gesture({"roll": _about(random, 4.5), "yaw": -3}, start - 0.3, 0.5, hold + 0.3, 0.9),
        Gesture({"pitch": -_about(random, 3.5)}, start - 0.08, 0.25, hold / 2, 0.45),
        blink(random, start + random.uniform(1.3, 1.6)),
    ]


def _nod(random: Random, seconds: float) -> list[Gesture]:
    """The chin lifts a little, and then dips three times, each time less."""
    start, period = random.uniform(0.5, 0.65), _about(random, 0.52, 0.08)
    dips = []
    for number, depth in enumerate((12.5, 10, 6)):
        amounts = {"pitch": -_about(random, depth), "look_y": -depth / 3, "shift_y": -depth / 500}
        dips.append(Gesture(amounts, start + number * period, 0.55 * period, 0, 0.7 * period))
    return [
        *dips,
        Gesture({"pitch": 3, "brows": 0.22}, start - 0.3, 0.35, 2 * period, 0.9),
        Gesture({"roll": _side(random) * 1.5}, start, 0.7, 0.5, 0.9),
        blink(random, start + random.uniform(0.05, 0.15)),
        blink(random, start + 3 * period + random.uniform(0.1, 0.3)),
    ]


def _shake(random: Random, seconds: float) -> list[Gesture]:
    """The head swings about twice a second and dies away, while the eyes stay on the viewer."""
    start, swing = random.uniform(0.35, 0.5), _side(random) * _about(random, 11)
    swings = {"yaw": swing, "roll": -swing / 10, "look_x": swing / 4}
    return [
        Gesture(swings, start, 0.3, 0.45, 1.5, _about(random, 1.9, 0.08)),
        Gesture({"brows": -0.25, "smile": -0.35, "AU17": 0.2, "pitch": -2}, start - 0.15, 0.45, 1.3, 0.8),
        blink(random, start + random.uniform(0.25, 0.4)),
        blink(random, start + random.uniform(1.8, 2.1)),
    ]


def _look_around(random: Random, seconds: float) -> list[Gesture]:
    """The eyes jump to each place first. The head follows, and the eyes slide back as it arrives."""
    side, turn, gestures = _side(random), 0.7, []
    places = [(side * 36, 1), (side * 24, 20), (-side * 36, 4), (-side * 25, -14)]
    shares = [random.uniform(-0.02, 0.02) + share for share in (0.08, 0.28, 0.44, 0.66, 0.82)]
    for (aside, up), (arrives, leaves) in zip(places, pairwise(share * seconds for share in shares), strict=True):
        across, stay = _about(random, aside), leaves - arrives
        head = {"yaw": across / 3, "pitch": up / 4, "roll": across * up / 250, "shift_x": across / 900}
        gestures.append(Gesture({"look_x": across, "look_y": up}, arrives, SACCADE, stay - SACCADE, SACCADE))
        gestures.append(Gesture(head | {"brows": max(up, 0) / 60}, arrives + HEAD_LAG, turn, stay - turn, turn))
    return [*gestures, *(blink(random, shares[place] * seconds - SACCADE) for place in (2, 4))]


def _surprise(random: Random, seconds: float) -> list[Gesture]:
    """Eyes and brows fly open within a fifth of a second, the jaw follows, and a double blink ends the stare."""
    start, hold = random.uniform(0.5, 0.7), _about(random, 1.0)
    return [
        Gesture({"eyes": 0.75}, start, 0.14, hold - 0.2, 0.6),
        Gesture({"brows": 0.9, "smile": -0.4}, start, 0.18, hold, 0.9),
        Gesture({"mouth": _about(random, 0.55), "pucker": 0.25}, start + 0.06, 0.26, hold - 0.2, 0.9),
        Gesture({"pitch": 3.5, "roll": _side(random) * 1.5, "shift_y": 0.045}, start + 0.03, 0.25, 0.2, 1.4),
        blink(random, start + hold + 0.35),
        blink(random, start + hold + random.uniform(0.8, 0.95)),
    ]


PRESETS: dict[PresetName, Preset] = {
    "idle": Preset(6),
    "smile": Preset(4, _smile, {"smile": 0.3}),
    "laugh": Preset(4.5, _laugh, {"smile": 0.3}),
    "wink": Preset(3, _wink, {"smile": 0.25}),
    "nod": Preset(3, _nod, {"smile": 0.2}, is_pose=True),
    "shake": Preset(3, _shake, is_pose=True),
    "look-around": Preset(6, _look_around),
    "surprise": Preset(3, _surprise),
}
