"""A CUDA card that is really the CPU. It refuses what a real one would, and notes launches, waits and their order.

A launch is a call that writes to the card; a real card takes two or three kernels for some. A captured graph replays
those calls on the same memory, with the same Python values. Triton's kernels have stand-ins, and their own tests.
It cannot tell whether a kernel exists on a real card, or how fast it is.
"""

import sys
import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from weakref import WeakSet

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

from animator.models import registry
from animator.models.mediapipe import load_mediapipe
from animator.ops import cuda_graphs, raster, sampling
from animator.ops.tensors import constant_on, to_device
from animator.rendering import boundary
from animator.runtime import transfers

CARD, CPU = torch.device("cuda:0"), torch.device("cpu")
KERNELS = raster._on_device, sampling._crop_on_device
_WAITS = {"item", "tolist", "cpu", "nonzero", "equal", "unique", "__bool__", "__float__", "__int__", "__index__"}
_SHAPED_BY_DATA = {"masked_select", "argwhere", "bincount", "unique_consecutive"}
_local = threading.local()


class Stream:
    """`known` is a vector clock: how much of each stream's work is surely done before this one's next."""

    def __init__(self, device=None, priority=0):
        self.known, self.device = Counter(), CARD

    def record_event(self):
        return Event(self.known.copy())

    def wait_event(self, event):
        self.known |= event.known

    def wait_stream(self, stream):
        self.known |= stream.known


@dataclass
class Event:
    known: Counter

    def synchronize(self):
        Card.current.wait(self.known)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cpu, is_cuda = CARD, False, True

    def record_stream(self, stream):
        pass


@dataclass
class Card:
    free_bytes: int = 8 << 30
    largest_tensor: int | None = None  # elements
    default: Stream = field(default_factory=Stream)
    host: Counter = field(default_factory=Counter)
    written: dict = field(default_factory=dict)  # by storage: the stream that last wrote it, and when
    reserved: dict = field(default_factory=dict)  # keeps those addresses from tensors that NumPy makes, unseen
    waits: list = field(default_factory=list)  # each is the thread's name, and the line that asked
    launches: list = field(default_factory=list)  # likewise
    refused: list = field(default_factory=list)  # why each capture or replay went wrong
    graphs: WeakSet = field(default_factory=WeakSet)
    capturing: bool = False
    checks_replays: bool = False  # against a plain call, which doubles the work
    streams_used: set = field(default_factory=set)
    launched_on: set = field(default_factory=set)  # the streams that have had work outside a capture
    threads_used: set = field(default_factory=set)

    def stream(self, device=None):
        return getattr(_local, "stream", None) or self.default

    def wait(self, known=None):
        self.refuse_in_capture("a wait, or a shape that depends on the data")
        self.host |= self.stream().known if known is None else known
        self.waits.append(_caller())

    def refuse_in_capture(self, what):
        if _capture():
            self.refuse(f"a graph cannot hold {what}")

    def refuse(self, why):
        self.refused.append(f"{why}: {_caller()[1]}")
        raise RuntimeError(self.refused[-1])


def _caller():
    frame = sys._getframe()
    while any(each in frame.f_code.co_filename for each in ("pretend", "/torch/", "ops/tensors", "ops/packing")):
        frame = frame.f_back
    return threading.current_thread().name, f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _capture():
    return getattr(_local, "capture", None)


def _address(tensor):
    return tensor.untyped_storage()._cdata


class _Place:
    """Where a tensor lies. As in a real graph, it does not keep that memory from being freed."""

    def __init__(self, tensor):
        self.storage, self._dtype = StorageWeakRef(tensor.untyped_storage()), tensor.dtype
        self._layout = tensor.storage_offset(), tensor.shape, tensor.stride()

    def held(self):
        return torch.UntypedStorage._new_with_weak_ptr(self.storage.cdata)

    def tensor(self, scratch):
        storage = scratch[self.storage] if self.storage in scratch else self.held()
        if storage is None:
            Card.current.refuse("a graph reads memory that was freed")
        return torch.empty(0, dtype=self._dtype).set_(storage, *self._layout)


