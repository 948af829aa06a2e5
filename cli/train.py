"""`animate train`."""

from pathlib import Path
from typing import Any, get_args

import click

from animator.cli import options
from animator.training.options import ModelName


@click.command()
@click.argument("model", type=click.Choice(get_args(ModelName)))
@click.argument("data", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="The run's folder.  [default: runs/MODEL]")
@click.option("--steps", type=click.IntRange(min=1), help="When to stop.  [default: as for the shipped weights]")
@click.option("--from", "start", type=options.PATH, help="Weights to start from, in place of random ones.")
@options.device
@options.precision
def train(model: ModelName, data: Path, output: Path | None, **settings: Any) -> None:
    """Train a model on the photos and clips in DATA. Run it again to resume."""
    from animator.training.recipes import train_model

    click.echo(f"Wrote {train_model(model, data, output or Path('runs', model), **settings)}.", err=True)
