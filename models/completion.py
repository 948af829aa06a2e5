"""The network that completes a label map under hair."""

from torch import Tensor, nn
from torch.nn import functional

from animator.models.blocks import UNet

SURFACE_COUNT, HINTS = 6, 8
CHANNELS = SURFACE_COUNT + 2 + HINTS  # the nearest seen surface, what is hidden, the new hair, and the hints
STRIDE = 2  # canvas pixels to one of its own
_TRUST = 4  # the logit with which the nearest seen surface starts


class CompletionNetwork(nn.Module):
    """A U-Net that says which surface each hidden pixel belongs to."""

    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(CHANNELS, (24, 32, 48, 64), (0, 1, 1, 1))
        self.answer = nn.Conv2d(24, 4 * SURFACE_COUNT, 3, 1, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """Return (count, SURFACE_COUNT, h, w) logits for (count, CHANNELS, h, w) planes."""
        change = functional.pixel_shuffle(self.answer(self.body(planes)), 2)
        return change.float() + _TRUST * planes[:, :SURFACE_COUNT]
