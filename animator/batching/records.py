"""What a batch remembers of each output, so that a rerun can tell what to skip and what it may replace."""

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from animator.api.options import BatchOptions
from animator.batching.jobs import Job
from animator.core.keywords import declared_options

# The options that the command line of version 0.3 recorded even at their defaults. Its API recorded those given.
_COMMAND_LINE_0_3 = """motion strength regions driver_face start end renderer face landmarks crop size background
texture tracker side_by_side codec quality"""


def digest(*parts: object) -> str:
    """Return a short hash of the values' `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def checksum(path: Path) -> str:
    """Return a hash of a file's bytes or of a folder's files, or an empty string if there is nothing to read."""
    with suppress(OSError):
        if path.is_dir():
            return digest([(each.name, each.is_file() and checksum(each)) for each in sorted(path.iterdir())])
        if path.is_file():
            with path.open("rb") as file:
                return digest(hashlib.file_digest(file, "sha256").digest())
    return ""


def fingerprint(job: Job, identify: Callable[[Path], object], kept: Collection[str] = ()) -> str:
    """Return a hash of a job's inputs and options. It leaves out folders and the device, so that a run can move.

    Options at their default count only if they are `kept`, so that a new release's new options change nothing.
    """
    defaults = {name: option.default for name, option in declared_options(BatchOptions).items() if name not in kept}
    given = {name: value for name, value in job.options.items() if name in kept or value != defaults[name]}
    options = {name: value.name if isinstance(value, Path) else value for name, value in given.items()}
    options["remix"] = [(part, path.name, amount) for part, (path, amount) in job.donors.items()]
    left_out = ("device", "precision", "weights", *(() if job.donors else ("remix", "texture")))
    inputs = [identity for path in job.inputs if (identity := identify(path))]
    return digest(inputs, sorted((name, value) for name, value in options.items() if name not in left_out))


class Record:
    """The results that batches have written under one output's name, each known by its checksum."""

    def __init__(self, records: Path, name: Path, output: Path) -> None:
        self._output, self._old = output, records / digest(str(name))
        self._entries = self._old.with_suffix(".results")

    def exists(self) -> bool:
        """Whether a batch has ever written this output."""
        return any(self._entries.glob("*.json"))

    def add(self, result: str, job: str, *, is_ours: bool = True) -> None:
        """Note that the job with this fingerprint gave the result with this checksum."""
        self._entries.mkdir(exist_ok=True)
        self._entry(result).write_text(json.dumps({"job": job, "is_ours": is_ours}))

    def remove(self, result: str) -> None:
        """Forget a result."""
        self._entry(result).unlink(missing_ok=True)

    def is_made_by(self, result: str, job: str) -> bool:
        """Whether the job with this fingerprint gave the result with this checksum."""
        return self._read(result).get("job") == job

    def may_replace(self, result: str) -> bool:
        """Whether the output, which has this checksum, is empty or just as a batch left it."""
        return bool(self._read(result).get("is_ours")) or self._is_empty()

    def upgrade(self, job: Job) -> None:
        """Convert a record from version 0.3, which has no checksums, going by when the output was last written."""
        if not self._old.is_file():
            return
        if job.earlier:
            recorded = self._old.stat().st_mtime_ns
            files = [each.stat() for each in (self._output, *self._output.glob("*"))]
            is_intact = not self._is_empty() and all(each.st_mtime_ns <= recorded for each in files)
            hashes = [fingerprint(job, _name_size_and_time, kept).encode() for kept in ((), _COMMAND_LINE_0_3.split())]
            is_current = is_intact and self._old.read_bytes() in hashes
            # A file that was moved here keeps its modification time, but not its change time.
            is_ours = is_intact and all(each.st_ctime_ns <= recorded for each in files)
            self.add(job.earlier, job.fingerprint if is_current else "", is_ours=is_ours)
        self._old.unlink()

    def _is_empty(self) -> bool:
        return not (any(self._output.iterdir()) if self._output.is_dir() else self._output.stat().st_size)

    def _entry(self, result: str) -> Path:
        return self._entries / f"{result}.json"

    def _read(self, result: str) -> dict[str, object]:
        try:
            return json.loads(self._entry(result).read_bytes())
        except (FileNotFoundError, ValueError):  # a kill can leave half an entry
            return {}


def _name_size_and_time(path: Path) -> tuple[str, int, int] | None:
    return (path.name, path.stat().st_size, int(path.stat().st_mtime)) if path.is_file() else None
