"""Going on when a device runs out of memory."""

import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from animator.core.errors import AnimatorError

Result = TypeVar("Result")


class BatchSplitter:
    """Halves a batch until it fits the device's memory, and remembers the size that worked."""

    def __init__(self) -> None:
        self._most: int | None = None

    def pieces(self, work: Callable[[slice], Result], count: int) -> Iterator[Result]:
        """Yield `work(slice)` for consecutive slices of `count` frames. `work` must be safe to retry."""
        done = 0
        while done < count:
            size = min(count - done, self._most or count)
            try:
                result = work(slice(done, done + size))
            except torch.OutOfMemoryError as error:
                if size == 1:
                    message = 'One frame does not fit the device\'s memory. Use `size`, or `device="cpu"`.'
                    raise AnimatorError(message) from error
                self._most = size // 2
                message = "The device ran out of memory. Going on, %d frames at a time."
                logging.getLogger(__name__).info(message, self._most)
                continue
            done += size
            yield result
