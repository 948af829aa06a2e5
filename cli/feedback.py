"""What the command line tells the user, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from animator import Outcome

_MOST_RANGES = 20


@contextmanager
def progress_bar(label: str, *, rate: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a (done, total) callback that draws a bar from its first call on, so that early errors stand alone."""
    from rich.console import Console  # slow to import, for --help
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (label, BarColumn(), MofNCompleteColumn(), "{task.fields[rate]}", TimeRemainingColumn(), "left")
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4)
    task = bar.add_task(label, total=None, rate="")

    def update(done: int, total: int | None) -> None:
        speed = rate and bar.tasks[0].speed
        bar.update(task, completed=done, total=total and max(total, done), rate=f"{speed:.0f} fps" if speed else "")
        if console.is_terminal:
            bar.start()

    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()


def announce(outcome: "Outcome") -> None:
    """Say what was written, and in which frames the face could not be seen."""
    if lost := outcome.frames_without_face:
        spans = [f"{span[0]}-{span[-1]}" if len(span) > 1 else f"{span[0]}" for span in lost[:_MOST_RANGES]]
        more = f" and {len(lost) - _MOST_RANGES} more stretches" if len(lost) > _MOST_RANGES else ""
        frames = f"frames {', '.join(spans)}{more} (counted from 0)"
        click.echo(f"No face was found in {frames}. It was hidden, turned away or out of the picture.", err=True)
    click.echo(f"Wrote {outcome.path} ({outcome.frame_count} frame{'s' * (outcome.frame_count != 1)}).", err=True)
