"""`animate studio`: the same jobs, in a browser."""

import shutil
import tempfile
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from animator.api.options import ComputeOptions
from animator.cli import options

_PORTS = click.IntRange(1, 65535)


@click.command()
@click.option("--port", type=_PORTS, help="On this machine only.  [default: the first free from 7860]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
@click.option("--examples", type=options.PATH, default="examples", help="A folder with source.jpg and driver.mp4.")
@options.of(ComputeOptions)
def studio(port: int | None, browser: bool, examples: Path, **compute: Any) -> None:
    """Animate, edit, remix and go live in a browser. It is an extra."""
    try:
        from animator.cli.studio.app import build_app
        from animator.cli.studio.examples import find_examples
        from animator.cli.studio.server import serving
        from animator.cli.studio.workshop import Workshop
    except ImportError as error:
        install = 'In animator\'s folder, run: pip install ".[studio]"'
        raise click.ClickException(f"The studio cannot be imported ({error}). {install}") from error
    with (
        tempfile.TemporaryDirectory(prefix="animator-studio-", ignore_cleanup_errors=True) as folder,
        Workshop(Path(folder), compute) as workshop,
        serving(build_app(workshop, find_examples(examples)), port) as address,
    ):
        with suppress(KeyboardInterrupt):
            click.echo(f"The studio is at {address}. Ctrl-C stops it, and removes its uploads and results.", err=True)
            if browser:
                webbrowser.open(address)
            while True:
                time.sleep(0.2)  # on Windows, Ctrl-C cannot interrupt a wait for a lock or an event
        workshop.cancel_all()
        shutil.rmtree(folder, ignore_errors=True)  # at once, as closing can take longer than Windows allows
