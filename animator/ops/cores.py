"""Spreads a batch's frames over the processor's cores, for work that releases the interpreter's lock."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import cv2

Result = TypeVar("Result")

_MOST_WORKERS = 8  # beyond this, the Python between the kernels is the limit


@functools.cache
def worker_count() -> int:
    """Return how many frames to work on at once. Two cores get one, as the pipeline's stages fill them already."""
    return min(max(cv2.getNumberOfCPUs() // 2, 1), _MOST_WORKERS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count(), "frame-worker")


def map_frames(work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """Return what `map` would. `work` must not call this itself."""
    calls = list(zip(*arguments, strict=True))
    return list((_pool().map if min(worker_count(), len(calls)) > 1 else map)(lambda call: work(*call), calls))
