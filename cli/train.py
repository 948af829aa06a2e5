"""`animate train`."""

from pathlib import Path
from typing import Any, get_args

import click

from animator.api.options import ComputeOptions
from animator.cli import options
from animator.training.options import SHIPPED, WITH_PRESETS, ModelName, Preset


@click.command()
@click.argument("model", type=click.Choice(get_args(ModelName)))
@click.argument("data", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="The run's folder.  [default: runs/MODEL]")
@click.option("--steps", type=click.IntRange(min=1), help="When to stop.  [default: a full run; 1000 with --from]")
@click.option(
    "--minutes", type=click.FloatRange(min=0, min_open=True), help="Finish within this much training, in fewer steps."
)
@click.option("--from", "start", type=options.PATH, help=f"Weights to fine-tune, or the word {SHIPPED}.")
@click.option(
    "--preset",
    type=click.Choice(get_args(Preset), case_sensitive=False),
    help="The size of a new cvae, genes or transformer model.  [default: small]",
)
@click.option("--weights", type=options.PATH, multiple=True, help="Other remix models, for completion or transformer.")
@options.of(ComputeOptions)
def train(model: ModelName, data: Path, output: Path | None, **settings: Any) -> None:
    """Train a model on the photos and clips in DATA. Run it again to resume."""
    if settings["preset"] and (model not in WITH_PRESETS or settings["start"]):
        raise click.UsageError("--preset is only for a new cvae, genes or transformer model.")
    from animator.training.recipes import train_model

    click.echo(f"Wrote {train_model(model, data, output or Path('runs', model), **settings)}.", err=True)
