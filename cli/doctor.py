"""`animate doctor`."""

from typing import Any

import click

from animator.api.options import ComputeOptions
from animator.cli import options

_COLOURS = {"ok": "green", "absent": None, "broken": "red"}


@click.command()
@options.of(ComputeOptions)
def doctor(**settings: Any) -> None:
    """Check this installation, and say how to mend it."""
    from animator.api.doctor import examine  # slow to import, for --help

    statuses = []
    for finding in examine(**settings):
        status = click.style(f"{finding.status:7}", _COLOURS[finding.status])
        click.echo(f"{finding.subject:15} {status} {options.with_flags(finding.text)}")
        statuses.append(finding.status)
    if "broken" in statuses:
        raise click.ClickException("Something is broken. Its line above gives the remedy.")