class CUDAGraph:
    def __init__(self):
        self._calls, self._last_use, self._made = [], {}, []

    def pool(self):
        return self.shared

    def note(self, function, given, result):
        """Keep a call. Only what it reads has a place yet; a result in new memory gets one."""
        given = tree_map_only(OnCard, _Place, given)
        read = {each.storage for each in tree_leaves(given) if isinstance(each, _Place)}
        results = [_Place(each) for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        made = {index: each for index, each in enumerate(results) if each.storage not in read}
        self._last_use |= dict.fromkeys(read, len(self._calls))
        self._calls.append((function, given, read, made))
        self._made += made.values()

    def spoil(self):
        """Fill its results with rubbish: a capture computes nothing, and another graph of its pool overwrites them."""
        for place in self._made:
            if (storage := place.held()) is not None:
                storage.fill_(0x7F)

    def replay(self):
        card, scratch = Card.current, {}
        card.refuse_in_capture("another graph")
        card.launches.append(_caller())
        with torch._C.DisableTorchFunction():
            for other in list(card.graphs):
                if other.shared is self.shared:
                    if (card.stream().known | card.host)[other.last[0]] < other.last[1]:
                        card.refuse("two graphs that share memory run at once")
                    other.spoil()
            for number, (function, given, read, made) in enumerate(self._calls):
                args, kwargs = tree_map_only(_Place, lambda each: each.tensor(scratch), given)
                results = [each for each in tree_leaves(function(*args, **kwargs)) if isinstance(each, torch.Tensor)]
                for index, place in made.items():
                    if (kept := place.held()) is None:
                        scratch[place.storage] = results[index].untyped_storage()
                    else:
                        kept.copy_(results[index].untyped_storage())
                        _Rules.wrote(card, place.tensor(scratch))
                for storage in read:
                    if self._last_use[storage] == number:
                        scratch.pop(storage, None)
        self.last = card.stream(), card.stream().known[card.stream()]


@contextmanager
def _capturing(graph, pool, stream, capture_error_mode="global"):
    card = Card.current
    assert capture_error_mode == "thread_local", "any other thread's allocation would spoil the capture"
    assert stream is not card.default and not card.capturing, "one at a time, on a side stream"
    assert stream not in card.launched_on, "cuBLAS's workspace would lie outside the pool, and go with any graph"
    card.wait()
    graph.shared, graph.last, card.capturing, _local.capture = pool, (None, 0), True, graph
    try:
        with _on_stream(stream):
            yield
    finally:
        card.capturing, _local.capture = False, None
        graph.spoil()
    card.graphs.add(graph)


def _checked(call):
    """Make `Graphed` notice a Python value or a tensor that has changed since it was captured."""

    def checked(graphed, *arguments):
        result, card = call(graphed, *arguments), Card.current
        if card.checks_replays and not cuda_graphs._is_recording.get():
            token = cuda_graphs._is_recording.set(True)
            plain = graphed.function(*arguments)
            cuda_graphs._is_recording.reset(token)
            for ours, theirs in zip(tree_leaves(result), tree_leaves(plain), strict=True):
                # Sums are taken in another order in a padded batch.
                slack = 1e-2 if ours.is_floating_point() else 2
                if not ours.cpu().float().allclose(theirs.cpu().float(), 1e-3, slack, equal_nan=True):
                    card.refuse("a replay differs from a plain call")
        return result

    return checked


def _kernel(function, *arguments):
    """Run a CPU function on the card's tensors, as one call."""

    def kernel(*arguments):
        return function(*tree_map_only(OnCard, lambda each: each.as_subclass(torch.Tensor), arguments))

    return handle_torch_function(kernel, arguments, *arguments)


_TRITON = SimpleNamespace(
    rasterise=lambda vertices, values, triangles, *size: _kernel(
        raster.rasterise_numba, to_device(vertices, CARD), values, constant_on(triangles, CARD), *size
    ),
    crop=lambda pictures, matrices, *size: _kernel(sampling.crop_torch, pictures, to_device(matrices, CARD), *size),
)


def _is_in_place(name):
    return name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__ior__", "__iand__") or (
        name.endswith("_") and not name.endswith("__")
    )


