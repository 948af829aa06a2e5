"""A ready-made motion as the driver."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import torch
from torch import Tensor

from animator.core.batches import Frames
from animator.core.options import PresetName, Region, RetargetOptions
from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.motion.gestures import Timeline, as_sliders
from animator.motion.performance import Performance
from animator.motion.presets import PRESETS
from animator.motion.sliders import slider_table
from animator.runtime.pipeline import Pipeline

_BATCH = 32  # frames


@dataclass(frozen=True)
class PresetDriver(Driver):
    """Acts a preset, with its own timing for each of `face_count` faces. A loop's first and last frames are at rest."""

    name: PresetName
    seconds: float | None = None  # by default the preset's usual length
    loop: bool = False
    seed: int = 0
    face_count: int = 1
    following: RetargetOptions = RetargetOptions()  # noqa: RUF009, as it is frozen
    frame_rate: Fraction = Fraction(30)

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        count, rate = round((self.seconds or PRESETS[self.name].seconds) * self.frame_rate), float(self.frame_rate)
        act = self.actor(last := (count - 1) / rate)
        times = (torch.arange(first, min(first + _BATCH, count)).double() / rate for first in range(0, count, _BATCH))
        batches = (act(each, self.following.strengths) for each in times)
        breathes = self.loop and self.following.strengths["pose"] > 0
        return BatchStream(batches, self.frame_rate, count, loop_seconds=last if breathes else None)

    def actor(self, seconds: float) -> Callable[[Tensor, Mapping[Region, float]], Performance]:
        """Return a function that gives the next frames of so many seconds, from their times and the strengths."""
        preset, end = PRESETS[self.name], seconds if self.loop else math.inf
        faces = [Timeline(preset.gestures(self.seed, face, seconds), end) for face in range(self.face_count)]

        def act(times: Tensor, strengths: Mapping[Region, float]) -> Performance:
            curves = (as_sliders(face.at(times), strengths) for face in faces)
            tables = torch.stack([slider_table(each, len(times)) for each in curves], 1)
            return replace(Performance.of_sliders({}, times), face_sliders=tables)

        return act


@dataclass(frozen=True)
class LivePresetDriver(Driver):
    """Acts a preset at the times of a clock's ticks, for as long as they come, and with the options of the moment."""

    preset: PresetDriver
    ticks: Iterable[Frames]
    following: Callable[[], RetargetOptions]

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        return BatchStream(self._follow(), self.preset.frame_rate)

    def _follow(self) -> Iterator[Performance]:
        act, start = self.preset.actor(self.preset.seconds or math.inf), None
        for tick in self.ticks:
            start = tick.times[0] if start is None else start
            yield replace(act(tick.times - start, self.following().strengths), times=tick.times)
