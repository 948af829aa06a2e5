"""FFmpeg's log, for what it says nowhere else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av.logging

_SETTINGS_LOCK = threading.Lock()  # the log's settings belong to the whole process


@contextmanager
def captured_log(least_level: int) -> Iterator[list[tuple[int, str, str]]]:
    """Collect the level, sender and text of all that FFmpeg logs in this thread, from `least_level` up."""
    with _SETTINGS_LOCK, av.logging.Capture() as log:
        level, skips_repeats = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(least_level)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)
