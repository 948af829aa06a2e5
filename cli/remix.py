"""`animate remix`, `animate parse` and `animate genes`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.cli import options
from animator.cli.feedback import announce, progress_bar
from animator.core.options import MOST_STEPS

_shared = options.together(
    options.one_face, options.weights, options.tracker, options.device, options.precision, options.overwrite
)


@click.command()
@click.argument("receptor", type=options.PATH)
@options.output("RECEPTOR--remixed.png, or .mp4 from a video")
@options.donors("--part", "parts")
@click.option("--labels", type=options.PATH, help="The map from `animate parse`, painted over with new shapes.")
@click.option("--steps", type=click.IntRange(2, MOST_STEPS), metavar="N", help="Show the morph: a strip, or a video.")
@options.encoding
@_shared
def remix(receptor: Path, output: Path | None, **settings: Any) -> None:
    """Give a photo or a video other people's face parts."""
    if not (settings["parts"] or settings["labels"]):
        raise click.UsageError("Say what to change, as --part hair=donor.jpg, or with --labels.")
    if settings["steps"] and settings["labels"]:
        raise click.UsageError("--steps goes with --part, and not with --labels.")
    with progress_bar("Remixing") as progress:
        outcome = animator.remix(receptor, output, progress=progress, **settings)
    announce(outcome)


@click.command()
@click.argument("photo", type=options.PATH)
@options.output("PHOTO.labels.png")
@_shared
def parse(photo: Path, output: Path | None, **settings: Any) -> None:
    """Map a portrait's pixels to face parts, as a palette PNG."""
    click.echo(f"Wrote {animator.parse(photo, output, **settings).path}.", err=True)


@click.command()
@click.argument("photo", type=options.PATH)
@options.output("PHOTO.genes.npz")
@_shared
def genes(photo: Path, output: Path | None, **settings: Any) -> None:
    """Save a face's part shapes, to use as a donor later."""
    click.echo(f"Wrote {animator.genes(photo, output, **settings).path}.", err=True)
