"""Chooses between a Triton kernel and its form in torch. Triton comes only with torch's CUDA builds on Linux."""

import importlib
import logging
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_TOLERANCE, _MOST_UNLIKE = 0.02, 0.01  # a difference, and the share of values beyond it: those on a triangle's edge


class Kernel:
    """Runs a function of `triton_kernels` on the cards where it builds and agrees with `plain`, and else `plain`."""

    def __init__(self, name: str, plain: Callable[..., Tensor]) -> None:
        self._name, self._plain = name, plain
        self._works: dict[torch.device, bool] = {}

    def __call__(self, device: torch.device, *arguments: Any) -> Tensor:
        """Return the function's result on this device."""
        works = device.type == "cuda" and os.environ.get("ANIMATOR_TRITON") != "0" and self._works.get(device)
        result = None if works is False else self._try(device, arguments)
        if result is not None and works:
            return result
        expected = self._plain(*arguments)
        if result is not None and result.numel():
            self._works[device] = bool((~result.isclose(expected, 0, _TOLERANCE, True)).float().mean() < _MOST_UNLIKE)
            logging.getLogger(__name__).debug("Triton's %s agrees with torch: %s", self._name, self._works[device])
        return expected

    def works_on(self, device: torch.device) -> bool:
        """Whether it has been seen to agree there."""
        return self._works.get(device, False)

    def _try(self, device: torch.device, arguments: tuple[Any, ...]) -> Tensor | None:
        try:
            with torch.cuda.device(device):
                return getattr(importlib.import_module("animator.ops.triton_kernels"), self._name)(*arguments)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # there is no Triton or no C compiler, or the card is too old
            logging.getLogger(__name__).info("Going on without Triton's %s: %s", self._name, error)
            self._works[device] = False
            return None
