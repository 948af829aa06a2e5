"""Small smooth functions."""

import numpy as np
import torch
from torch import Tensor


def smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    """Return a smooth ramp that is 0 at `start`, 1 at `end`, and flat at both."""
    if values.is_cpu and values.ndim and values.dtype == torch.float32 and not values.requires_grad:
        # NumPy starts each step in a third of the time, and a live frame has dozens of these ramps.
        ramp = (values.numpy() - np.float32(start)) / np.float32(end - start)
        np.minimum(np.maximum(ramp, 0, out=ramp), 1, out=ramp)
        return torch.from_numpy(ramp * ramp * (3 - 2 * ramp))
    share = ((values - start) / (end - start)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def soft_clamp(values: Tensor, free: Tensor | float, limit: Tensor | float) -> Tensor:
    """Return values unchanged up to ±`free`, and saturating smoothly towards ±`limit` beyond."""
    excess = (values.abs() - free).clamp(min=0)
    return values + values.sign() * ((limit - free) * torch.tanh(excess / (limit - free)) - excess)


def interp(values: Tensor, knots: Tensor, results: Tensor) -> Tensor:
    """Interpolate linearly between `results` at rising `knots`, as `numpy.interp` does."""
    return torch.from_numpy(np.interp(values.numpy(), knots.numpy(), results.numpy())).float()


def interpolate(wanted: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """Return (places, ...) values at other places, linearly between two or more rising ones and level beyond."""
    after = torch.searchsorted(places.to(wanted.dtype), wanted).clamp(1, len(places) - 1)
    share = ((wanted - places[after - 1]) / (places[after] - places[after - 1]).clamp(min=1e-9)).clamp(0, 1)
    return values[after - 1].lerp(values[after], share.to(values.dtype).view(-1, *[1] * (values.ndim - 1)))
