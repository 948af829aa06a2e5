"""Jobs on a Ray cluster whose machines all see the same files."""

import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

from animator.batching.jobs import Job
from animator.batching.worker import JobOutcome, Workspace, failed
from animator.core.errors import AnimatorError

_CORES = 2  # for a worker without a GPU
_RETRIES = 3


def run_on_ray(address: str, workspace: Workspace, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobOutcome]]:
    """Run jobs on Ray and yield each with its outcome as it ends. Workers are reused, so models load once."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise AnimatorError('Ray is not installed. In animator\'s folder, run: pip install ".[ray]"') from error
    is_ours = not ray.is_initialized()
    try:
        if is_ours:
            ray.init(address, logging_level=logging.ERROR, include_dashboard=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise AnimatorError(f"No Ray cluster answers at {address} ({error}). Start one with `ray start`.") from error
    try:
        needs = _needs(ray, any(job.options.get("device") == "cpu" for job in jobs))
        remote = ray.remote(max_retries=_RETRIES, **needs)
        track, run = remote(Workspace.track), remote(Workspace.run)
        drivers = {workspace.motion_of(job): job for job in jobs}
        tracked = {motion: track.remote(workspace, job) for motion, job in drivers.items()}
        running = {run.remote(workspace, job, tracked[workspace.motion_of(job)]): job for job in jobs}
        while running:
            (ready,), _ = ray.wait(list(running))
            job = running.pop(ready)
            try:
                yield job, ray.get(ready)
            except ray.exceptions.RayError as error:
                yield job, failed(job, error)
    finally:
        if is_ours:
            ray.shutdown()


def _needs(ray: Any, on_cpu: bool) -> dict[str, Any]:
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores = min(max(max(machine.get("CPU", 0) for machine in machines), 1), _CORES)
    if not on_cpu and any(machine.get("GPU") for machine in machines):
        return {"num_cpus": cores, "num_gpus": 1, "max_calls": 0}  # Ray would end a GPU worker after each job
    return {"num_cpus": cores}
