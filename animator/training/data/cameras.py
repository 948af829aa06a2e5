"""What cameras and light do to small patches, for the networks that read a driver's pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import similarity, transform_pixel_centres
from animator.ops.sampling import sample


def between(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    """Return (count, channels, 1, 1) random numbers."""
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


def degraded(patches: Tensor) -> Tensor:
    """Vary the colour, light, focus and noise of (count, 3, H, W) patches from 0 to 1, as cameras do."""
    count = len(patches)
    patches = patches.mean(1, keepdim=True).lerp(patches, between(-0.2, 2, count).clamp(0, 1.2))
    patches = (patches * between(0.85, 1.15, count, 3)).clamp(1e-3, 1) ** between(-0.4, 0.6, count).exp()
    blurred = functional.interpolate(functional.avg_pool2d(patches, 2), scale_factor=2, mode="bilinear")
    patches = patches.lerp(blurred, between(-1, 2, count).clamp(0, 1)) * between(0.3, 1.3, count)
    return (patches + between(0, 0.015, count) * torch.randn_like(patches[:, :1])).clamp(0, 1)


def reframed(patches: Tensor, margin: int, *, shift: float, turn: float, stretch: float) -> Tensor:
    """Cut the margin off patches, about as a tracker would. The spreads are in pixels, radians and log widths."""
    count, (height, width) = len(patches), (side - 2 * margin for side in patches.shape[2:])
    centre = torch.tensor([width, height]) / 2
    matrices = similarity(
        centre + margin + shift * torch.randn(count, 2), torch.eye(2)[0] + turn * torch.randn(count, 2)
    )
    matrices[..., 0] *= (stretch * torch.randn(count, 1)).exp()
    matrices[..., 2] -= matrices[..., :2] @ centre
    return sample(patches, transform_pixel_centres(matrices, height, width))
