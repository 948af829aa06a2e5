"""Keeps painted colours out of pictures that have one hue: old prints, sketches and statues."""

import torch
from torch import Tensor

from animator.ops.curves import smoothstep

_ONE_HUE, _COLOURED = 0.003, 0.008  # the spread across the main line of colours, over their brightness


class Palette:
    """The main axis of the colours in a (1, 3, H, W) part of a face, from 0 to 1, that includes the lips."""

    def __init__(self, planes: Tensor) -> None:
        colours = torch.nn.functional.avg_pool2d(planes, 4).flatten(2)[0].cpu()
        variances, axes = torch.linalg.eigh(colours.cov())
        self._mean, self._line = (each[:, None, None].to(planes.device) for each in (colours.mean(1), axes[:, -1]))
        self.spread = variances[1].clamp(min=0).sqrt() / (colours.mean() + 0.02)
        self.colourfulness = float(smoothstep(self.spread, _ONE_HUE, _COLOURED))

    def limit(self, planes: Tensor) -> Tensor:
        """Project (count, 3, H, W) colours onto that axis, as far as the face has only one hue."""
        if self.colourfulness == 1:
            return planes
        on_line = self._mean + self._line * ((planes - self._mean) * self._line).sum(1, keepdim=True)
        return (on_line / on_line.amax(1, keepdim=True).clamp(min=1)).lerp(planes, self.colourfulness)
