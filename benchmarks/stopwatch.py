"""The wall time, processor time and peak memory of a command."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_memory_mb: float


def measure(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Usage:
    """Run a command to its end, or raise CalledProcessError with what it wrote to standard error."""
    # A child's peak memory starts from its parent's, so this file, run by a bare interpreter, is the parent.
    launcher = [sys.executable, "-I", "-S", __file__, *map(str, command)]
    run = subprocess.run(launcher, env={**os.environ, **(environment or {})}, capture_output=True, text=True)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, " ".join(map(str, command)), stderr=run.stderr)
    return Usage(*json.loads(run.stdout))


def _launch(command: Sequence[str]) -> int:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6]))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(sys.argv[1:]))
