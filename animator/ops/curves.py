"""Small smooth functions."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.ops.tensors import is_plain


def smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    """Return a smooth ramp that is 0 at `start`, 1 at `end`, and flat at both."""
    if is_plain(values) and values.is_contiguous():
        return torch.from_numpy(_ramps(values.numpy().ravel(), float(start), float(end)).reshape(values.shape))
    share = ((values - start) / (end - start)).clamp(0, 1)
    return share * share * (3 - 2 * share)


@numba.njit(cache=True, error_model="numpy")
def _ramps(values: NDArray[np.float32], start: float, end: float) -> NDArray[np.float32]:
    ramps, zero, one = np.empty_like(values), np.float32(0), np.float32(1)
    for index in range(len(values)):
        share = (values[index] - np.float32(start)) / np.float32(end - start)
        share = zero if share < zero else one if share > one else share
        ramps[index] = share * share * (np.float32(3) - share - share)
    return ramps


def soft_clamp(values: Tensor, free: Tensor | float, limit: Tensor | float) -> Tensor:
    """Return values unchanged up to ±`free`, and saturating smoothly towards ±`limit` beyond."""
    followed, room = values.clamp(-free, free), limit - free  # type: ignore[arg-type]
    return followed + room * torch.tanh((values - followed) / room)


def interp(values: Tensor, knots: Tensor, results: Tensor) -> Tensor:
    """Interpolate linearly between `results` at rising `knots`, as `numpy.interp` does."""
    return torch.from_numpy(np.interp(values.numpy(), knots.numpy(), results.numpy())).float()


def interpolate(wanted: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """Return (places, ...) values at other places, linearly between two or more rising ones and level beyond."""
    after = torch.searchsorted(places.to(wanted.dtype), wanted).clamp(1, len(places) - 1)
    share = ((wanted - places[after - 1]) / (places[after] - places[after - 1]).clamp(min=1e-9)).clamp(0, 1)
    return values[after - 1].lerp(values[after], share.to(values.dtype).view(-1, *[1] * (values.ndim - 1)))
