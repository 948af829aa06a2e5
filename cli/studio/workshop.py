"""The studio's visits, and the threads that work for them."""

import asyncio
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from animator.cli.studio.jobs import Visit
from animator.runtime.devices import allows_threads, choose_compute

Answer = TypeVar("Answer")


class Workshop:
    """Gives each visit a queue for its jobs, and does short work, such as previews, beside them."""

    def __init__(self, folder: Path, compute: dict[str, Any]) -> None:
        self.compute, self._folder = compute, folder
        self.visits: dict[str, Visit] = {}
        self._shares_thread = not allows_threads(choose_compute(**compute).device)
        self._short_work = ThreadPoolExecutor(1, "animator-previews")
        self._queues = [self._short_work]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A thread that is still inside torch would abort the process as it exits.
        self.cancel_all()
        for queue in self._queues:
            queue.shutdown(cancel_futures=True)

    def open_visit(self) -> str:
        """Start a visit, and return its id, which no other tab can guess."""
        if not self._shares_thread:
            self._queues.append(ThreadPoolExecutor(1, "animator-jobs"))
        key = secrets.token_urlsafe()
        self.visits[key] = Visit(self._folder, self._queues[-1], self.compute["device"])
        return key

    def cancel_all(self) -> None:
        """Stop every visit's jobs."""
        for visit in list(self.visits.values()):
            for job in visit.jobs:
                visit.cancel(job)

    async def do(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        """Do short work in its thread, and return its answer."""
        return await asyncio.wrap_future(self._short_work.submit(work, *arguments))
