"""How much a face frowns."""

import functools

import torch
from torch import Tensor, nn

from animator.models import store
from animator.models.blocks import patch_reader, standardised

HEIGHT, WIDTH = 48, 56  # of the patch, which holds the brows and the eyes


class FrownNetwork(nn.Module):
    """Reads a frown from one picture, so that it needs no rest face and also sees one that is held throughout."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = patch_reader(1, (12, 24, 32), (HEIGHT, WIDTH), 1)

    def forward(self, patches: Tensor) -> Tensor:
        """Return (count, 1) logits of the frown's amount, for (count, 3, HEIGHT, WIDTH) patches from 0 to 1."""
        logits: Tensor = self.layers(standardised(patches.mean(1, keepdim=True)))
        return logits.float()


@functools.cache
def load_frown_network(device: torch.device) -> FrownNetwork:
    """Return the shipped network."""
    network = store.read_network(store.SHIPPED / "frown.safetensors", "model of frowns", lambda _: FrownNetwork())
    return store.for_inference(network, device)
