"""`animate aus` and `animate report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import ActionUnitOptions, ReportOptions
from animator.cli import options
from animator.cli.feedback import announce, progress_bar

fail_under_option = click.option(
    "--fail-under", type=options.FiniteRange(-1, 1), metavar="X", help="Exit with status 1 if the consistency is lower."
)


@click.command()
@click.argument("video", type=options.PATH)
@options.output("VIDEO.aus.csv")
@options.of(ActionUnitOptions)
def aus(video: Path, output: Path | None, **settings: Any) -> None:
    """Write a video's action units, a row a frame, as OpenFace does."""
    output = output or Path(f"{video.stem}.aus.csv")
    with progress_bar("Measuring") as progress:
        table = animator.action_units(video, output, progress=progress, **settings)
    announce(animator.Outcome(output, len(table), table.frames_without_face))


@click.command()
@click.argument("driver", type=options.PATH)
@click.argument("result", type=options.PATH)
@click.option(
    "-o",
    "--output",
    "outputs",
    type=options.PATH,
    multiple=True,
    help="A file to write: .html, .json, .csv, .png, .svg or .pdf. May be repeated.  [default: RESULT.report.html]",
)
@fail_under_option
@options.of(ReportOptions)
def report(driver: Path, result: Path, outputs: Sequence[Path], **settings: Any) -> None:
    """Score how well RESULT makes DRIVER's facial actions.

    Each is a video, or a CSV file from OpenFace, py-feat or `animate aus`.
    """
    write_report(driver, result, outputs or [Path(report_name(result))], **settings)


def report_name(result: Path) -> str:
    """Return the default file name of a result's report."""
    return f"{result.stem}.report.html"


def write_report(
    driver: Path, result: Path, outputs: Sequence[Path], fail_under: float | None, **settings: Any
) -> None:
    """Write a report and print its verdict. Fail if the consistency is under `fail_under`."""
    from animator.analysis import wording  # slow to import, for --help

    with progress_bar("Measuring") as progress:
        outcome = animator.report(driver, result, outputs, progress=progress, **settings)
    scores = wording.verdict(outcome), *wording.actions(outcome), wording.summary(outcome)
    click.echo("\n".join([*scores, *wording.faces(outcome), *wording.cautions(outcome)]))
    click.echo(f"Wrote {', '.join(map(str, outputs))}.", err=True)
    if fail_under is not None and outcome.consistency < fail_under:
        cause = f"has a consistency of {outcome.consistency:z.4f}, under {fail_under:g}"
        raise click.ClickException(f"{result} {cause}. See {outputs[0]}.")
