"""One job's work, in whichever process runs it. Doing it again after a kill is safe."""

import hashlib
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from animator.engine.animation import Animator, track
from animator.engine.batch.jobs import Job
from animator.errors import AnimatorError
from animator.files import explain_write_errors
from animator.media import Destination
from animator.options import split_options

_TRACKING = ("tracker", "driver_face", "start", "end", "device")


@dataclass(frozen=True)
class JobOutcome:
    source: Path
    driver: Path
    output: Path | None
    status: Literal["done", "skipped", "failed"]
    message: str = ""


def failed(job: Job, cause: object) -> JobOutcome:
    message = str(cause) if isinstance(cause, str | AnimatorError | ValueError) else repr(cause)
    return JobOutcome(job.source, job.driver, job.output, "failed", message)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _fingerprint(job: Job) -> str:
    """It leaves out where the files are and what computes them, so that a run can move."""
    files = [(path.name, path.stat().st_size, int(path.stat().st_mtime)) for path in job.inputs if path.is_file()]
    options = {name: value.name if isinstance(value, Path) else value for name, value in job.options.items()}
    options["remix"] = [(part, path.name, amount) for part, (path, amount) in job.donors.items()]
    left_out = ("device", "precision", "weights", *(() if job.donors else ("remix", "texture")))
    return _digest(files, sorted((name, value) for name, value in options.items() if name not in left_out))


@dataclass(frozen=True)
class Workspace:
    """`records` says which job made each output. `scratch` lasts for one run."""

    folder: Path
    records: Path
    scratch: Path

    def motion_of(self, job: Job) -> Path:
        return self.scratch / f"{_digest(job.driver, *(job.options.get(name) for name in _TRACKING))}.npz"

    def is_finished(self, job: Job) -> bool:
        record = self._record_of(job)
        return self._target(job).exists() and record.exists() and record.read_text() == _fingerprint(job)

    def check(self, job: Job, inputs: list[Path], overwrite: bool) -> None:
        with explain_write_errors(target := self._target(job)):
            target.parent.mkdir(parents=True, exist_ok=True)
        Destination(target).check(inputs=inputs if target.exists() else [], overwrite=overwrite, still=True)

    def track(self, job: Job) -> str:
        """Why the driver cannot be tracked, if it cannot."""
        try:
            options = {name: job.options[name] for name in _TRACKING if name in job.options}
            track(job.driver, self.motion_of(job), overwrite=True, **options)
        except Exception as error:  # one bad job must not stop the rest
            return failed(job, error).message
        return ""

    def run(self, job: Job, tracking_fault: str) -> JobOutcome:
        if tracking_fault:
            return failed(job, tracking_fault)
        try:
            with explain_write_errors(self._target(job)):
                self._write(job)
        except Exception as error:
            return failed(job, error)
        return JobOutcome(job.source, job.driver, job.output, "done")

    def _write(self, job: Job) -> None:
        options, target, record = dict(job.options), self._target(job), self._record_of(job)
        prepared = _prepared(self.scratch, job.source, split_options(options, Animator))
        # In the scratch folder, so that a killed worker leaves nothing among the outputs.
        with tempfile.TemporaryDirectory(dir=self.scratch) as own:
            made = prepared.write(job.driver, Path(own, target.name), tracked=self.motion_of(job), **options).path
            if target.exists():
                record.unlink(missing_ok=True)
            else:
                record.write_text(_fingerprint(job))  # first, so that no kill leaves an output unaccounted for
            if target.is_dir():
                shutil.move(target, Path(own, ".earlier"))
            made.replace(target)
            record.write_text(_fingerprint(job))

    def _target(self, job: Job) -> Path:
        assert job.output is not None
        return self.folder / job.output

    def _record_of(self, job: Job) -> Path:
        return self.records / _digest(str(job.output))


_last: dict[str, Animator] = {}


def _prepared(run: Path, source: Path, options: dict[str, Any]) -> Animator:
    """Jobs come sorted by source, so keeping one is enough."""
    if (key := _digest(run, source, options)) not in _last:
        _last.clear()
        _last[key] = Animator(source, **options)
    return _last[key]
