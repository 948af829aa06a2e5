"""What the two C-VAEs' tasks share."""

from dataclasses import asdict

import torch
from torch import Tensor

from animator.models.cvae import CVAE
from animator.ops.tensors import channels_last
from animator.training.data.prefetch import batch_scale
from animator.training.loop import Task
from animator.training.losses import PatchDiscriminator, PerceptualLoss, adversarial_losses

_CRITIC_WARM_UP = 200  # steps in which the critic learns against a generator that ignores it


class PainterTask(Task):
    network: CVAE
    critic: PatchDiscriminator

    def __init__(self, network: CVAE, perceptual: PerceptualLoss, device: torch.device, critic_starts: int) -> None:
        self.network, self.perceptual, self.scale = network, perceptual, batch_scale(device)
        self.critic = PatchDiscriminator(4)
        self.settings, self.device, self._critic_starts = {"config": asdict(network.config)}, device, critic_starts
        for module in (self.network, self.critic, self.perceptual):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        torch.manual_seed(0)  # so that every run holds out the same examples

    def judged(self, step: int, made: Tensor, real: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """The adversarial losses, once the critic has started."""
        if step < self._critic_starts:
            return {}
        generator_loss, discriminator_loss = adversarial_losses(
            self.critic, *(channels_last(torch.cat([each, mask], 1)) for each in (made, real))
        )
        return {
            "critic": discriminator_loss,
            "generator_loss": generator_loss * (step >= self._critic_starts + _CRITIC_WARM_UP),
        }