class _Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        card, name, kwargs = Card.current, getattr(function, "__name__", ""), dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        there = [each for each in tensors if isinstance(each, OnCard)]
        if name == "pin_memory":
            card.refuse_in_capture("a copy from the CPU")
            return args[0].clone()
        if name in ("__get__", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"):
            result = function(*args, **kwargs)
            is_view = there and isinstance(result, torch.Tensor) and name == "__get__"
            return (
                result.as_subclass(OnCard) if is_view else result and not there if name.startswith("_has") else result
            )
        if name == "numpy":
            stream, moment = card.written.get(_address(args[0]), (None, 0))
            assert not there or kwargs.get("force"), "a tensor on the card has no NumPy view"
            assert there or card.host[stream] >= moment, "the CPU read frames that the card is still writing"
        kwargs.pop("pin_memory", None)
        target = next((each for each in (*args, *kwargs.values()) if isinstance(each, torch.device)), None)
        if name == "to" and target is None and len(tensors) > 1:
            target = tensors[1].device
        if not there and target != CARD:
            result = function(*args, **kwargs)
            if isinstance(result, torch.Tensor) and not any(_address(result) == _address(each) for each in tensors):
                card.written.pop(_address(result), None)
            return result
        card.threads_used.add(threading.current_thread())
        self._check(card, name, args, kwargs, tensors, there, target)
        args, kwargs = tree_map(lambda each: CPU if isinstance(each, torch.device) else each, (args, kwargs))
        result = function(*args, **kwargs)
        read = {_address(each) for each in there}
        is_new = any(_address(each) not in read for each in tree_leaves(result) if isinstance(each, torch.Tensor))
        if is_new or _is_in_place(name) or "out" in kwargs or kwargs.get("inplace") or (name == "to" and target == CPU):
            if graph := _capture():
                graph.note(function, (args, kwargs), result)
            elif "empty" not in name:
                card.launched_on.add(card.stream())
                card.launches.append(_caller())
        leaves = name in ("cpu", "to") and (name == "cpu" or target == CPU)
        if leaves or (name == "copy_" and not isinstance(args[0], OnCard)):
            if not leaves:
                self.wrote(card, result)
            return result.as_subclass(torch.Tensor).clone() if leaves else result
        if name == "to" and not isinstance(args[0], OnCard):
            result = result.clone()
        return tree_map(lambda each: self._placed(card, each, read, name), result)

    def _check(self, card, name, args, kwargs, tensors, there, target):
        stream, here = card.stream(), [each for each in tensors if not isinstance(each, OnCard) and each.ndim]
        is_indexing = name in ("__getitem__", "__setitem__") and isinstance(args[0], OnCard)
        assert not (here and there) or is_indexing or name in ("to", "copy_", "expand_as"), f"{name} mixes devices"
        if len(there) < len(tensors) and (here or name == "to") and name != "expand_as":
            card.refuse_in_capture("a tensor on the CPU")
        for tensor in there:
            writer, moment = card.written.get(_address(tensor), (None, 0))
            assert (stream.known | card.host)[writer] >= moment, f"{name} reads what another stream is still writing"
        indices = (args[1] if isinstance(args[1], tuple) else args[1:2]) if is_indexing else ()
        is_masked = any(isinstance(each, list | tuple) or getattr(each, "dtype", 0) == torch.bool for each in indices)
        is_copy = (name == "to" and target and target != args[0].device) or (here and (is_indexing or name == "copy_"))
        is_sized_there = name == "repeat_interleave" and "output_size" not in kwargs and len(there) == len(args)
        if (
            name in (*_WAITS, *_SHAPED_BY_DATA, "numpy", "tensor", "as_tensor", "new_tensor")
            or is_masked
            or is_sized_there
            or (is_copy and not kwargs.get("non_blocking"))
        ):
            _local.waits = True

    def _placed(self, card, value, read, name):
        if isinstance(value, torch.Tensor):
            assert value.dtype != torch.float64, "Apple's GPUs have no doubles"
            if _address(value) not in read or _is_in_place(name):
                if card.largest_tensor and value.numel() > card.largest_tensor:
                    raise torch.OutOfMemoryError("CUDA out of memory")
                self.wrote(card, value)
            return value if isinstance(value, OnCard) else value.as_subclass(OnCard)
        return value

    @staticmethod
    def wrote(card, tensor):
        stream = card.stream()
        stream.known[stream] += 1
        card.written[_address(tensor)] = stream, stream.known[stream]
        card.streams_used.add(stream)
        if _address(tensor) not in card.reserved:
            card.reserved[_address(tensor)] = StorageWeakRef(tensor.untyped_storage())


class _Waiting(_Rules):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        _local.waits = False
        result = super().__torch_function__(function, types, args, kwargs)
        if _local.waits:
            Card.current.wait()
        return result


@contextmanager
def _on_stream(stream):
    before, _local.stream = getattr(_local, "stream", None), stream
    try:
        yield
    finally:
        _local.stream = before


@contextmanager
def pretend_card(monkeypatch):
    card, run = Card(), threading.Thread.run
    Card.current = card

    def run_by_the_rules(thread):
        with _Waiting():
            run(thread)

    monkeypatch.setattr(threading.Thread, "run", run_by_the_rules)
    stand_ins = {"Stream": Stream, "stream": _on_stream, "current_stream": card.stream, "device_count": lambda: 1}
    stand_ins |= {"mem_get_info": lambda device: (card.free_bytes, card.free_bytes), "_lazy_init": lambda: None}
    stand_ins |= {"get_device_capability": lambda device: (9, 0), "get_device_name": lambda device: "Pretend"}
    stand_ins |= {"CUDAGraph": CUDAGraph, "graph": _capturing, "graph_pool_handle": object, "device": nullcontext}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setitem(sys.modules, "animator.ops.triton_kernels", _TRITON)
    monkeypatch.setattr(cuda_graphs.Graphed, "__call__", _checked(cuda_graphs.Graphed.__call__))
    monkeypatch.setattr(cuda_graphs, "_capture_failed", threading.Event())
    monkeypatch.setattr("animator.ops.tensors._constants", WeakTensorKeyDictionary())
    for kernel in KERNELS:
        monkeypatch.setattr(kernel, "_works", {})
    try:
        with _Waiting():
            yield card
    finally:
        for cached in (load_mediapipe, registry._load, boundary._spline, cuda_graphs.graphed, transfers._streams):
            cached.cache_clear()


def pretend_it_is_apple_s(monkeypatch):
    """Makes the pretend card an MPS device."""
    monkeypatch.setitem(globals(), "CARD", torch.device("mps"))
    monkeypatch.setattr(OnCard, "device", CARD)
    monkeypatch.setattr(OnCard, "is_cuda", False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
