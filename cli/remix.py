"""`animate remix`, `animate parse` and `animate genes`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import ParseOptions, RemixOptions
from animator.cli import options
from animator.cli.feedback import announce, progress_bar


@click.command()
@click.argument("receptor", type=options.PATH)
@options.output("RECEPTOR--remixed.png, or .mp4 from a video")
@options.of(RemixOptions)
def remix(receptor: Path, output: Path | None, **settings: Any) -> None:
    """Give a photo or a video other people's face parts."""
    with progress_bar("Remixing") as progress:
        outcome = animator.remix(receptor, output, progress=progress, **settings)
    announce(outcome)


@click.command()
@click.argument("photo", type=options.PATH)
@options.output("PHOTO.labels.png")
@options.of(ParseOptions)
def parse(photo: Path, output: Path | None, **settings: Any) -> None:
    """Map a portrait's pixels to face parts, as a palette PNG."""
    click.echo(f"Wrote {animator.parse(photo, output, **settings).path}.", err=True)


@click.command()
@click.argument("photo", type=options.PATH)
@options.output("PHOTO.genes.npz")
@options.of(ParseOptions)
def genes(photo: Path, output: Path | None, **settings: Any) -> None:
    """Save a face's part shapes, to use as a donor later."""
    click.echo(f"Wrote {animator.genes(photo, output, **settings).path}.", err=True)
