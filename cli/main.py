"""The `animate` command."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

import animator
from animator.api.options import AnimateOptions, TrackOptions
from animator.cli import analysis, edit, options, process, remix
from animator.cli.batch import batch
from animator.cli.doctor import doctor
from animator.cli.feedback import announce, progress_bar
from animator.cli.live import live
from animator.cli.studio import studio
from animator.cli.train import train
from animator.core.errors import OptionError

# torch and OpenCV have no error class for it on the CPU.
_OUT_OF_MEMORY = re.compile("(out of|allocate|insufficient) memory|bad_alloc", re.I)


class _Unnamed(click.Context):
    """A context that leaves the hidden default command's name out of usage lines."""

    @property
    def command_path(self) -> str:
        return super().command_path.rstrip()


class _Commands(click.Group):
    """Runs the main job unless the first word names another."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "--version", *ctx.help_option_names):
            if not ctx.resilient_parsing:
                self._refuse_mistyped(ctx, args)
            args = [run.name or "", *args]
        return super().parse_args(ctx, options.with_crop_value(args))

    def _refuse_mistyped(self, ctx: click.Context, args: list[str]) -> None:
        """Fail if the first word is no file, and is alone or much like a command's name."""
        if re.fullmatch(r"\w[\w-]*", word := args[0]) and not os.path.lexists(word):
            guess = get_close_matches(
                word.lower(), [name for name, each in self.commands.items() if not each.hidden], 1
            )
            if guess or len(args) == 1:
                remedy = f"Did you mean `animate {guess[0]}`?" if guess else "Name a photo with its ending, as me.jpg."
                ctx.fail(f"{word} is neither a command nor a file. {remedy}")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        run.format_options(ctx, formatter)
        self.format_commands(ctx, formatter)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return ("" if command is run else name), command, rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["SOURCE [DRIVER] [OPTIONS]  |  COMMAND [ARGS]..."]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except animator.AnimatorError as error:
            raise click.ClickException(options.with_flags(str(error))) from error
        except OptionError as error:
            raise click.UsageError(options.with_flags(str(error))) from error
        except Exception as error:
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
                # Not --size, as a picture is read whole before that scales it.
                remedy = "Close other programs, or save smaller copies of the photos and videos and use those"
                raise click.ClickException(f"Memory ran out. {remedy}.") from error
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="animator")
def commands() -> None:
    """Make the face in SOURCE, a photo or a video, act like DRIVER: a video, a photo, a voice or a motion file.

    With no DRIVER, a photo comes to life by itself, or acts a --preset.
    """


@commands.command("animate", hidden=True, help=commands.help)
@click.argument("source", type=options.PATH)
@click.argument("driver", type=options.PATH, required=False)
@options.output("SOURCE--DRIVER.mp4 or SOURCE--PRESET.mp4, or .png from a photo")
@options.of(AnimateOptions)
@click.option(
    "--report",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Also score the result, as the report command does.  [FILE's default: OUTPUT.report.html]",
)
@analysis.fail_under_option
def run(
    source: Path,
    driver: Path | None,
    output: Path | None,
    report: str | None,
    fail_under: float | None,
    **settings: Any,
) -> None:
    """Do the main job."""
    if report is None and fail_under is not None:
        raise click.UsageError("--fail-under needs --report.")
    if report is not None:
        if driver is None:
            raise click.UsageError("--report compares the result with its driver, so it needs one.")
        from animator.api.animation import default_output  # slow to import, for --help
        from animator.api.reports import check_report_job, report_options

        scoring = report_options(settings)
        output = output or default_output(source, driver, settings)
        if not output.suffix:
            raise click.UsageError("--report needs a video as the output, not a folder.")
        report = report or str(output.parent / analysis.report_name(output))
        check_report_job(driver, Path(report), inputs=[source], overwrite=settings["overwrite"])
    with progress_bar("Animating") as progress:
        outcome = animator.animate(source, driver, output, progress=progress, **settings)
    announce(outcome)
    if report is not None and driver:
        analysis.write_report(
            driver, outcome.path, [Path(report)], fail_under, overwrite=settings["overwrite"], **scoring
        )


@commands.command()
@click.argument("driver", type=options.PATH)
@options.output("DRIVER.motion.npz")
@options.of(TrackOptions)
def track(driver: Path, output: Path | None, **settings: Any) -> None:
    """Save a driver's motion, to use as a DRIVER later."""
    with progress_bar("Tracking") as progress:
        outcome = animator.track(driver, output, progress=progress, **settings)
    announce(outcome)


run.context_class = _Unnamed
for command in (batch, doctor, live, studio, edit.edit, edit.sample, remix.remix, remix.parse, remix.genes):
    commands.add_command(command)
for command in (analysis.aus, analysis.report, train):
    commands.add_command(command)


def main() -> None:
    """Run the command that the process's arguments name."""
    process.set_up()
    commands(windows_expand_args=False)  # or take[1].mp4 would mean take1.mp4
