"""What every kind of driver gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from animator.core.batches import POINT_COUNT, Observations
from animator.motion.sliders import slider_table


@dataclass(frozen=True)
class Performance(Observations):
    """Holds, for each frame, a face to imitate if one was `found`, and sliders to apply on top of it."""

    sliders: Tensor = field(default_factory=lambda: slider_table({}, 0))  # (frames, sliders), as `slider_table` gives
    # (frames, faces, sliders): what each face of a group adds to those; zeros if left out
    face_sliders: Tensor = field(default_factory=lambda: torch.zeros(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.face_sliders):
            object.__setattr__(self, "face_sliders", torch.zeros_like(self.sliders)[:, None])

    def sliders_of(self, face: int) -> Tensor:
        """Return all the (frames, sliders) for one of the source's faces, counted from 0."""
        return self.sliders + self.face_sliders[:, face % self.face_sliders.shape[1]]

    @classmethod
    def of_face(cls, seen: Observations) -> Self:
        """Imitate a tracked face."""
        return cls(*[*seen.tensors(), slider_table({}, len(seen))])

    @classmethod
    def of_sliders(cls, sliders: Mapping[str, Tensor | float], times: Tensor) -> Self:
        """Set sliders, each to a number or to one for each of the (frames,) times."""
        points, found = torch.zeros(len(times), POINT_COUNT, 3), torch.zeros(len(times), dtype=torch.bool)
        return cls(points, found, times, sliders=slider_table(sliders, len(times)))
