"""`animate edit` and `animate sample`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import EditOptions, SampleOptions
from animator.cli import options
from animator.cli.feedback import announce, progress_bar


@click.command()
@click.argument("source", type=options.PATH)
@options.output("SOURCE--edited.png or .mp4, or SOURCE--KEYFRAMES.mp4")
@options.of(EditOptions)
def edit(source: Path, output: Path | None, **settings: Any) -> None:
    """Change the expression and pose in a photo or a video."""
    with progress_bar("Animating") as progress:
        outcome = animator.edit(source, output, progress=progress, **settings)
    announce(outcome)


@click.command()
@click.argument("source", type=options.PATH)
@options.output("SOURCE--samples.png")
@options.of(SampleOptions)
def sample(source: Path, output: Path | None, **settings: Any) -> None:
    """Generate new appearances for a photo's landmarks."""
    click.echo(f"Wrote {animator.sample(source, output, **settings).path}.", err=True)
