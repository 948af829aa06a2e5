"""The processes that `torchrun` starts. Without it, there is only this one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

from animator.ops.tensors import is_cuda

Value = TypeVar("Value")

_TIMEOUT = timedelta(hours=12)  # the others wait while the main one tracks the data


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank, and the number of processes that train together."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the process that logs and writes files."""
        return self.rank == 0

    def broadcast(self, value: Value) -> Value:
        """Return the main process's `value` in every process."""
        shared = [value]
        if self.size > 1:
            distributed.broadcast_object_list(shared, device=torch.device("cpu"))
        return shared[0]

    @contextmanager
    def main_first(self) -> Iterator[None]:
        """Run the block in the main process before the others, so that it can fill a cache."""
        if not self.is_main:
            self.broadcast(None)
        yield
        if self.is_main:
            self.broadcast(None)


SINGLE_PROCESS = DistributedContext()


def local_device(device: str) -> str:
    """Return the name of this process's own GPU under `torchrun`, or else `device` unchanged."""
    shares_cards = device in ("auto", "cuda") and "LOCAL_RANK" in os.environ and torch.cuda.is_available()
    return f"cuda:{os.environ['LOCAL_RANK']}" if shares_cards else device


@contextmanager
def init_distributed(device: torch.device) -> Iterator[DistributedContext]:
    """Join the process group for the duration of the block, if `torchrun` started this process."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield SINGLE_PROCESS
        return
    if is_cuda(device):
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if is_cuda(device) else "gloo", timeout=_TIMEOUT)
    try:
        yield DistributedContext(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
