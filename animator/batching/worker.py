"""One job's work, in whichever process runs it. Doing it again after a kill is safe."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from animator.api.animation import Animator, track
from animator.api.options import SourceOptions, WriteOptions
from animator.api.preparation import tracker_for
from animator.batching.jobs import Job
from animator.batching.records import Record, checksum, digest
from animator.core.errors import AnimatorError
from animator.core.keywords import select
from animator.drivers.opening import open_driver
from animator.drivers.photo import PhotoDriver
from animator.drivers.video import VideoDriver
from animator.formats.files import explain_write_errors, publish
from animator.media import Destination

_TRACKING = ("tracker", "driver_face", "start", "end", "device")


@dataclass(frozen=True)
class JobOutcome:
    """How one job of a batch ended. `output` is relative to the batch's folder, and `message` explains a failure."""

    source: Path
    driver: Path | None  # None for a preset
    output: Path | None
    status: Literal["done", "skipped", "failed"]
    message: str = ""


def failed(job: Job, cause: object) -> JobOutcome:
    """Return a failed outcome for the job, with `cause` as its message."""
    message = str(cause) if isinstance(cause, str | AnimatorError | ValueError) else repr(cause)
    return JobOutcome(job.source, job.driver, job.output, "failed", message)


@dataclass(frozen=True)
class Workspace:
    """The folders of one run. `records` says which job made each output, and `scratch` goes when the run ends."""

    folder: Path
    records: Path
    scratch: Path
    overwrite: bool

    def motion_of(self, job: Job) -> Path:
        """Return the path of the job's motion file, which jobs with the same driver and tracking options share."""
        return self.scratch / f"{digest(job.driver, *(job.options.get(name) for name in _TRACKING))}.npz"

    def target(self, job: Job) -> Path:
        """Return the full path of the job's output."""
        assert job.output is not None
        return self.folder / job.output

    def needs_running(self, job: Job, inputs: list[Path]) -> bool:
        """Whether the job is still to be done. It raises if the output cannot or must not be written."""
        record = self._record_of(job)
        with explain_write_errors(target := self.target(job)):
            record.upgrade(job)
            if not self.overwrite and record.is_made_by(job.earlier, job.fingerprint):
                return False
            target.parent.mkdir(parents=True, exist_ok=True)
        # A folder of frames that has gained other files is set aside whole, unless a job reads from it.
        is_redone = not self.overwrite and record.exists()
        paths = (each.resolve() for each in inputs)
        if is_redone and target.is_dir() and not any(each.is_relative_to(target.resolve()) for each in paths):
            return True
        overwrite = self.overwrite or is_redone
        Destination(target, overwrite=overwrite).check(inputs=inputs if target.exists() else [], still=True)
        return True

    def track(self, job: Job) -> str:
        """Save a video's or a photo's motion for its jobs. Return the error message, or an empty string on success."""
        try:
            options = {name: job.options[name] for name in _TRACKING if name in job.options}
            if job.driver and isinstance(open_driver(job.driver, tracker_for(job.options)), VideoDriver | PhotoDriver):
                track(job.driver, self.motion_of(job), overwrite=True, **options)
        except Exception as error:  # one bad job must not stop the rest
            return failed(job, error).message
        return ""

    def run(self, job: Job, tracking_fault: str) -> JobOutcome:
        """Render the job and put its result in place. A failure is returned, not raised."""
        if tracking_fault:
            return failed(job, tracking_fault)
        try:
            with explain_write_errors(target := self.target(job)):
                # Ray runs a job again if its worker dies, even just after the last step.
                is_done = not self.overwrite and self._record_of(job).is_made_by(checksum(target), job.fingerprint)
                message = "" if is_done else self._deliver(job, self._render(job))
        except Exception as error:
            return failed(job, error)
        return JobOutcome(job.source, job.driver, job.output, "done", message)

    def _render(self, job: Job) -> Path:
        motion = self.motion_of(job)
        options = select(WriteOptions, job.options | {"tracked": motion if motion.exists() else None})
        prepared = _prepared(self.scratch, job.source, select(SourceOptions, job.options))
        # In the scratch folder, so that a killed worker leaves nothing among the outputs. A finished result leaves
        # that folder at once, so that it outlasts the run if it cannot be put in place.
        with tempfile.TemporaryDirectory(prefix="result-", dir=self.scratch) as own:
            path = Path(own, self.target(job).name)
            prepared.write(job.driver, path, **options)
            return path.rename(self.records / (path.parent.name + path.suffix))

    def _deliver(self, job: Job, finished: Path) -> str:
        target, record, result = self.target(job), self._record_of(job), checksum(finished)
        overwrite, message = self.overwrite, ""
        with suppress(OSError):  # whatever fails here, `publish` still keeps the result
            record.add(result, job.fingerprint)  # first, so that no kill leaves an output unaccounted for
            if not overwrite and job.earlier and checksum(target) == job.earlier:
                overwrite = record.may_replace(job.earlier)
                if not overwrite:
                    message = f"{target} was not as the batch left it, so it is kept as {_set_aside(target)}."
        try:
            publish(finished, target, overwrite=overwrite)
        except AnimatorError:
            if checksum(target) != result:
                record.remove(result)
            raise
        return message

    def _record_of(self, job: Job) -> Record:
        assert job.output is not None
        return Record(self.records, job.output, self.target(job))


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


_last: dict[str, Animator] = {}


def _prepared(run: Path, source: Path, options: SourceOptions) -> Animator:
    """Return an `Animator` for the source. Only the last one is cached, as jobs come sorted by source."""
    if (key := digest(run, source, options)) not in _last:
        _last.clear()
        _last[key] = Animator(source, **options)
    return _last[key]
