"""What each action unit was seen to do to posed faces."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.models import store


@dataclass(frozen=True)
class ActionModel:
    """The movement and lines of each of `face.actions.LEARNED`, at full strength."""

    offsets: Tensor  # (units, 478, 3) in eye spans
    left_lines: Tensor  # (units, SIZE, SIZE / 2) changes in the log brightness of the atlas's left half

    @property
    def lines(self) -> Tensor:
        """The (units, SIZE, SIZE) maps of the whole face, which are symmetric."""
        return torch.cat([self.left_lines, self.left_lines.flip(2)], 2)


@functools.cache
def load_action_model() -> ActionModel:
    """Return the shipped model, on the CPU."""
    return ActionModel(**store.read(store.SHIPPED / "actions.safetensors")[0])
