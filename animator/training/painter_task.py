"""What the two C-VAEs' tasks share."""

from dataclasses import asdict

import torch
from torch import Tensor

from animator.models.cvae import CVAE
from animator.sampling import dense
from animator.training.loop import Task
from animator.training.losses import PatchCritic, Perceptual, adversarial
from animator.training.supply import scale_for

_CRITIC_WARM_UP = 200  # steps in which the critic learns against a generator that ignores it


class PainterTask(Task):
    network: CVAE
    critic: PatchCritic

    def __init__(self, network: CVAE, perceptual: Perceptual, device: torch.device, critic_starts: int) -> None:
        self.network, self.perceptual, self.scale = network, perceptual, scale_for(device)
        self.critic = PatchCritic(4)
        self.settings, self.device, self._critic_starts = {"config": asdict(network.config)}, device, critic_starts
        for module in (self.network, self.critic, self.perceptual):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        torch.manual_seed(0)  # so that every run holds out the same examples

    def judged(self, step: int, made: Tensor, real: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """The adversarial losses, once the critic has started."""
        if step < self._critic_starts:
            return {}
        fooling, judging = adversarial(self.critic, *(dense(torch.cat([each, mask], 1)) for each in (made, real)))
        return {"critic": judging, "fooling": fooling * (step >= self._critic_starts + _CRITIC_WARM_UP)}
