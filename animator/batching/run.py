"""Plans a batch, runs it and reports on every job."""

import csv
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields, replace
from functools import cache
from pathlib import Path, PurePath, PureWindowsPath
from typing import Unpack

from animator.api.options import BatchOptions, RowOptions, SourceOptions, as_paths
from animator.batching.cluster import run_on_ray
from animator.batching.jobs import Job, output_names, read_jobs
from animator.batching.records import checksum, fingerprint
from animator.batching.worker import JobOutcome, Workspace, failed
from animator.core.errors import AnimatorError
from animator.core.keywords import select, takes_options
from animator.core.options import AnyPath
from animator.formats.files import atomic_output, explain_write_errors
from animator.formats.tables import escape_formula

SUMMARY = "summary.csv"
_NOT_RUN = "The run stopped before this job."
_HEADER = [field.name for field in fields(JobOutcome)]


@takes_options
def batch(
    jobs: AnyPath, output: AnyPath, *, drivers: AnyPath | None = None, **options: Unpack[BatchOptions]
) -> list[JobOutcome]:
    """Run many jobs, and return how each one went. One that fails does not stop the rest.

    A job that an earlier run finished is skipped, unless its inputs, options or output have changed since. The options
    apply to every job that does not set its own, and `progress` counts jobs.

    Args:
        jobs: A CSV file of jobs, a folder of photos and videos, or a folder of sources to go with `drivers` or
            `preset`.
        output: The folder for the results and summary.csv.
        drivers: A folder of drivers, each of which drives every source.

    Raises:
        AnimatorError: The list cannot be read, or the folder cannot or must not be written.

    Example:
        >>> failures = [each for each in batch("jobs.csv", "results") if each.status == "failed"]
    """
    folder, ray, progress = Path(output).absolute(), options["ray"], options["progress"]
    shared = {**select(RowOptions, options), **select(SourceOptions, options), "weights": as_paths(options["weights"])}
    listed = read_jobs(Path(jobs), Path(drivers) if drivers else None, shared)
    _check_folder(folder, [Path(jobs), *as_paths(drivers)])
    with explain_write_errors(folder):
        (records := folder / ".animator").mkdir(parents=True, exist_ok=True)
    outcomes: dict[int, JobOutcome] = {}
    with tempfile.TemporaryDirectory(prefix="run-", dir=records, ignore_cleanup_errors=True) as scratch:
        workspace, waiting = Workspace(folder, records, Path(scratch), options["overwrite"]), {}
        planned = list(_with_hashes(_with_outputs(listed), workspace))
        inputs = list({path for job in planned for path in job.inputs})
        for index, job in enumerate(planned):
            outcomes[index] = _early_outcome(job, workspace, inputs) or failed(job, _NOT_RUN)
            if outcomes[index].message == _NOT_RUN:
                waiting[job.output] = index
        ready = sorted((_absolute(planned[index]) for index in waiting.values()), key=lambda job: job.source)
        try:
            for job, outcome in run_on_ray(ray, workspace, ready) if ray and ready else _run_here(workspace, ready):
                index = waiting.pop(job.output)
                outcomes[index] = replace(outcome, source=planned[index].source, driver=planned[index].driver)
                if progress:
                    progress(len(planned) - len(waiting), len(planned))
        finally:
            _write_summary(folder / SUMMARY, list(outcomes.values()))
    return list(outcomes.values())


def _check_folder(folder: Path, listings: list[Path]) -> None:
    if any(each.resolve() == folder.resolve() for each in listings):
        raise AnimatorError(f"{folder} holds the inputs, and a rerun would take results for drivers. Choose another.")
    with explain_write_errors(summary := folder / SUMMARY):
        if summary.exists() and ",".join(_HEADER).encode() not in summary.read_bytes()[:100]:
            raise AnimatorError(f"{summary} is not an earlier run's, and would be replaced. Choose another folder.")


def _with_outputs(jobs: Sequence[Job]) -> Iterator[Job]:
    """Give each job an output name that is unique, ignoring case, or else a fault."""
    reserved, taken = {str(job.output).casefold() for job in jobs if job.output}, set()
    for job in jobs:
        try:
            output = job.output or next(name for name in output_names(job) if str(name).casefold() not in reserved)
        except AnimatorError as error:
            yield replace(job, fault=job.fault or str(error))
            continue
        fault = job.fault
        # A list may be run on any system, and Windows has the most ways to leave a folder.
        if not _stays_inside(PureWindowsPath(output) if job.output else output):
            fault = f"{output} is hidden, or outside the output folder. Give a plain name inside it."
        elif str(output).casefold() in taken:
            fault = f"{output} is an earlier job's output too. Choose another name."
        taken.add(str(output).casefold())
        reserved.add(str(output).casefold())
        yield replace(job, output=output, fault=fault)


def _stays_inside(name: PurePath) -> bool:
    return bool(name.parts) and not any(part.startswith(".") or type(name)(part).anchor for part in name.parts)


def _with_hashes(jobs: Iterator[Job], workspace: Workspace) -> Iterator[Job]:
    """Add the hashes of each job's inputs and existing output. An input that jobs share is read once."""
    identify = cache(checksum)
    for job in jobs:
        if not job.fault:
            job = replace(job, fingerprint=fingerprint(job, identify), earlier=checksum(workspace.target(job)))
        yield job


def _early_outcome(job: Job, workspace: Workspace, inputs: list[Path]) -> JobOutcome | None:
    """Return the outcome of a job that is skipped or refused, or None if it has to run."""
    if job.fault:
        return failed(job, job.fault)
    try:
        is_due = workspace.needs_running(job, inputs)
    except AnimatorError as error:
        return failed(job, error)
    return None if is_due else JobOutcome(job.source, job.driver, job.output, "skipped")


def _absolute(job: Job) -> Job:
    """Make a job's paths absolute, as remote workers have other working folders."""
    options = job.located(Path.absolute) | {"weights": [path.absolute() for path in job.options["weights"]]}
    return replace(job, source=job.source.absolute(), driver=job.driver and job.driver.absolute(), options=options)


def _run_here(workspace: Workspace, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobOutcome]]:
    faults: dict[Path, str] = {}
    for job in jobs:
        if (motion := workspace.motion_of(job)) not in faults:
            faults[motion] = workspace.track(job)
        yield job, workspace.run(job, faults[motion])


def _write_summary(path: Path, outcomes: list[JobOutcome]) -> None:
    with atomic_output(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = ([escape_formula(str(cell or "")) for cell in astuple(each)] for each in outcomes)
        csv.writer(file).writerows([_HEADER, *rows])
