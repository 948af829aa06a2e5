"""Where the edges of the lips lie in a picture of a mouth."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models import store
from animator.models.blocks import UNet, standardised

EDGES = 4  # from the top: the upper lip's outer and inner edge, then the lower lip's inner and outer
ROW_STEP, COLUMN_STEP = 2, 4  # pixels of the patch, for each of the network's
_WIDTHS, _DEPTHS = (12, 24, 32), (0, 1, 1)


class LipNetwork(nn.Module):
    """Finds the four edges in each column of a mouth's patch. It is not told where the landmarks put them."""

    def __init__(self) -> None:
        super().__init__()
        self.features, self.edges = UNet(3, _WIDTHS, _DEPTHS), nn.Conv2d(_WIDTHS[0], EDGES, 3, 1, 1)

    def logits(self, patches: Tensor) -> Tensor:
        """Return (count, EDGES, rows, columns) log odds of each edge's row, for (count, 3, H, W) patches."""
        narrowed = functional.avg_pool2d(patches, (1, COLUMN_STEP // ROW_STEP))
        logits: Tensor = self.edges(self.features(standardised(narrowed)))
        return logits.float()

    def forward(self, patches: Tensor) -> Tensor:
        """Return (count, 2, EDGES, columns): each edge's height in the patch, and its standard deviation."""
        odds = self.logits(patches).softmax(2)
        rows = (torch.arange(odds.shape[2], device=odds.device)[:, None] + 0.5) * ROW_STEP
        heights = (odds * rows).sum(2)
        return torch.stack([heights, (odds * (rows - heights[:, :, None]).square()).sum(2).sqrt()], 1)


@functools.cache
def load_lip_network(device: torch.device) -> LipNetwork:
    """Return the shipped network."""
    network = store.read_network(store.SHIPPED / "lips.safetensors", "model of the lips", lambda _: LipNetwork())
    return store.for_inference(network, device)
