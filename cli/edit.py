"""`animate edit` and `animate sample`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.cli import options
from animator.cli.feedback import announce, progress_bar
from animator.core.options import MOST_SAMPLES
from animator.face.sliders import SLIDERS, checked


def _units(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    pairs = [each.partition("=") for text in given for each in (text.split(",") if text.count("=") > 1 else [text])]
    try:
        return checked({}, {unit: float(amount.replace(",", ".")) for unit, _, amount in pairs})
    except ValueError as error:
        raise click.BadParameter(f"{error}. Give a unit and an amount from 0 to 1, as 12=0.8.") from error


_sliders = [
    click.option(
        f"--{name.replace('_', '-')}", type=options.FiniteRange(each.low, each.high), metavar="X", help=each.meaning
    )
    for name, each in SLIDERS.items()
]


@click.command()
@click.argument("source", type=options.PATH)
@options.output("SOURCE--edited.png, or SOURCE--KEYFRAMES.mp4")
@options.together(*_sliders)
@click.option("--au", multiple=True, callback=_units, metavar="UNIT=X", help="An action unit from 0 to 1, as 12=0.8.")
@click.option("--like", type=options.PATH, metavar="PHOTO", help="Start from this photo's expression and pose.")
@click.option("--keyframes", type=options.PATH, metavar="CSV", help="Sliders over time, which make a video.")
@click.option("--frame-rate", type=options.FiniteRange(1, 240), default=30, show_default=True, help="Of that video.")
@options.source
@options.encoding
@options.overwrite
def edit(source: Path, output: Path | None, **settings: Any) -> None:
    """Change a photo's expression and pose, with no driver."""
    options.check_combination(settings)
    given = {name: value for name, value in settings.items() if value is not None}
    with progress_bar("Animating") as progress:
        outcome = animator.edit(source, output, progress=progress, **given)
    announce(outcome)


@click.command()
@click.argument("source", type=options.PATH)
@options.output("SOURCE--samples.png")
@click.option("--count", type=click.IntRange(1, MOST_SAMPLES), default=8, show_default=True, help="How many.")
@click.option("--seed", type=click.IntRange(0, 2**63), default=0, show_default=True, help="Another gives other faces.")
@click.option("--variety", type=options.FiniteRange(0, 1), default=1.0, help="0 keeps the source's own appearance.")
@options.landmarks
@click.option("--pose", type=options.PATH, help="Other landmarks to draw, in place of the source's.")
@click.option("--weights", type=options.PATH, help="From `animate train cvae`, in place of the shipped model.")
@options.one_face
@options.tracker
@options.device
@options.overwrite
def sample(source: Path, output: Path | None, **settings: Any) -> None:
    """Generate new appearances for a photo's landmarks."""
    options.check_combination(settings)
    click.echo(f"Wrote {animator.sample(source, output, **settings).path}.", err=True)
