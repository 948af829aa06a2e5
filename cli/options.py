"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from animator.core import parsing
from animator.core.options import (
    DEFAULT_ENCODING,
    MOST_STRENGTH,
    REGIONS,
    Codec,
    Donors,
    MotionMode,
    Part,
    Precision,
    RendererName,
    TextureOwner,
    TrackerName,
)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)  # the API checks files, and words the errors


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):  # NaN passes any range
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def choice(name: str, choices: object, default: str | None, meaning: str) -> Decorator:
    kind = click.Choice(get_args(choices), case_sensitive=False)
    return click.option(name, type=kind, default=default, show_default=True, help=meaning)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def output(default: str) -> Decorator:
    return click.option("-o", "--output", type=PATH, help=f"The file to write.  [default: {default}]")


def _regions(context: click.Context, parameter: click.Parameter, given: tuple[tuple[str, ...], ...]) -> tuple[str, ...]:
    return tuple(region for region in REGIONS if any(region in each for each in given)) or REGIONS


def _donors(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Donors | None:
    try:
        return parsing.donors(given) or None
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def donors(*names: str) -> Decorator:
    meaning = f"A shape from a photo or a gene file. Parts: {', '.join(get_args(Part))}."
    return together(
        click.option(*names, multiple=True, callback=_donors, metavar="PART=DONOR[:AMOUNT]", help=meaning),
        choice("--texture", TextureOwner, "receptor", "Whose colour and texture a remixed part has."),
    )


weights = click.option("--weights", type=PATH, multiple=True, help="From `animate train`, in place of a shipped model.")
one_face = click.option(
    "--face", type=click.IntRange(min=1), metavar="N", help="From 1 on the left.  [default: the largest]"
)
device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:N or mps.")
precision = choice("--precision", Precision, "auto", "auto is fp16 on a GPU, bf16 on a CPU that has it, or else fp32.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
tracker = choice("--tracker", TrackerName, "built-in", "What finds the landmarks. face-alignment is an extra.")
landmarks = click.option("--landmarks", type=PATH, help="The source's points, for a face that the tracker misses.")
driver_face = click.option(
    "--driver-face", type=click.IntRange(min=1), metavar="N", help="Which face to follow, from 1 on the left."
)
side_by_side = click.option("--side-by-side", is_flag=True, help="Show the driver beside the result.")

source = together(
    choice("--renderer", RendererName, "hybrid", "hybrid adds teeth and folds to the warp; cvae generates the face."),
    click.option("--face", type=parsing.face, metavar="N|all", help="From 1 on the left.  [default: the largest]"),
    landmarks,
    click.option("--crop", is_flag=True, help="Show the head alone."),
    click.option(
        "--size", type=parsing.size, metavar="N|WxH", help="Scale the result to fit.  [default: the source's size]"
    ),
    click.option("--background", metavar="COLOUR|PICTURE|transparent", help="Replace the source's background."),
    donors("--remix"),
    weights,
    tracker,
    device,
    precision,
)
following = together(
    choice("--motion", MotionMode, "relative", "absolute takes the driver's face shape too, for the same person."),
    click.option("--strength", type=FiniteRange(0, MOST_STRENGTH), default=1.0, help="Scales the movement."),
    click.option(
        "--regions",
        type=parsing.regions,
        multiple=True,
        callback=_regions,
        metavar="LIST",
        help=f"What moves: any of {','.join(REGIONS)}.",
    ),
)
span = together(
    click.option("--start", type=parsing.seconds, default="0", metavar="TIME", help="Where to start in the driver."),
    click.option("--end", type=parsing.seconds, metavar="TIME", help="Where to stop: seconds, or as 1:15."),
)
encoding = together(
    choice("--codec", Codec, None, "By default h264, and vp9 in .webm."),
    click.option(
        "--quality", type=click.IntRange(0, 100), default=DEFAULT_ENCODING.quality, show_default=True, help="Of video."
    ),
)


job = together(following, driver_face, span, source, side_by_side, encoding)


def check_combination(settings: dict[str, Any]) -> None:
    if settings.get("end") is not None and settings["end"] <= settings["start"]:
        raise click.UsageError("--end must be after --start.")
    if settings.get("landmarks") and settings.get("face"):
        raise click.UsageError("--landmarks already chooses the face, so leave out --face.")
