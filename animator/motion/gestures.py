"""Movements that come and go, and the slider curves that they add up to."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.core.options import Region, RetargetOptions
from animator.face.gaze import GAZE_DEGREES
from animator.face.sliders import SLIDER_RANGES
from animator.motion.strength import lid_strength
from animator.ops.curves import soft_clamp

Curve = NDArray[np.float64]

_LOOKS = "look_x", "look_y"
_CURVES = (*SLIDER_RANGES, *_LOOKS)
_EYES_EARLY = 0.25  # seconds by which the eyes are back before a loop ends, as they lead the head
_LEAST_HURRIED = 0.35  # of its rise and fall, to which a gesture is cut so that it ends in time
_LIDS_DOWN, _LIDS_UP = 0.45, 0.4  # how much the upper lids follow the gaze
_LIDS = "eyes", "left_eye", "right_eye"
_REGION_CURVES: dict[Region, tuple[str, ...]] = {  # the rest are the mouth's
    "eyes": (*_LIDS, "gaze_x", "gaze_y", *_LOOKS, "AU05", "AU07", "AU45"),
    "brows": ("brows", "AU01", "AU02", "AU04"),
    "pose": ("yaw", "pitch", "roll", "shift_x", "shift_y"),
}
_REGION_OF = {name: region for region, names in _REGION_CURVES.items() for name in names}
_FULL_STRENGTH = RetargetOptions().strengths


@dataclass(frozen=True)
class Gesture:
    """Sliders that rise from 0 to `amounts`, hold, and fall back. Times are in seconds.

    `look_x` and `look_y` may be among them: where the eyes point, in degrees right and up, whatever the head does.
    """

    amounts: Mapping[str, float]
    start: float
    rise: float
    hold: float
    fall: float
    frequency: float = 0  # if given, they swing between plus and minus their amounts this often a second

    @property
    def end(self) -> float:
        """When it is over."""
        return self.start + self.rise + self.hold + self.fall

    def at(self, times: Curve) -> Curve:
        """Return the share of its amounts at each time."""
        share = _minimum_jerk((times - self.start) / self.rise) * _minimum_jerk((self.end - times) / self.fall)
        return share * np.sin(math.tau * self.frequency * (times - self.start)) if self.frequency else share

    def retimed(self, start: float, stretch: float) -> "Gesture":
        """Return it on a clock that begins at `start` and runs `stretch` times as slowly. It swings as fast."""
        rise, hold, fall = (stretch * each for each in (self.rise, self.hold, self.fall))
        return replace(self, start=start + stretch * self.start, rise=rise, hold=hold, fall=fall)

    def ending_by(self, end: float) -> "Gesture | None":
        """Return it with a shorter hold, and then hurried, so that it is over by a time; or None if it cannot be."""
        is_look = self.amounts.keys() <= set(_LOOKS)
        room, ramps = end - _EYES_EARLY * is_look - self.start, self.rise + self.fall
        if room >= ramps:
            return replace(self, hold=min(self.hold, room - ramps))
        share = room / ramps
        return replace(self, rise=self.rise * share, hold=0, fall=self.fall * share) if share > _LEAST_HURRIED else None


class Timeline:
    """Adds up gestures, which come in order of their start and may never end. It keeps only those under way.

    All are over by the time `end`.
    """

    def __init__(self, gestures: Iterable[Gesture], end: float = math.inf) -> None:
        self._coming, self._end = iter(gestures), end
        self._next, self._active = next(self._coming, None), list[Gesture]()

    def at(self, times: Tensor) -> dict[str, Tensor]:
        """Return every curve's (frames,) values at rising times, which must not go back between calls."""
        seconds = times.double().numpy()
        while self._next and self._next.start <= seconds[-1]:
            if (gesture := self._next.ending_by(self._end)) and gesture.end > seconds[0]:
                self._active.append(gesture)
            self._next = next(self._coming, None)
        curves = {name: np.zeros(len(seconds)) for name in _CURVES}
        for gesture in self._active:
            share = gesture.at(seconds)
            for name, amount in gesture.amounts.items():
                curves[name] += amount * share
        self._active = [gesture for gesture in self._active if gesture.end > seconds[-1]]
        return {name: torch.from_numpy(curve).float() for name, curve in curves.items()}


def as_sliders(curves: Mapping[str, Tensor], strengths: Mapping[Region, float] = _FULL_STRENGTH) -> dict[str, Tensor]:
    """Turn a `Timeline`'s curves into sliders, scaled by each region's strength.

    The gaze makes up for the head's turn, so that the eyes stay on their target, and the lids follow the gaze.
    """
    sliders = {name: values * strengths[_REGION_OF.get(name, "mouth")] for name, values in curves.items()}
    for name in _LIDS:
        sliders[name] = curves[name] * lid_strength(strengths["eyes"])
    sliders["AU45"] = curves["AU45"] * min(lid_strength(strengths["eyes"]), 1)
    for axis, turn, most in zip("xy", ("yaw", "pitch"), GAZE_DEGREES, strict=True):
        degrees = sliders.pop(f"look_{axis}") - sliders[turn] * (strengths["eyes"] > 0)
        sliders[f"gaze_{axis}"] = soft_clamp(sliders[f"gaze_{axis}"] + degrees / most, 0.7, 1)
    sliders["eyes"] = sliders["eyes"] + _LIDS_DOWN * sliders["gaze_y"].clamp(max=0)
    # Not `eyes`, which would part lids that are shut in the photo.
    sliders["AU05"] = sliders["AU05"] + _LIDS_UP * sliders["gaze_y"].clamp(min=0) * (1 - sliders["AU45"])
    return {name: values.clamp(*SLIDER_RANGES[name]) for name, values in sliders.items()}


def _minimum_jerk(share: Curve) -> Curve:
    """Return the way from 0 to 1 that limbs take, which starts and stops with no speed or acceleration."""
    share = share.clip(0, 1)
    return share**3 * (10 - 15 * share + 6 * share**2)
