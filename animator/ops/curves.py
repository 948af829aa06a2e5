"""Small smooth functions."""

import numpy as np
import torch
from torch import Tensor


def smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    """Return a smooth ramp that is 0 at `start`, 1 at `end`, and flat at both."""
    share = ((values - start) / (end - start)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def soft_clamp(values: Tensor, free: Tensor | float, limit: Tensor | float) -> Tensor:
    """Return values unchanged up to ±`free`, and saturating smoothly towards ±`limit` beyond."""
    excess = (values.abs() - free).clamp(min=0)
    return values + values.sign() * ((limit - free) * torch.tanh(excess / (limit - free)) - excess)


def interp(values: Tensor, knots: Tensor, results: Tensor) -> Tensor:
    """Interpolate linearly between `results` at rising `knots`, as `numpy.interp` does."""
    return torch.from_numpy(np.interp(values.numpy(), knots.numpy(), results.numpy())).float()
