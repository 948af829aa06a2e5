"""`animate aus` and `animate report`."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import ActionUnitOptions, ReportOptions
from animator.cli import options
from animator.cli.feedback import announce, progress_bar

_LONGEST_LIST = 400  # characters

fail_under_option = click.option(
    "--fail-under", type=options.FiniteRange(-1, 1), metavar="X", help="Exit with status 1 if the consistency is lower."
)


@click.command()
@click.argument("video", type=options.PATH, metavar="INPUT")
@options.output("INPUT.aus.csv")
@options.of(ActionUnitOptions)
def aus(video: Path, output: Path | None, **settings: Any) -> None:
    """Write action units as OpenFace does, a row a frame or photo.

    INPUT is a video, a photo, or a folder of either frames or photos.
    """
    output = output or Path(f"{video.stem or video.resolve().name}.aus.csv")
    with progress_bar("Measuring") as progress:
        table = animator.action_units(video, output, progress=progress, **settings)
    if not table.photos:
        if video.is_dir():
            click.echo(f"Read {video} as a video's frames. If they are separate photos, add --photos.", err=True)
        return announce(animator.Outcome(output, len(table), table.frames_without_face))
    if lost := [photo.name for photo, found in zip(table.photos, table.success, strict=True) if not found]:
        click.echo(
            f"No face was found in {textwrap.shorten(', '.join(lost), _LONGEST_LIST, placeholder=' ..')}.", err=True
        )
    click.echo(f"Wrote {output} ({len(table)} photo{'s' * (len(table) != 1)}).", err=True)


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
