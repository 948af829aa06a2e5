"""`animate live`."""

from pathlib import Path
from typing import Any

import click

import animator
from animator.cli import options


def _list_cameras(context: click.Context, parameter: click.Parameter, asked: bool) -> None:
    if asked:
        from animator.media.cameras import list_cameras  # slow to import, for --help

        click.echo("\n".join(f"{each.number}  {each.name}" for each in list_cameras()) or "No camera was found.")
        context.exit()


@click.command()
@click.argument("sources", type=options.PATH, nargs=-1, required=True)
@click.option("--camera", metavar="ID|FILE", help="A camera's number or name, or a clip.  [default: the first camera]")
@click.option(
    "--list-cameras", is_flag=True, is_eager=True, expose_value=False, callback=_list_cameras, help="And exit."
)
@click.option("--record", type=options.PATH, help="Save the portrait as a video, without sound.")
@click.option("--stats", type=options.PATH, help="Write the rate and the delay as JSON.")
@click.option("--window/--no-window", default=True, help="Show the result. Press H there for the keys.")
@click.option("--inset", is_flag=True, help="Show the camera in the window's corner.")
@click.option("--virtual-camera", is_flag=True, help="Offer the result to calls and OBS. It is an extra.")
@options.following
@options.driver_face
@options.source
@options.encoding
@options.overwrite
def live(sources: tuple[Path, ...], **settings: Any) -> None:
    """Make a photo follow you, from a camera."""
    options.check_combination(settings)
    if not any(settings[name] for name in ("window", "record", "stats", "virtual_camera")):
        raise click.UsageError("With --no-window, nothing would show. Add --record, --virtual-camera or --stats.")
    stats = animator.live(sources, **settings)
    delay = f"{stats['latency_ms']['p50']:.0f} ms of delay"
    click.echo(f"{stats['frames']} frames at {stats['fps']:.1f} fps, {stats['dropped']} dropped, {delay}.", err=True)
