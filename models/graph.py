"""Runs a converted TensorFlow Lite graph in torch: batched, on any device, and differentiable."""

from collections.abc import Callable
from typing import Any, TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.ops.convolution import convolve


class Step(TypedDict):
    """One call of an entry in `OPERATORS`, on named values."""

    operator: str
    inputs: list[str]
    output: str
    options: dict[str, Any]


class Program(TypedDict):
    """A graph's steps in running order, with the names of its input and outputs."""

    input: str
    outputs: list[str]
    steps: list[Step]


def _flatten(values: Tensor, *, shape: list[int]) -> Tensor:
    """Reshape in channels-last order, as the original graph does."""
    return (values.permute(0, 2, 3, 1) if values.ndim == 4 else values).reshape(-1, *shape)


def _depth_to_space(planes: Tensor, *, block: int) -> Tensor:
    return functional.pixel_shuffle(planes.unflatten(1, (block * block, -1)).transpose(1, 2).flatten(1, 2), block)


def _patch_matrix(points: Tensor, subset: Tensor, *, left: int, right: int, scale: float, size: int) -> Tensor:
    """Return the affine maps from a patch to the levelled, enlarged bounding box of some landmarks."""
    across = functional.normalize(points[:, right, :2] - points[:, left, :2], dim=1)
    axes = torch.stack([across, torch.stack([-across[:, 1], across[:, 0]], 1)], 2)
    levelled = points[:, subset, :2] @ axes
    low, high = levelled.amin(1), levelled.amax(1)
    extent = (high - low) * scale
    return torch.cat([axes * extent[:, None] / size, axes @ ((low + high - extent) / 2)[..., None]], 2)


def _transform_points(points: Tensor, matrix: Tensor) -> Tensor:
    return points @ matrix[:, :, :2].transpose(1, 2) + matrix[:, None, :, 2]


def _sample_patch(planes: Tensor, matrix: Tensor, *, size: int) -> Tensor:
    """Crop a square through `matrix`, with pixel centres at halves and zeros outside."""
    steps = torch.arange(size, dtype=planes.dtype, device=planes.device) + 0.5
    centres = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).view(1, -1, 2)
    grid = (_transform_points(centres, matrix).unflatten(1, (size, size)) - 0.5) * (2 / (planes.shape[-1] - 1)) - 1
    patch = functional.grid_sample(planes, grid, align_corners=True) * (grid.abs() <= 1).all(-1)[:, None]
    return patch.contiguous(memory_format=torch.channels_last)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "average": lambda planes: planes.mean((2, 3), keepdim=True),
    "concatenate": lambda *parts: torch.cat(parts, 1),
    "convolve": convolve,
    "convolve_transposed": lambda planes, weight, bias: functional.conv_transpose2d(planes, weight, bias, 2),
    "depth_to_space": _depth_to_space,
    "flatten": _flatten,
    "hard_swish": functional.hardswish,
    "max_pool": lambda planes: functional.max_pool2d(planes, 2),
    "multiply": torch.mul,
    "pad": functional.pad,
    "patch_matrix": _patch_matrix,
    "prelu": functional.prelu,
    "relu": functional.relu,
    "resize": lambda planes, size: functional.interpolate(planes, size, mode="bilinear"),
    "sample_patch": _sample_patch,
    "sigmoid": torch.sigmoid,
    "transform_points": _transform_points,
}


class Graph(nn.Module):
    """A module that runs a `Program`, with its constants as buffers."""

    def __init__(self, program: Program, constants: dict[str, Tensor]) -> None:
        super().__init__()
        self.program = program
        for name, value in constants.items():
            stored = value.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else value
            self.register_buffer(name, stored)
        last_use = {name: index for index, step in enumerate(program["steps"]) for name in step["inputs"]}
        self._spent = [
            {name for name in step["inputs"] if last_use[name] == index} - set(program["outputs"])
            for index, step in enumerate(program["steps"])
        ]

    def extra_repr(self) -> str:
        """Give the program, which sets it apart from another graph with the same constants."""
        return str(self.program)

    def subgraph(self, *outputs: int) -> "Graph":
        """Return the subgraph that computes only the outputs with these indices."""
        kept = [self.program["outputs"][index] for index in outputs]
        needed, steps = set(kept), list[Step]()
        for step in reversed(self.program["steps"]):
            if step["output"] in needed:
                needed.update(step["inputs"])
                steps.append(step)
        constants = {name: value for name, value in self.named_buffers() if name in needed}
        return Graph(Program(input=self.program["input"], outputs=kept, steps=steps[::-1]), constants)

    def forward(self, planes: Tensor) -> list[Tensor]:
        """Return the program's outputs for a (count, channels, H, W) input."""
        values: dict[str, Any] = dict(self._buffers)
        values[self.program["input"]] = planes.contiguous(memory_format=torch.channels_last)
        for step, spent in zip(self.program["steps"], self._spent, strict=True):
            inputs = [values[name] for name in step["inputs"]]
            values[step["output"]] = OPERATORS[step["operator"]](*inputs, **step["options"])
            for name in spent:  # freed memory is still in the processor's cache for the next step
                del values[name]
        return [values[name] for name in self.program["outputs"]]
