"""How many threads torch and OpenCV use while jobs run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch

_lock = threading.RLock()  # the garbage collector may end an abandoned job at any point
_jobs: list[int] = []  # the thread that started each running job
_usual: dict[str, int] = {}  # the counts before the first of them


@contextmanager
def halved_thread_counts() -> Iterator[None]:
    """Halve the libraries' thread counts, once however many jobs overlap, and put them back afterwards."""
    with _lock:
        own = torch.get_num_threads()  # always asked, as torch resets a thread's count on its first use there
        if not _jobs:
            _usual.update(torch=own, opencv=cv2.getNumThreads())
        _jobs.append(starter := threading.get_ident())
        torch.set_num_threads(half := max(_usual["torch"] // 2, 1))
        cv2.setNumThreads(half)
    try:
        yield
    finally:
        with _lock:
            _jobs.remove(starter)
            if threading.get_ident() not in _jobs:  # torch keeps a count for each thread, and OpenCV one for all
                torch.set_num_threads(_usual["torch"])
            if not _jobs:
                cv2.setNumThreads(_usual["opencv"])
