"""Calls that may block for ever, as a stalled camera's do, made so that the caller can give up on them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.1


class Watchdog:
    """Makes calls in order, in one thread. Unlike an executor's, that thread does not keep the program from ending."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def __enter__(self) -> Self:
        threading.Thread(target=self._serve, name="animator-watchdog", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._calls.put(None)

    def poll(self, call: Callable[[], Result], seconds: float) -> Iterator[Result | None]:
        """Yield None every `POLL_SECONDS` and then the call's result, or raise TimeoutError after `seconds`."""
        future, deadline = Future[Result](), time.monotonic() + seconds
        self._calls.put((call, future))
        while not wait([future], POLL_SECONDS).done:
            if time.monotonic() > deadline:
                raise TimeoutError
            yield None
        yield future.result()

    def _serve(self) -> None:
        for call, future in iter(self._calls.get, None):
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)
