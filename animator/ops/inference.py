"""Runs a frozen network the fastest way for its device: through OpenVINO on a CPU, and as a CUDA graph on a card."""

import functools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from animator.ops.cores import map_frames, worker_count
from animator.ops.cuda_graphs import graphed
from animator.ops.openvino_models import load_compiled


class _Method(nn.Module):
    """One method of a network, which takes its planes with the channels last, as pictures lie in memory."""

    def __init__(self, network: nn.Module, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def extra_repr(self) -> str:
        """Name the method, which sets its compiled form apart from the network's others."""
        return self.method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the method's outputs."""
        outputs = getattr(self.network, self.method)(
            *(each.permute(0, 3, 1, 2) if each.ndim == 4 else each for each in inputs)
        )
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


class _OnProcessor:
    """Runs samples one at a time, so that each stays in the cache and none depends on its batch."""

    def __init__(self, model: Any) -> None:
        self._requests: SimpleQueue[Any] = SimpleQueue()
        for _ in range(worker_count()):
            self._requests.put(model.create_infer_request())

    def __call__(self, *inputs: Tensor) -> Any:
        samples = (each.numpy() for each in _one_by_one(inputs))
        outputs = [
            torch.from_numpy(np.concatenate(each)) for each in zip(*map_frames(self._run, *samples), strict=True)
        ]
        return outputs if len(outputs) > 1 else outputs[0]

    def _run(self, *inputs: NDArray[np.float32]) -> Any:
        request = self._requests.get()
        try:
            return request.infer(inputs, share_inputs=True).to_tuple()
        finally:
            self._requests.put(request)


def _dense(inputs: Iterable[Tensor]) -> list[Tensor]:
    return [(each.permute(0, 2, 3, 1) if each.ndim == 4 else each).float().contiguous() for each in inputs]


def _one_by_one(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return each input as (samples, 1, ...)."""
    count = max(map(len, inputs))
    return [each.expand(count, *each.shape[1:])[:, None] for each in inputs]


@functools.lru_cache(16)
def compiled(
    network: nn.Module, method: str = "forward", calibration: Callable[[], Iterable[Sequence[Tensor]]] | None = None
) -> Callable[..., Any]:
    """Wrap a method that treats each sample alone, and returns a tensor or several.

    An input with one sample stands for all. The first input's type sets the precision. Given a `calibration`, which
    yields batches of typical inputs, a CPU runs its convolutions in int8.
    """
    plain, lock, runners = graphed(network, method), threading.Lock(), dict[object, _OnProcessor | None]()

    def samples() -> Iterator[tuple[Tensor, ...]]:
        for batch in calibration() if calibration else ():
            yield from zip(*_one_by_one(_dense(batch)), strict=True)

    def prepared(inputs: list[Tensor], dtype: torch.dtype) -> _OnProcessor | None:
        try:
            examples, precision = tuple(each[:1] for each in inputs), torch.int8 if calibration else dtype
            return _OnProcessor(load_compiled(_Method(network, method), examples, precision, samples()))
        except Exception as error:  # OpenVINO's errors have many classes, and torch gives the same result
            logging.getLogger(__name__).info("OpenVINO cannot run a network here, so this is slower: %.200s", error)
            return None

    def call(*inputs: Tensor) -> Any:
        if not inputs[0].is_cpu or inputs[0].dtype == torch.float16 or not len(inputs[0]):
            return plain(*inputs)
        dense = _dense(inputs)
        with lock:
            if (kind := (inputs[0].dtype, *(each.shape[1:] for each in inputs))) not in runners:
                runners[kind] = prepared(dense, inputs[0].dtype)
        return runner(*dense) if (runner := runners[kind]) else plain(*inputs)

    return call
