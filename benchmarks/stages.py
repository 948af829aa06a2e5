"""Each pipeline stage's share of a job's processor time."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from animator.runtime import pipeline


@contextmanager
def stage_shares() -> Iterator[dict[str, float]]:
    """Filled in when the block ends. The caller's thread prepares and writes; libraries have threads too."""
    logger, log, shares = logging.getLogger(pipeline.__name__), BufferingHandler(10_000), {}
    logger.addHandler(log)
    logger.setLevel(logging.DEBUG)
    whole, own = time.process_time(), time.thread_time()
    try:
        yield shares
    finally:
        logger.removeHandler(log)
        logger.setLevel(logging.NOTSET)
    whole, seconds = time.process_time() - whole, Counter(caller=time.thread_time() - own)
    for record in log.buffer:
        thread, taken = record.args
        seconds[thread.removeprefix("animator-")] += taken
    seconds["libraries"] = max(whole - seconds.total(), 0)
    shares |= {name: round(each / whole, 3) for name, each in seconds.items()}
