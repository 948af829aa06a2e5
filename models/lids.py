"""Whether an eye is open, shut or hidden."""

import functools
from enum import IntEnum

import torch
from torch import Tensor, nn

from animator.models import store
from animator.models.blocks import patch_reader, standardised

HEIGHT, WIDTH = 32, 40  # of an eye's patch


class EyeClass(IntEnum):
    """What the network tells apart."""

    OPEN = 0
    SHUT = 1
    HIDDEN = 2


class LidNetwork(nn.Module):
    """Classifies one eye at a time, so that the other eye cannot sway it in a wink."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = patch_reader(3, (16, 32, 48), (HEIGHT, WIDTH), len(EyeClass))

    def forward(self, patches: Tensor) -> Tensor:
        """Return (..., classes) logits for (..., 3, HEIGHT, WIDTH) patches from 0 to 1."""
        logits: Tensor = self.layers(standardised(patches.flatten(0, -4)))
        return logits.float().view(*patches.shape[:-3], -1)


@functools.cache
def load_lid_network(device: torch.device) -> LidNetwork:
    """Return the shipped network."""
    network = store.read_network(store.SHIPPED / "lids.safetensors", "model of the lids", lambda _: LidNetwork())
    return store.for_inference(network, device)
