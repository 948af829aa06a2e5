"""Going on when a device runs out of memory."""

import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from animator.core.errors import AnimatorError

Result = TypeVar("Result")


class BatchSplitter:
    """Does a batch in pieces that fit, and remembers their size."""

    def __init__(self) -> None:
        self._most: int | None = None

    def pieces(self, work: Callable[[slice], Result], count: int) -> Iterator[Result]:
        """`work` takes a range of the batch's frames, and must be safe to do again."""
        done = 0
        while done < count:
            size = min(count - done, self._most or count)
            try:
                result = work(slice(done, done + size))
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise AnimatorError(
                        'One frame does not fit the device\'s memory. Use `size`, or `device="cpu"`.'
                    ) from error
                self._most = size // 2
                logging.getLogger(__name__).info(
                    "The device ran out of memory. Going on, %d frames at a time.", self._most
                )
                continue
            done += size
            yield result
