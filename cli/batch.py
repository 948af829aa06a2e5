"""`animate batch`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import BatchOptions
from animator.cli import options
from animator.cli.feedback import progress_bar


@click.command()
@click.argument("jobs", type=options.PATH)
@click.argument("drivers", type=options.PATH, required=False)
@click.option("-o", "--output", type=options.PATH, required=True, help="The folder for the results and summary.csv.")
@options.of(BatchOptions)
def batch(jobs: Path, output: Path, **settings: Any) -> None:
    """Run many jobs. Run it again to do what is left or has changed.

    JOBS is a CSV file with the columns source and driver or preset, a folder of photos and videos, or a folder of
    sources to go with the folder DRIVERS or with --preset.
    """
    with progress_bar("Jobs", rate=False) as progress:
        outcomes = animator.batch(jobs, output, progress=progress, **settings)
    for outcome in outcomes:
        if outcome.message:
            job = f"{outcome.source} with {outcome.driver}" if outcome.driver else outcome.source
            click.echo(f"{job}: {options.with_flags(outcome.message)}", err=True)
    counts = Counter(outcome.status for outcome in outcomes)
    totals = ", ".join(f"{counts[status]} {status}" for status in ("done", "skipped", "failed"))
    summary = f"{totals}. See {output / 'summary.csv'}."
    if counts["failed"]:
        raise click.ClickException(summary)
    click.echo(summary, err=True)
