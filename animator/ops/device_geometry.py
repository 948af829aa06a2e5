"""Runs geometry that is written for the CPU as a CUDA graph, so that it stays written once."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from animator.ops.cuda_graphs import Graphed, may_replay
from animator.ops.packing import map_tensors, tensors_in
from animator.ops.raster import takes_meshes_on
from animator.ops.tensors import to_device

_INDEXING = "__getitem__", "__setitem__"


class GraphedGeometry:
    """Replays a function of tensors on the CPU, as `Graphed` asks, on a card whose rasteriser can use its results.

    The function may use any constants on the CPU, but must make new tensors on its arguments' device.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self._graphed, self._device = Graphed(partial(_run, function, {}), device), device

    @property
    def is_usable(self) -> bool:
        """Whether there is such a card."""
        return takes_meshes_on(self._device) and may_replay()

    def __call__(self, *arguments: Any) -> Any:
        """Return the function's results, on the card."""
        return map_tensors(lambda each: to_device(each, self._device), self._graphed(*arguments))


def _run(function: Callable[..., Any], copies: dict[Hashable, Tensor], *arguments: Any) -> Any:
    if tensors_in(arguments)[0].is_cpu:  # there is no graph yet
        return function(*arguments)
    with _UploadedConstants(copies):
        return function(*arguments)


class _UploadedConstants(TorchFunctionMode):
    """Gives any call on the card copies of its tensors and lists of indices that are on the CPU.

    They are kept by value, so a capture, which can upload nothing, finds those of the call before it.
    """

    def __init__(self, copies: dict[Hashable, Tensor]) -> None:
        super().__init__()
        self._copies = copies

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if on_card := [each for each in tensors_in(args) if not each.is_cpu]:
            if getattr(function, "__name__", "") in _INDEXING:
                indices = args[1] if isinstance(args[1], tuple) else (args[1],)
                args = args[0], tuple(map(_as_numbers, indices)), *args[2:]
            args = map_tensors(partial(self._copy, on_card[0].device), args)
        return function(*args, **kwargs or {})

    def _copy(self, device: torch.device, values: Tensor) -> Tensor:
        if not values.is_cpu:
            return values
        key = values.shape, values.dtype, np.ascontiguousarray(values.numpy(force=True)).tobytes()
        return self._copies[key] if key in self._copies else self._copies.setdefault(key, values.to(device))


def _as_numbers(index: Any) -> Any:
    """Return a list or a one-dimensional mask on the CPU as a tensor of numbers, and any other index as it is."""
    if isinstance(index, Tensor) and index.is_cpu and index.dtype == torch.bool and index.ndim == 1:
        return index.nonzero()[:, 0]
    return torch.tensor(index) if isinstance(index, list | tuple) else index
