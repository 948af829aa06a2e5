"""The network that refines a rough mask of a person to an alpha matte."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models import store
from animator.models.blocks import UNet

CHANNELS = 12  # colour, the mask, the nearby person's and background's colours, and what those two say of the pixel
MULTIPLE = 16  # of the picture's sides
_MASK_GAIN, _SHARE_GAIN = 3.0, 2.0  # before any correction, a logit is the mask and the colour's share by these
_SLOPE_GAIN = 4.0
_SATURATION = 0.02  # opacities this near to 0 or 1 are rounded off, so that no haze is left


class MatteNetwork(nn.Module):
    """A U-Net with a guided filter's head: near each pixel, the matte's logit is a linear function of colour."""

    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(CHANNELS, (16, 32, 48, 64), (0, 1, 1, 2))
        self.answer = nn.Conv2d(16, 8, 3, 1, 1)  # four pixels' offsets, and the slopes of colour and of its share
        nn.init.zeros_(self.answer.weight)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """Return (count, 1, H, W) logits, and their (count, 3, H, W) slopes with colour, for planes from -1 to 1."""
        offsets, slopes = self.answer(self.body(planes)).float().contiguous().split(4, 1)
        slopes = functional.interpolate(slopes * _SLOPE_GAIN, scale_factor=2, mode="bilinear")
        colours, share = planes[:, :4].float().contiguous().split(3, 1)
        detail = colours - functional.interpolate(functional.avg_pool2d(colours, 4), scale_factor=4, mode="bilinear")
        guided = (slopes[:, :3] * detail).sum(1, keepdim=True) + (slopes[:, 3:] + _SHARE_GAIN) * share
        logits = 2 * functional.pixel_shuffle(offsets, 2) + guided
        return torch.add(logits, planes[:, 4:5], alpha=_MASK_GAIN), slopes[:, :3]


def opacity_of(logits: Tensor) -> Tensor:
    """Return the opacity, from 0 to 1, that the network's logits stand for."""
    return ((logits.sigmoid() - _SATURATION) / (1 - 2 * _SATURATION)).clamp(0, 1)


@functools.cache
def load_matte_network(device: torch.device) -> MatteNetwork:
    """Return the shipped network on `device`, frozen."""
    network = store.read_network(store.SHIPPED / "matte.safetensors", "matte model", lambda _: MatteNetwork())
    return store.for_inference(network, device)
