"""A browser tab's jobs. They live here and not in the page, so a reload loses nothing."""

import logging
import re
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import animator
from animator.cli.studio.files import FileStore, StoredFile
from animator.cli.studio.forms import label
from animator.cli.studio.orders import Order

JobState = Literal["waiting", "running", "done", "failed", "cancelled"]

_KEYWORD = re.compile(r'`(\w+)(?:="?([^`"]+)"?)?`')  # as the API's messages write an option


class _Cancelled(Exception):
    """Raised from the progress callback to stop a job."""


@dataclass
class StudioJob:
    """An order, and how far it has got."""

    order: Order
    id: str = field(default_factory=lambda: secrets.token_urlsafe(12))
    state: JobState = "waiting"
    frames: tuple[int, int | None] = 0, None  # done, and expected
    result: StoredFile | None = None
    message: str = ""  # why it failed, or what to know of its result

    def note_progress(self, done: int, expected: int | None) -> None:
        """Record the frames done and expected, or stop the job if it was cancelled."""
        if self.state == "cancelled":
            raise _Cancelled
        self.frames = done, expected and max(expected, done)

    def as_json(self) -> dict[str, Any]:
        """Return what the page knows of it."""
        return {
            "id": self.id,
            "request": self.order.request,
            "command": self.order.command,
            "files": [file.as_json() | {"name": name} for name, file in self.order.files.items()],
            "state": self.state,
            "frames": self.frames,
            "result": self.result and self.result.as_json(),
            "message": self.message,
        }


class Visit:
    """One browser tab's files, and its jobs from the oldest to the newest, which `queue` runs in turn."""

    def __init__(self, folder: Path, queue: Executor, device: str) -> None:
        self.files, self._queue, self._device = FileStore(folder), queue, device
        self.jobs: list[StudioJob] = []
        self._changing_state = threading.Lock()

    def submit(self, order: Order) -> StudioJob:
        """Queue an order. If the same one is under way or done, that job becomes the newest instead."""
        for job in self.jobs:
            if job.order.request == order.request and job.state not in ("failed", "cancelled"):
                self.jobs = [*(each for each in self.jobs if each is not job), job]
                return job
        self.jobs.append(job := StudioJob(order))
        self._queue.submit(self._run, job)
        return job

    def cancel(self, job: StudioJob) -> None:
        """Stop a job that is waiting or running. A finished one stays."""
        self._move(job, "cancelled")

    def _move(self, job: StudioJob, state: JobState, result: StoredFile | None = None) -> bool:
        """Give a job its next state, unless it has ended already. Return whether it had not."""
        with self._changing_state:
            if is_under_way := job.state in ("waiting", "running"):
                job.result, job.state = result, state
        return is_under_way

    def _run(self, job: StudioJob) -> None:
        if not self._move(job, "running"):
            return
        output = None
        try:
            output = self.files.add(job.order.output_name)
            with _Warnings(job.order.inputs) as notes:
                if lost := sum(map(len, job.order.run(output, job.note_progress))):
                    notes.append(f"No face was found in {lost} of the frames.")
            job.message = self._reworded(" ".join(dict.fromkeys(notes)))
            if job.order.task != "report":
                output.inspect(self._device)
            self._move(job, "done", output)
        except Exception as error:
            if job.state != "cancelled":  # what a cancelled job meets is of no interest
                job.message = self.explain(error)
                self._move(job, "failed")
        if output and not job.result:
            output.delete()

    def explain(self, error: Exception) -> str:
        """Word an error for the page, with files and options by the names that they have there."""
        if not isinstance(error, animator.AnimatorError | ValueError):
            logging.getLogger(__name__).error("The studio met an unexpected error.", exc_info=error)
            return self.files.with_names(f"This failed unexpectedly, and the terminal has the details: {error!r}")
        return self._reworded(str(error))

    def _reworded(self, message: str) -> str:
        return self.files.with_names(_KEYWORD.sub(_as_control, message))


class _Warnings(logging.Handler):
    """Gathers a block's warnings about some files, such as that one was scaled down."""

    def __init__(self, files: Sequence[StoredFile]) -> None:
        super().__init__(logging.WARNING)
        self._files = files
        self._notes: list[str] = []

    def __enter__(self) -> list[str]:
        logging.getLogger("animator").addHandler(self)
        return self._notes

    def __exit__(self, *exception: object) -> None:
        logging.getLogger("animator").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if any(str(file.path) in record.getMessage() for file in self._files):
            self._notes.append(record.getMessage())


def _as_control(match: re.Match[str]) -> str:
    return f'"{label(match[1])}: {match[2]}"' if match[2] else f'"{label(match[1])}"'
