"""Waiting for what another process or thread does."""

import time


def wait_for(condition):
    deadline = time.monotonic() + 300  # only a failing test waits so long
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
