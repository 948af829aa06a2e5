"""`animate live`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import LiveOptions
from animator.cli import options


def _list_cameras(context: click.Context, parameter: click.Parameter, asked: bool) -> None:
    if asked:
        from animator.media.cameras import list_cameras  # slow to import, for --help

        click.echo("\n".join(f"{each.number}  {each.name}" for each in list_cameras()) or "No camera was found.")
        context.exit()


@click.command()
@click.argument("sources", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--list-cameras", is_flag=True, is_eager=True, expose_value=False, callback=_list_cameras, help="And exit."
)
@options.of(LiveOptions)
def live(sources: tuple[Path, ...], **settings: Any) -> None:
    """Make a photo follow you, from a camera or a microphone, or act a --preset."""
    if not any(settings[name] for name in ("window", "record", "stats", "virtual_camera")):
        raise click.UsageError("With --no-window, nothing would show. Add --record, --virtual-camera or --stats.")
    stats = animator.live(sources, **settings)
    delay = f"{stats['latency_ms']['p50']:.0f} ms of delay"
    click.echo(f"{stats['frames']} frames at {stats['fps']:.1f} fps, {stats['dropped']} dropped, {delay}.", err=True)
