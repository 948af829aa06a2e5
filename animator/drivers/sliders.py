"""Sliders as the driver."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import torch

from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline


@dataclass(frozen=True)
class SliderDriver(Driver):
    """Gives one frame, with the sliders at these values. Laid over another driver, they hold throughout."""

    values: Mapping[str, float]
    frame_rate: Fraction = Fraction(30)

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        frame = Performance.of_sliders(self.values, torch.zeros(1, dtype=torch.float64))
        return BatchStream([frame], self.frame_rate, 1, is_still=True)
