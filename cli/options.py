"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from animator.options import (
    MOST_STRENGTH,
    REGIONS,
    SIDES,
    USUAL_ENCODING,
    Codec,
    MotionMode,
    Precision,
    RendererName,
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


def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)s?", text := str(text)):
        raise ValueError(f"{text} is not a time. Give seconds, as 75.5, or minutes and seconds, as 1:15.5.")
    return float(sum(float(part) * 60**place for place, part in enumerate(text.rstrip("s").split(":")[::-1])))


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:\s*[x\N{MULTIPLICATION SIGN}:]\s*(\d+))?", text.lower())
    if not match or not all(SIDES[0] <= int(side) <= SIDES[1] for side in match.groups(match[1])):
        raise ValueError(f"{text} is not a size. Give 1024 or 1280x720, from {SIDES[0]} to {SIDES[1]}.")
    return int(match[1]), int(match[2] or match[1])


def _face(text: str) -> int | str:
    if not re.fullmatch(r"0*[1-9]\d*|all", text.lower()):
        raise ValueError(f"{text} is not a face. Count from 1, from the left, or give all.")
    return int(text) if text.isdigit() else "all"


def _regions(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    named = tuple(re.findall(r"[^\s,;+]+", " ".join(given).lower()))
    if given and not (named and set(named) <= set(REGIONS)):
        raise click.BadParameter(f"choose from {', '.join(REGIONS)}, with commas between.")
    return named or REGIONS


device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
precision = choice("--precision", Precision, "auto", "auto is fp16 on CUDA, bf16 on a CPU that has it, or else fp32.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
tracker = choice("--tracker", TrackerName, "built-in", "What finds the landmarks. face-alignment is an extra.")
landmarks = click.option("--landmarks", type=PATH, help="The source's points, for a face that the tracker misses.")
driver_face = click.option(
    "--driver-face", type=click.IntRange(min=1), metavar="N", help="Which face to follow, from 1 on the left."
)

source = together(
    choice("--renderer", RendererName, "hybrid", "hybrid adds teeth and folds to the warp; cvae generates the face."),
    click.option("--face", type=_face, metavar="N|all", help="From 1 on the left.  [default: the largest]"),
    landmarks,
    click.option("--crop", is_flag=True, help="Show the head alone."),
    click.option("--size", type=_size, metavar="N|WxH", help="Scale the result to fit.  [default: the source's size]"),
    click.option("--background", metavar="COLOUR|PICTURE|transparent", help="Replace the source's background."),
    click.option("--weights", type=PATH, multiple=True, help="From `animate train`, in place of a shipped model."),
    tracker,
    device,
    precision,
)
following = together(
    choice("--motion", MotionMode, "relative", "absolute takes the driver's face shape too, for the same person."),
    click.option("--strength", type=FiniteRange(0, MOST_STRENGTH), default=1.0, help="Scales the movement."),
    click.option(
        "--regions", multiple=True, callback=_regions, metavar="LIST", help=f"What moves: any of {','.join(REGIONS)}."
    ),
)
span = together(
    click.option("--start", type=_seconds, default="0", metavar="TIME", help="Where to start in the driver."),
    click.option("--end", type=_seconds, metavar="TIME", help="Where to stop: seconds, or as 1:15."),
)
encoding = together(
    choice("--codec", Codec, None, "By default h264, and vp9 in .webm."),
    click.option(
        "--quality", type=click.IntRange(0, 100), default=USUAL_ENCODING.quality, show_default=True, help="Of video."
    ),
)


def check_combination(settings: dict[str, Any]) -> None:
    if settings.get("end") is not None and settings["end"] <= settings["start"]:
        raise click.UsageError("--end must be after --start.")
    if settings.get("landmarks") and settings.get("face"):
        raise click.UsageError("--landmarks already chooses the face, so leave out --face.")
