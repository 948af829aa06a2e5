"""Options that are declared once, as annotated keys of a TypedDict, for the API, the command line and job lists."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal, ParamSpec, TypeVar, cast, get_args, get_origin, get_type_hints

from animator.core.errors import OptionError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Options = TypeVar("Options", bound=Mapping[str, object])


@dataclass(frozen=True)
class Option:
    """One option's default, help text and rules for checking and parsing."""

    default: Any
    help: str
    metavar: str | None = None
    bounds: tuple[float, float] | None = None
    check: Callable[[Any], object] | None = None  # raises for a wrong value that no type or bounds rule out
    parse: Callable[[Any], Any] | None = None  # reads what a user typed: a list of texts, if it `repeats`
    repeats: bool = False
    flag: str | None = ""  # on the command line, if not the keyword's own; None is for Python alone
    excludes: str = ""  # an option that cannot be given with it
    after: str = ""  # an option whose value it must exceed
    bare: str | None = None  # what its flag stands for when no value follows
    type: Any = None  # from the annotation

    @property
    def choices(self) -> tuple[str, ...]:
        """The values of its `Literal` type, or none if it has another type."""
        kinds = [self.type] if get_origin(self.type) is Literal else set(get_args(self.type)) - {type(None)}
        return next((get_args(kind) for kind in kinds if len(kinds) == 1 and get_origin(kind) is Literal), ())

    @property
    def base_type(self) -> Any:
        """Its type, or the first member if that is a union."""
        return next(iter(get_args(self.type)), self.type)

    def validate(self, name: str, values: Mapping[str, Any]) -> None:
        """Raise `OptionError` if its value, among all those of a call, is wrong."""
        if (value := values[name]) is None and self.default is None:
            return
        if values.get(self.excludes) is not None:
            raise OptionError(f"`{name}` cannot go with `{self.excludes}`. Leave one out.")
        if self.after and not value > values[self.after]:
            raise OptionError(f"`{name}` must be after `{self.after}`.")
        if self.check:
            self.check(value)
        elif self.bounds:
            check_range(f"`{name}`", value, *self.bounds)
        elif self.choices and self.parse is None:
            check_choice(f"`{name}`", value, self.choices)


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    """Raise `OptionError` unless the value is one of the choices."""
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Raise `OptionError` unless the value is a finite number from `low` to `high`."""
    if not (low <= value <= high and math.isfinite(value)):
        allowed = f"from {low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
        raise OptionError(f"{name} must be {allowed}, not {value}")


@functools.cache
def declared_options(group: type) -> dict[str, Option]:
    """Return a TypedDict's options by name."""
    hints = {name: get_args(hint) for name, hint in get_type_hints(group, include_extras=True).items()}
    return {name: replace(option, type=kind) for name, (kind, option) in hints.items()}


def select(group: type[Options], options: Mapping[str, object]) -> Options:
    """Return those of the options that belong to a group, with defaults for the rest of it."""
    known = declared_options(cast(type, group))
    return cast(Options, {name: options.get(name, option.default) for name, option in known.items()})


def takes_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check a function's `**options: Unpack[Group]`, fill in their defaults, and list them for `help()`."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    options = declared_options(group := get_args(rest.annotation)[0])
    names = [*(parameter.name for parameter in own), *options]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name in keywords:
            if name not in names:
                guess = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, names, 1))
                raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument {name!r}.{guess}")
        keywords.update(select(group, keywords))
        for name, option in options.items():
            option.validate(name, keywords)
        return function(*arguments, **keywords)

    listed = [inspect.Parameter(n, rest.KEYWORD_ONLY, default=o.default, annotation=o.type) for n, o in options.items()]
    vars(checked)["__signature__"] = signature.replace(parameters=own + listed)
    described = [f"    {name}: {option.help}" for name, option in options.items()]
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *described])
    return checked
