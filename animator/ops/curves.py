"""Small smooth functions."""

import numpy as np
import torch
from torch import Tensor


def smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    """0 at `start`, 1 at `end`, and flat at both."""
    share = ((values - start) / (end - start)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def soft_clamp(values: Tensor, free: Tensor | float, limit: Tensor | float) -> Tensor:
    """Unchanged up to ±`free`, then bending towards ±`limit`."""
    excess = (values.abs() - free).clamp(min=0)
    return values + values.sign() * ((limit - free) * torch.tanh(excess / (limit - free)) - excess)


def interp(values: Tensor, knots: Tensor, results: Tensor) -> Tensor:
    """On the straight lines between results at rising knots."""
    return torch.from_numpy(np.interp(values.numpy(), knots.numpy(), results.numpy())).float()
