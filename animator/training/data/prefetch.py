"""Sizes a training step to its device, and keeps it fed."""

from collections.abc import Callable, Iterator

import torch

from animator.core.batches import AnyBatch, rebatch
from animator.ops.tensors import is_cuda

_GPU_SCALE, _GPU_BATCHES_AT_ONCE = 8, 16


def batch_scale(device: torch.device) -> int:
    """Return how many times larger than a CPU's the batch is on this device. A GPU needs hardly longer for it."""
    return _GPU_SCALE if is_cuda(device) else 1


def endless_batches(draw: Callable[[int], AnyBatch], size: int, device: torch.device) -> Iterator[AnyBatch]:
    """Yield batches for ever. Drawing is many small operations, so for a GPU several are drawn at once."""
    while True:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            drawn = draw(size * (_GPU_BATCHES_AT_ONCE if is_cuda(device) else 1))
        yield from rebatch([drawn], size)
