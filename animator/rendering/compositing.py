"""Laying one picture over another."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.sampling import pixel_centres, to_bytes


@dataclass(frozen=True)
class Window:
    """A rectangle of whole pixels inside a picture."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, points: Tensor, picture: Tensor, margin: float = 0) -> Self:
        """The part of a (..., H, W, channels) picture that holds (..., 2) points. It is never empty."""
        flat, size = points.reshape(-1, 2).cpu(), torch.tensor([picture.shape[-2], picture.shape[-3]])
        low = (flat.amin(0) - margin).floor().long().clamp(min=0).minimum(size - 1)
        high = (flat.amax(0) + margin).ceil().long().minimum(size).maximum(low + 1)
        return cls(*low.tolist(), *(high - low).tolist())

    @property
    def corner(self) -> Tensor:
        return torch.tensor([self.left, self.top])

    def of(self, pictures: Tensor) -> Tensor:
        return pictures[..., self.top : self.top + self.height, self.left : self.left + self.width, :]

    def centres(self, device: torch.device) -> Tensor:
        """(height * width, 2) coordinates of its pixels."""
        return pixel_centres(self.height, self.width, device).flatten(0, 1) + self.corner.to(device)


def lay_over(pictures: Tensor, colours: Tensor, opacity: Tensor) -> None:
    """Blend float (count, 3, H, W) colours, from 0 to 255, into uint8 (count, H, W, 3 or 4) pictures."""
    pictures[..., :3] = to_bytes(pictures[..., :3].permute(0, 3, 1, 2).float().lerp(colours, opacity))


def blend(front: Tensor, back: Tensor) -> Tensor:
    """uint8 (count, H, W, channels + 1) pictures, whose last channel is their matte, over one uint8 background."""
    if not front.is_cpu:
        return back.float().lerp(front[..., :-1].float(), front[..., -1:] / 255).round().byte()
    result = front.new_empty((len(front), *back.shape))
    colours = np.empty_like(back.numpy())
    pairs = [channel for channel in range(back.shape[2]) for _ in range(2)]
    for picture, blended in zip(front.numpy(), result.numpy(), strict=True):
        cv2.mixChannels([picture], [colours], pairs)
        opacity = picture[..., -1] / np.float32(255)
        cv2.blendLinear(colours, back.numpy(), opacity, 1 - opacity, blended)
    return result
