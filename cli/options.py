"""Click's options, built from the API's declarations."""

import math
import os
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, get_args, is_typeddict

import click

from animator.api import options as declarations
from animator.core import parsing
from animator.core.keywords import Option, declared_options

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)  # the API checks files, and words the errors


class FiniteRange(click.FloatRange):
    """A range that also refuses NaN, which passes every comparison with a bound."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Parse the value, and fail unless it is finite and in range."""
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def output(default: str) -> Decorator:
    """Add -o, whose default is described in these words."""
    return click.option("-o", "--output", type=PATH, help=f"The file to write.  [default: {default}]")


def of(group: type) -> Decorator:
    """Add every option of one of the API's groups."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for name, option in reversed(declared_options(group).items()):
            command = command if option.flag is None else _click_option(name, option)(command)
        return command

    return decorate


def parse_words(declared: Mapping[str, Option], words: list[str]) -> dict[str, Any]:
    """Return the keywords that a command with these options would read from these words."""
    command = click.Command(None, add_help_option=False)
    for name, option in declared.items():
        _click_option(name, option)(command)
    return command.make_context(None, words).params


def flag_of(name: str, option: Option) -> str:
    """Return an option's flag. A switch that is on by default has two, with a slash between."""
    return option.flag or f"--{name.replace('_', '-')}"


def _click_option(name: str, option: Option) -> Decorator:
    def parse(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        try:
            return option.default if given in (None, ()) else option.parse(given) if option.parse else given
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    settings: dict[str, Any] = {"help": option.help, "metavar": option.metavar, "multiple": option.repeats}
    if option.parse:
        settings["type"] = str
    elif option.type is bool:
        settings |= {"is_flag": True, "default": option.default}
    elif option.choices:
        settings["type"] = click.Choice(option.choices, case_sensitive=False)
    elif option.bounds:
        bounds: list[Any] = [bound if math.isfinite(bound) else None for bound in option.bounds]
        settings["type"] = (click.IntRange if option.base_type is int else FiniteRange)(*bounds)
    elif PathLike[str] in get_args(option.type):
        settings["type"] = PATH
    if option.bare:
        settings |= {"is_flag": False, "flag_value": option.bare}
    if option.default and not option.parse and option.type is not bool:
        settings |= {"default": option.default, "show_default": True}
    return click.option(flag_of(name, option), name, callback=parse, **settings)


def with_crop_value(words: list[str]) -> list[str]:
    """Give each --crop that no shape follows an empty value, so that it does not take a file's name for one."""
    takes_next = (parsing.is_aspect(str(word)) and not os.path.lexists(word) for word in [*words[1:], ""])
    return [
        "--crop=" if word == "--crop" and not takes else word for word, takes in zip(words, takes_next, strict=False)
    ]


def with_flags(message: str) -> str:
    """Rewrite the keywords in one of the API's messages, such as `device="cpu"`, as flags."""
    groups = filter(is_typeddict, vars(declarations).values())
    known = {name: flag_of(name, option) for group in groups for name, option in declared_options(group).items()}

    def spell(match: re.Match[str]) -> str:
        if (name := match[1]) not in known:
            return match[0]
        value = {None: "", "True": "", "False": ""}.get(match[2], f" {match[2]}".replace('"', ""))
        return known[name].split("/")[-(match[2] == "False")] + value

    return re.sub(r"`(\w+)(?:=([^`]+))?`", spell, message)
