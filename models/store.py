"""Weights on disk: safetensors with a format version and the settings that rebuild the network."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.utils import parametrize

from animator.core.errors import AnimatorError

SHIPPED = Path(__file__).parent / "weights"
VERSION = 1

Network = TypeVar("Network", bound=nn.Module)


def serialise(tensors: dict[str, Tensor], settings: dict[str, Any], dtype: torch.dtype = torch.float16) -> bytes:
    """Return a weights file's bytes, with floating-point tensors stored as `dtype`."""
    stored = {name: (value.to(dtype) if value.is_floating_point() else value) for name, value in tensors.items()}
    metadata = {"animator": json.dumps({"version": VERSION, "settings": settings})}
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in stored.items()}, metadata)


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a weights file's tensors, in fp32, and its settings."""
    with safetensors.safe_open(path, "pt") as stored:
        header = json.loads(stored.metadata()["animator"])
    if header["version"] > VERSION:
        raise ValueError(f"{path}: was written by a newer animator (format {header['version']}). Upgrade animator.")
    tensors = safetensors.torch.load_file(path).items()
    return {name: value.float() if value.is_floating_point() else value for name, value in tensors}, header["settings"]


def read_network(path: Path, kind: str, build: Callable[[dict[str, Any]], Network]) -> Network:
    """Load a weights file into the network that `build` makes from its settings. Errors name it as `kind`."""
    try:
        tensors, settings = read(path)
        network = build(settings)
        network.load_state_dict(tensors)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        remedy = "Use the weights.safetensors that `animate train` writes for it"
        raise AnimatorError(f"{path} holds no {kind} that this version can read. {remedy}.") from error
    return network


def for_inference(network: Network, device: torch.device) -> Network:
    """Fold weight normalisation into plain weights, and freeze them."""
    for layer in list(network.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval().requires_grad_(False)
