"""Process-wide settings, which suit a command and would be rude in a library."""

import atexit
import ctypes
import gc
import logging
import os
import platform

from animator.cli.signals import interrupt_on_stop

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # glibc's numbers for them


def set_up() -> None:
    """Prepare this process's logging, signals and memory for a command."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("animator").setLevel(logging.INFO)
    interrupt_on_stop()
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # what Apple's GPUs lack runs on the CPU
    # An idle OpenMP thread spins for milliseconds by default, which makes a job four times as slow on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    gc.set_threshold(50_000)  # importing torch otherwise sets off hundreds of collections
    atexit.register(gc.freeze)  # and the last ones would delay the exit by half a second
    if platform.libc_ver()[0] == "glibc":
        # By default a stage's buffers go back to the system, and the next batch faults them in again. Only large
        # batches of frames should: they would fragment the heap, and huge pages make their faults few.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 16 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 128 << 20)
        libc.mallopt(_TOP_PAD, 16 << 20)
        libc.mallopt(_ARENA_MAX, os.cpu_count() or 1)  # or every stage keeps a heap of its own
