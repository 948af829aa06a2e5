"""What the two C-VAEs' tasks share."""

from dataclasses import asdict

import torch
from torch import Tensor

from animator.models.cvae import CVAE
from animator.ops.tensors import channels_last
from animator.training.data.prefetch import batch_scale
from animator.training.loop import Task
from animator.training.losses import PatchDiscriminator, VggLoss, adversarial_losses

_DISCRIMINATOR_WARM_UP = 200  # steps in which the discriminator learns against a generator that ignores it


class PainterTask(Task):
    """The base of the C-VAE tasks, with a patch discriminator that joins in at a given step."""

    network: CVAE
    perceptual: VggLoss
    discriminator: PatchDiscriminator

    def __init__(self, network: CVAE, perceptual: VggLoss, device: torch.device, gan_start: int) -> None:
        self.network, self.perceptual, self.scale = network, perceptual, batch_scale(device)
        self.discriminator = PatchDiscriminator(4)
        self.settings, self.device, self._gan_start = {"config": asdict(network.config)}, device, gan_start
        for module in (self.network, self.discriminator, self.perceptual):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        torch.manual_seed(0)  # so that every run holds out the same examples

    def adversarial_terms(self, step: int, made: Tensor, real: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """Return the unweighted adversarial losses, or none before the discriminator has started."""
        if step < self._gan_start:
            return {}
        made, real = (channels_last(torch.cat([each, mask], 1)) for each in (made, real))
        generator_loss, discriminator_loss = adversarial_losses(self.discriminator, made, real)
        is_warm = step >= self._gan_start + _DISCRIMINATOR_WARM_UP
        return {"critic": discriminator_loss, "generator_loss": generator_loss * is_warm}
