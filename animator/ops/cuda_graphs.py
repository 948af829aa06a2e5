"""CUDA graphs. For a single frame, launching a network's hundreds of kernels takes longer than running them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

_replays = ContextVar("replays", default=False)


@contextmanager
def use_cuda_graphs() -> Iterator[None]:
    """Turn on CUDA graphs for this thread, which must be the device's only user: a capture takes in all its work."""
    token = _replays.set(True)
    try:
        yield
    finally:
        _replays.reset(token)


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


def _record(function: Callable[..., Any], examples: tuple[Tensor, ...]) -> _Recording:
    inputs, graph = [each.clone() for each in examples], torch.cuda.CUDAGraph()
    with torch.cuda.device(inputs[0].device):
        # The libraries choose their kernels, and take their workspace, on the stream's first call.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(*inputs)
        with torch.cuda.graph(graph, stream=stream):
            return _Recording(graph, inputs, function(*inputs))


@functools.lru_cache(16)
def graphed(network: nn.Module, method: str = "forward") -> Callable[..., Any]:
    """Wrap a network's method to replay single frames as a CUDA graph. The next call overwrites what it returns."""
    function, recordings = getattr(network, method), dict[object, _Recording]()

    def call(*inputs: Tensor) -> Any:
        if not (inputs[0].is_cuda and len(inputs[0]) == 1 and _replays.get()):
            return function(*inputs)
        if (shapes := tuple(each.shape for each in inputs)) not in recordings:
            recordings[shapes] = _record(function, inputs)
        recording = recordings[shapes]
        for kept, given in zip(recording.inputs, inputs, strict=True):
            kept.copy_(given)
        recording.graph.replay()
        return recording.outputs

    return call
