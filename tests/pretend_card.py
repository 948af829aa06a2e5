"""A CUDA card that is really the CPU. It refuses what a real one would, and notes every wait and every stream's order.

It cannot tell whether a kernel exists on a real card, or how fast it is.
"""

import threading
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CARD, CPU = torch.device("cuda:0"), torch.device("cpu")
_WAITS = {"item", "tolist", "cpu", "nonzero", "equal", "unique", "__bool__", "__float__", "__int__", "__index__"}
_local = threading.local()


class Stream:
    """`known` is a vector clock: how much of each stream's work is surely done before this one's next."""

    def __init__(self, device=None):
        self.known = Counter()

    def record_event(self):
        return Event(self.known.copy())

    def wait_event(self, event):
        self.known |= event.known


@dataclass
class Event:
    known: Counter

    def synchronize(self):
        Card.current.host |= self.known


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
    waits: list = field(default_factory=list)
    streams_used: set = field(default_factory=set)
    threads_used: set = field(default_factory=set)

    def stream(self, device=None):
        return getattr(_local, "stream", None) or self.default

    def wait(self):
        self.host |= self.stream().known
        self.waits.append(
            next(
                f"{each.filename}:{each.lineno}"
                for each in traceback.extract_stack()[::-1]
                if "pretend" not in each.filename and "/torch/" not in each.filename
            )
        )


def _address(tensor):
    return tensor.untyped_storage()._cdata


class _Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        card, name, kwargs = Card.current, getattr(function, "__name__", ""), dict(kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        there = [each for each in tensors if isinstance(each, OnCard)]
        if name == "pin_memory":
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
        leaves = name in ("cpu", "to") and (name == "cpu" or target == CPU)
        if leaves or (name == "copy_" and not isinstance(args[0], OnCard)):
            if not leaves:
                self._wrote(card, result)
            return result.as_subclass(torch.Tensor).clone() if leaves else result
        if name == "to" and not isinstance(args[0], OnCard):
            result = result.clone()
        read = {_address(each) for each in there}
        return tree_map(lambda each: self._placed(card, each, read, name), result)

    def _check(self, card, name, args, kwargs, tensors, there, target):
        stream, here = card.stream(), [each for each in tensors if not isinstance(each, OnCard) and each.ndim]
        is_indexing = name in ("__getitem__", "__setitem__") and isinstance(args[0], OnCard)
        assert not (here and there) or is_indexing or name in ("to", "copy_", "expand_as"), f"{name} mixes devices"
        for tensor in there:
            writer, moment = card.written.get(_address(tensor), (None, 0))
            assert (stream.known | card.host)[writer] >= moment, f"{name} reads what another stream is still writing"
        indices = (args[1] if isinstance(args[1], tuple) else args[1:2]) if is_indexing else ()
        is_masked = any(isinstance(each, list) or getattr(each, "dtype", None) == torch.bool for each in indices)
        is_copy = (name == "to" and target and target != args[0].device) or (here and (is_indexing or name == "copy_"))
        is_sized_there = name == "repeat_interleave" and "output_size" not in kwargs and len(there) == len(args)
        if (
            name in (*_WAITS, "tensor", "new_tensor")
            or is_masked
            or is_sized_there
            or (is_copy and not kwargs.get("non_blocking"))
        ):
            _local.waits = True

    def _placed(self, card, value, read, name):
        if isinstance(value, torch.Tensor):
            assert value.dtype != torch.float64, "Apple's GPUs have no doubles"
            if _address(value) not in read or (name.endswith("_") and not name.endswith("__")):
                if card.largest_tensor and value.numel() > card.largest_tensor:
                    raise torch.OutOfMemoryError("CUDA out of memory")
                self._wrote(card, value)
            return value if isinstance(value, OnCard) else value.as_subclass(OnCard)
        return value

    @staticmethod
    def _wrote(card, tensor):
        stream = card.stream()
        stream.known[stream] += 1
        card.written[_address(tensor)] = stream, stream.known[stream]
        card.streams_used.add(stream)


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
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    with _Waiting():
        yield card


def pretend_it_is_apple_s(monkeypatch):
    """Makes the pretend card an MPS device."""
    monkeypatch.setitem(globals(), "CARD", torch.device("mps"))
    monkeypatch.setattr(OnCard, "device", CARD)
    monkeypatch.setattr(OnCard, "is_cuda", False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
