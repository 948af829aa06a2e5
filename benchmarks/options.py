"""The command-line options that the benchmarks share."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click

from animator.core.options import RendererName

Command = Callable[..., None]

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
SETTINGS = {"show_default": True}

out_option = click.option("--out", type=FOLDER, default="results", help="Where the run's own folder is made.")
renderers_option = click.option(
    "--renderer", "renderers", type=click.Choice(get_args(RendererName)), multiple=True, default=get_args(RendererName)
)


def data_options(command: Command) -> Command:
    """--data, --split, --limit, --cache and --out."""
    options = [
        click.option("--data", type=EXISTING_FOLDER, required=True, help="Holds clips/, portraits/ and expressions/."),
        click.option("--split", type=click.Choice(["validation", "development"]), default="validation"),
        click.option("--limit", type=click.IntRange(min=1), help="Use only the first clips."),
        click.option("--cache", type=FOLDER, default="results/dlib-cache", help="Keeps dlib's results on the data."),
        out_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command
