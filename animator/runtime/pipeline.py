"""Runs stages at the same time, each in a thread, joined by bounded queues."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from typing import Self, TypeVar

import torch

from animator.runtime.devices import allows_threads
from animator.runtime.gradients import Untracked
from animator.runtime.thread_counts import halved_thread_counts

Item = TypeVar("Item")

_DEPTH = 1  # with the batch that a stage holds, it runs two ahead of the next
_POLL_SECONDS = 0.05


class _Stopped(Exception):
    """Unwinds a stage because another has ended the run."""


@Untracked()
def _in_this_thread(items: Iterable[Item]) -> Iterator[Item]:
    yield from items


class Pipeline:
    """Runs stages in threads and stops them all on exit. A stage's error is raised to whoever reads the last."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()
        self._errors: list[BaseException] = []
        self._resources = ExitStack()
        self._is_threaded = True

    def __enter__(self) -> Self:
        # The stages keep the cores busy already; more threads inside each would only fight over them.
        self.keep(halved_thread_counts())
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._resources.close()

    def keep(self, resource: AbstractContextManager[Item]) -> Item:
        """Enter a context, such as an open file, and leave it only once all stages have stopped."""
        return self._resources.enter_context(resource)

    def run_on(self, device: torch.device) -> None:
        """Name the device that the next stages use. On MPS they get no threads, as two at once crash the process."""
        self._is_threaded &= allows_threads(device)

    def stage(self, name: str, items: Iterable[Item]) -> Iterator[Item]:
        """Return an iterator over `items` that computes them ahead in a thread, where the device allows it."""
        if not self._is_threaded:
            return _in_this_thread(items)
        channel: queue.Queue[list[Item]] = queue.Queue(_DEPTH)
        thread = threading.Thread(target=self._produce, args=(items, channel), name=f"animator-{name}", daemon=True)
        self._threads.append(thread)
        thread.start()
        return self._consume(channel)

    def one_ahead(
        self, name: str, items: Iterator[Item], overlaps: Callable[[], bool], while_waiting: Callable[[], None]
    ) -> Iterator[Item]:
        """Yield the items from a thread. While it `overlaps`, each is worked out as the last is in use, and no more."""
        if not self._is_threaded:
            yield from _in_this_thread(items)
            return
        take = Untracked()(lambda: list(islice(items, 1)))
        worker = self.keep(ThreadPoolExecutor(1, f"animator-{name}"))
        early = None
        while True:
            coming = early or worker.submit(take)
            while not wait([coming], _POLL_SECONDS).done:
                while_waiting()
            if not (taken := coming.result()):
                return
            early = worker.submit(take) if overlaps() else None
            yield taken[0]

    def _produce(self, items: Iterable[Item], channel: queue.Queue[list[Item]]) -> None:
        try:
            with Untracked():
                for item in items:
                    self._put(channel, [item])
            self._put(channel, [])
        except BaseException as error:
            self._errors.append(error)
            self._stop.set()
        logging.getLogger(__name__).debug("%s took %.3f s", threading.current_thread().name, time.thread_time())

    def _put(self, channel: queue.Queue[list[Item]], message: list[Item]) -> None:
        while not self._stop.is_set():
            try:
                return channel.put(message, timeout=_POLL_SECONDS)
            except queue.Full:
                continue
        raise _Stopped

    def _consume(self, channel: queue.Queue[list[Item]]) -> Iterator[Item]:
        while not self._stop.is_set():
            try:
                message = channel.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not message:
                return
            yield message[0]
        raise self._errors[0] if self._errors else _Stopped
