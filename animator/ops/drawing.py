"""Draws a batch of frames in one CUDA graph.

A painter works out its geometry on the CPU, and hands it to a `step`, which does all its work on the pixels.
"""

import functools
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor

from animator.ops.compositing import Rect
from animator.ops.cuda_graphs import Graphed
from animator.ops.packing import tensors_in

Painter = TypeVar("Painter")
Geometry = ParamSpec("Geometry")
_Step = tuple[Callable[..., None], Hashable, tuple[Any, ...]]  # the method, its painter, and its arguments

_SPARE = 1 / 12  # of the picture's longer side, by which a window grows beyond what it must hold
_gathered: ContextVar[list[_Step] | None] = ContextVar("gathered", default=None)


def step(
    method: Callable[Concatenate[Painter, Tensor, Geometry], None],
) -> Callable[Concatenate[Painter, Tensor, Geometry], None]:
    """Mark a method that changes whole uint8 frames in place, so that a `Drawing` can put it off.

    Its other arguments are positional and as `Graphed` asks, and any `Rect` among them may come enlarged.
    """

    @functools.wraps(method)
    def call(painter: Painter, frames: Tensor, /, *arguments: Geometry.args, **keywords: Geometry.kwargs) -> None:
        if (steps := _gathered.get()) is None:
            return method(painter, frames, *arguments, **keywords)
        assert not keywords
        steps.append((method, painter, arguments))

    return call


class Drawing:
    """Runs all the steps of a batch as one graph, with one upload. It is for painters that last for many batches."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._graphed = device, Graphed(_run, device)
        self._windows: dict[Hashable, Rect] = {}

    def __call__(self, draw: Callable[[], Tensor]) -> Tensor:
        """Return what `draw` would. It makes empty frames, and touches their pixels only in steps."""
        if self._device.type != "cuda":
            return draw()
        steps: list[_Step] = []
        token = _gathered.set(steps)
        try:
            shape = draw().shape[1:]
        finally:
            _gathered.reset(token)
        whole = Rect(0, 0, shape[1], shape[0])
        return self._graphed(self._device, shape, tuple(self._steadied(each, whole) for each in steps))

    def _steadied(self, step: _Step, whole: Rect) -> _Step:
        """Give it windows that only ever grow, so that its shapes soon stop changing."""
        method, painter, arguments = step[0], step[1], list(step[2])
        for place, needed in enumerate(arguments):
            if isinstance(needed, Rect):
                held = self._windows.get(key := (method, painter, place))
                if held is None or needed.within(held) != needed:
                    spare = round(max(whole.width, whole.height) * _SPARE)
                    held = self._windows[key] = (needed.grown(spare).within(whole) or whole).joined(held or needed)
                arguments[place] = held
        return method, painter, tuple(arguments)


def _run(device: torch.device, shape: torch.Size, steps: tuple[_Step, ...]) -> Tensor:
    frames = torch.empty((len(tensors_in(steps)[0]), *shape), dtype=torch.uint8, device=device)
    for method, painter, arguments in steps:
        method(painter, frames, *arguments)
    return frames
