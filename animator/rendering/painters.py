"""The trained models that each renderer uses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from animator.models import store
from animator.models.cvae import CVAE, read_cvae
from animator.options import RendererName, check_choice


@dataclass(frozen=True)
class Painters:
    """With none, the renderer is the plain warp."""

    mouth: CVAE | None = None


def load_painters(
    renderer: RendererName, device: torch.device, dtype: torch.dtype, weights: Sequence[Path] = ()
) -> Painters:
    """Each of `weights` takes the place of the shipped model of its kind."""
    check_choice("renderer", renderer, RendererName)
    if renderer == "warp":
        return Painters()
    return Painters(_network(weights[0] if weights else store.SHIPPED / "mouth.safetensors", device, dtype))


@functools.cache
def _network(path: Path, device: torch.device, dtype: torch.dtype) -> CVAE:
    return store.for_inference(read_cvae(path), device).to(dtype)
