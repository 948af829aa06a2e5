"""CUDA graphs. Launching hundreds of kernels from Python takes longer than running them."""

import functools
import gc
import logging
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from animator.ops.packing import Layout, map_tensors, pack, tensors_in, unpack

_MOST_KEPT = 24  # kinds of call that a function remembers
_capture_lock = threading.Lock()  # torch allows one capture at a time in a process
_capture_failed = threading.Event()  # after which torch's allocator may not survive another
_is_recording = ContextVar("is_recording", default=False)


class Graphed:
    """Replays a function as a CUDA graph from the second call with the same shapes. Any thread may call it.

    Its arguments and its result are tensors, or tuples of them. Each tensor has a row for every frame, or one for all,
    and frames are padded to a power of two. Tensors on the CPU are uploaded in one copy, so the function must take
    them from either side, as `to_device` does. Any other argument is hashable, and each value gets its own graph.
    The function must not change its arguments, nor read anything else that changes.

    On other devices, and if a capture fails, the function is simply called.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device | None = None) -> None:
        """The `device` is by default that of the first tensor."""
        self.function, self._device = function, device
        self._seen: dict[Hashable, _Recording | bool] = {}  # before there is a recording, whether to try for one
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        """Return the function's result, which later calls leave alone."""
        device = self._device or tensors_in(arguments)[0].device
        if device.type != "cuda" or not may_replay():
            return self.function(*arguments)
        tensors, lane = tensors_in(arguments), _lane(torch.cuda.current_stream(device))
        count = max(map(len, tensors))
        size = 1 << (count - 1).bit_length()
        shapes = map_tensors(lambda each: (_rows(each, size), each.shape[1:], each.dtype, each.device), arguments)
        with self._lock:
            found = self._seen.pop((lane, shapes), None)
            if found is True and count and not _capture_failed.is_set():
                found = self._record(arguments, size, lane, device)
            self._seen[lane, shapes] = True if found is None else found
            if len(self._seen) > _MOST_KEPT:
                del self._seen[next(iter(self._seen))]
        if not isinstance(found, _Recording):
            return self.function(*arguments)
        with lane.lock:
            return map_tensors(lambda each: each[:count], found.replay(tensors))

    def _record(self, arguments: Any, size: int, lane: "_Lane", device: torch.device) -> "_Recording | bool":
        token = _is_recording.set(True)
        try:
            with _capture_lock, lane.lock, torch.cuda.device(device):
                return _Recording(self.function, arguments, size, lane, device)
        except Exception as error:
            logging.getLogger(__name__).info("Going on without a CUDA graph: %s", error)
            return False
        finally:
            _is_recording.reset(token)


@functools.lru_cache(16)
def graphed(network: nn.Module, method: str = "forward") -> Graphed:
    """Return a network's method, replayed as a CUDA graph."""
    return Graphed(getattr(network, method))


def may_replay() -> bool:
    """Whether graphs are allowed, and this is neither training nor a call inside another graph."""
    return not (torch.is_grad_enabled() or _is_recording.get() or os.environ.get("ANIMATOR_CUDA_GRAPHS") == "0")


def _rows(tensor: Tensor, size: int) -> int:
    return 1 if len(tensor) == 1 else size


def _padded(tensor: Tensor, size: int) -> Tensor:
    missing = _rows(tensor, size) - len(tensor)
    return torch.cat([tensor, tensor[-1:].expand(missing, *tensor.shape[1:])]) if missing else tensor


class _Lane:
    """What the graphs that are replayed on one stream share. They never run at once, so they can share memory."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        # torch hands out each priority's few streams in turn. Any other thread's work on this one would be captured.
        self._stream, self._side = stream, torch.cuda.Stream(stream.device, priority=-1)
        self._graphs = weakref.WeakSet[torch.cuda.CUDAGraph]()
        self.lock = threading.Lock()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Work on the stream for captures, after all that is queued and before all that follows."""
        self._side.wait_stream(self._stream)
        try:
            with torch.cuda.stream(self._side):
                yield
        finally:
            self._stream.wait_stream(self._side)

    @contextmanager
    def capturing(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        """Capture this thread's work, while other threads go on with theirs."""
        other = next(iter(self._graphs), None)  # a pool lasts only as long as one of its graphs
        pool = torch.cuda.graph_pool_handle() if other is None else other.pool()
        with ExitStack() as afterwards:
            if gc.isenabled():  # collecting an old graph in this thread would spoil the capture
                gc.disable()
                afterwards.callback(gc.enable)
            try:
                with torch.cuda.graph(graph, pool, self._side, capture_error_mode="thread_local"):
                    yield
            except torch.OutOfMemoryError:
                raise
            except Exception:
                _capture_failed.set()
                with suppress(RuntimeError):  # older torch leaves its allocator capturing; newer refuses this
                    torch.cuda.memory._cuda_endAllocateToPool(self._side.device.index, pool)  # type: ignore[attr-defined]
                raise
        self._graphs.add(graph)


_lanes: dict[torch.cuda.Stream, _Lane] = {}


def _lane(stream: torch.cuda.Stream) -> _Lane:
    return _lanes.get(stream) or _lanes.setdefault(stream, _Lane(stream))


class _Recording:
    """A graph, with the tensors that it reads and writes."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, size: int, lane: _Lane, device: torch.device
    ) -> None:
        tensors, self._size = tensors_in(arguments), size
        on_cpu = tuple(_padded(each, size) for each in tensors if each.is_cpu)
        self._uploaded = pack(on_cpu).to(device) if on_cpu else None
        self._copied = [_padded(each, size).clone() for each in tensors if not each.is_cpu]
        uploaded = iter(() if self._uploaded is None else unpack(self._uploaded, map_tensors(Layout.of, on_cpu)))
        copied = iter(self._copied)
        kept = map_tensors(lambda each: next(uploaded if each.is_cpu else copied), arguments)
        self._graph = torch.cuda.CUDAGraph()
        # The libraries choose their kernels on a first call. Not aside: torch frees that stream's cuBLAS workspace
        # whenever one of its graphs goes, so the others are safe only if the workspace lies in their own pool.
        function(*kept)
        with lane.aside(), lane.capturing(self._graph):
            result = function(*kept)
            self._packed, self._layout = pack(result), map_tensors(Layout.of, result)

    def replay(self, tensors: list[Tensor]) -> Any:
        """Return a copy of the padded result for these arguments."""
        if self._uploaded is not None:
            on_cpu = tuple(_padded(each, self._size) for each in tensors if each.is_cpu)
            self._uploaded.copy_(pack(on_cpu).pin_memory(), non_blocking=True)
        for kept, given in zip(self._copied, (each for each in tensors if not each.is_cpu), strict=True):
            kept[: len(given)].copy_(given)  # the padding keeps frames of earlier calls
        self._graph.replay()
        return unpack(self._packed.clone(), self._layout)
