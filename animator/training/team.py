"""The processes that `torchrun` starts. Without it, the team is this process alone."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=12)  # the others wait while the leader tracks the data


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: Value) -> Value:
        shared = [value]
        if self.size > 1:
            distributed.broadcast_object_list(shared, device=torch.device("cpu"))
        return shared[0]

    def average(self, gradients: Iterable[Tensor | None]) -> None:
        if self.size > 1:
            present = [gradient for gradient in gradients if gradient is not None]
            flat = torch.cat([gradient.flatten() for gradient in present]) / self.size
            distributed.all_reduce(flat)
            for gradient, mean in zip(present, flat.split([each.numel() for each in present]), strict=True):
                gradient.copy_(mean.view(gradient.shape))

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """For work that fills a cache."""
        if not self.leads:
            self.from_leader(None)
        yield
        if self.leads:
            self.from_leader(None)


ALONE = Team()


def own_device(device: str) -> str:
    """Each process on a machine takes its own card."""
    shares_cards = device in ("auto", "cuda") and "LOCAL_RANK" in os.environ and torch.cuda.is_available()
    return f"cuda:{os.environ['LOCAL_RANK']}" if shares_cards else device


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ALONE
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
