"""Several tensors in one run of bytes, so that one copy moves them all. They may be nested in tuples and lists."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

_ALIGNMENT = 16  # bytes; kernels load this many at once


@dataclass(frozen=True)
class Layout:
    """A tensor's shape and type."""

    shape: torch.Size
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """Describe a tensor."""
        return cls(tensor.shape, tensor.dtype)


def map_tensors(function: Callable[[Any], Any], nested: Any, kind: type = Tensor) -> Any:
    """Return the same tuples and lists, with a function applied to each tensor, or each value of another kind."""
    if type(nested) in (tuple, list):
        return type(nested)([map_tensors(function, each, kind) for each in nested])
    return function(nested) if isinstance(nested, kind) else nested


def tensors_in(nested: Any) -> list[Tensor]:
    """Return the tensors in tuples and lists, in order."""
    found: list[Tensor] = []
    map_tensors(found.append, nested)
    return found


def pack(nested: Any) -> Tensor:
    """Return the bytes of tensors that are all on one device. Those of a single tensor may be a view."""
    first, *others = (
        each.contiguous().as_strided([each.numel()], [1]).view(torch.uint8) for each in tensors_in(nested)
    )
    parts, size = [first], len(first)
    for part in others:
        gap = -size % _ALIGNMENT
        parts += [first.new_empty(gap), part]
        size += gap + len(part)
    return torch.cat(parts) if others else first


def unpack(packed: Tensor, layouts: Any) -> Any:
    """Return views of packed bytes, nested as their layouts are."""
    end = 0

    def take(layout: Layout) -> Tensor:
        nonlocal end
        start = end + -end % _ALIGNMENT
        end = start + math.prod(layout.shape) * layout.dtype.itemsize
        return packed[start:end].view(layout.dtype).view(layout.shape)

    return map_tensors(take, layouts, Layout)


def to_cpu(nested: Any) -> Any:
    """Bring tensors from one device to the CPU, with one wait."""
    if tensors_in(nested)[0].is_cpu:
        return nested
    return unpack(pack(nested).cpu(), map_tensors(Layout.of, nested))
