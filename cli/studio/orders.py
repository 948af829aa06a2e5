"""What the page asks for, as a command line. The same words are shown to the user and parsed to run the job."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import PurePosixPath
from typing import Any, get_args

import click

import animator
from animator import media
from animator.api.reports import report_options
from animator.cli.options import flag_of, parse_words
from animator.cli.studio.files import FileStore, StoredFile, short_stem
from animator.cli.studio.forms import FORMATS, FORMS, takes_files
from animator.core import parsing
from animator.core.errors import OptionError
from animator.core.keywords import check_choice
from animator.core.options import DEFAULT_PRESET, Part
from animator.sources.framing import is_transparent

_INPUT_COUNTS = {"animate": (1, 2), "report": (2,)}  # the other jobs take one
_ENDINGS = {"animate": DEFAULT_PRESET, "edit": "edited", "remix": "remixed"}
_PLAIN_NAME = re.compile(r"\w.*\.")  # what no command takes for a flag, a colour or another command

Naming = Callable[[StoredFile], str]


class Order:
    """A job's inputs and options, checked. In `request`, a file is {"file": id} and a donor adds an "amount"."""

    def __init__(self, request: Mapping[str, Any], store: FileStore, compute: Mapping[str, str]) -> None:
        self.request, self._store, self._compute = request, store, dict(compute)
        self.task: str = request["task"]
        check_choice("the job", self.task, tuple(FORMS))
        self.inputs = [store[key] for key in request["inputs"]]
        if len(self.inputs) not in _INPUT_COUNTS.get(self.task, (1,)):
            raise OptionError(f"{self.task} cannot take {len(self.inputs)} files.")
        self._form, self._options = FORMS[self.task], dict(request["options"])
        if unknown := self._options.keys() - self._form.keys():
            raise OptionError(f"The studio has no option {min(unknown)} for {self.task}.")
        self.keywords: dict[str, Any] = dict(compute)
        if self.task == "report":
            self._score_as_made()
        self.keywords |= self._parse()
        self.files: dict[str, StoredFile] = {}  # by their names in the command
        self.output_name = self._output_name()
        self.command = self._command()

    def _score_as_made(self) -> None:
        if (made_with := self.inputs[1].made_with) is None:
            raise OptionError("Make a video in the Animate tab first.")
        self.keywords = dict(report_options(made_with))
        self._options = {name: value for name, value in self.keywords.items() if value and name in self._form}
        del self._compute["precision"]

    def _parse(self) -> dict[str, Any]:
        # Joined by =, so that no value can be taken for a flag.
        words = ["=".join(each) for each in self._flags(lambda file: str(file.path))]
        try:
            return parse_words(self._form, words)
        except click.BadParameter as error:
            raise OptionError(f"`{error.param and error.param.name}`: {error.message}") from error
        except click.UsageError as error:
            raise OptionError(error.message) from error

    def _flags(self, naming: Naming) -> Iterator[tuple[str, ...]]:
        """Yield each flag, with its value if it takes one."""
        for name, value in self._options.items():
            flags = flag_of(name, self._form[name]).split("/")
            if not isinstance(value, bool):
                yield from ((flags[0], text) for text in self._texts(name, value, naming))
            elif self._form[name].type is not bool:
                raise OptionError(f"`{name}` needs a value.")
            elif value != self._form[name].default:
                yield (flags[0 if value else -1],)

    def _texts(self, name: str, value: Any, naming: Naming) -> list[str]:
        if self._form[name].parse is parsing.donors:
            return [self._donor(part, each, naming) for part, each in value.items()]
        if takes_files(self._form[name].type):
            if isinstance(value, dict):
                return [naming(self._store[value["file"]])]
            if not (name == "background" and (is_transparent(value) or media.read_colour(value) is not None)):
                raise OptionError(f"`{name}` takes a file that was added to the page.")
        if isinstance(value, dict):
            return [f"{key}={amount}" for key, amount in value.items()]
        return [",".join(value) if isinstance(value, list) else str(value)]

    def _donor(self, part: str, donor: Mapping[str, Any], naming: Naming) -> str:
        check_choice("a part", part, get_args(Part))
        amount = float(donor["amount"])
        return f"{part}={naming(self._store[donor['file']])}" + (f":{amount:.3g}" if amount != 1 else "")

    def _output_name(self) -> str:
        source, *drivers = self.inputs
        if self.task == "report":
            return f"{short_stem(drivers[0].name)}.report.html"
        given = self.keywords.get
        moves = given("keyframes") or given("steps") or (self.task == "animate" and not drivers)
        is_still = not moves and all(each.facts.get("kind") == "photo" for each in self.inputs)
        usual = media.Destination.usual_suffix(
            given("codec"), still=is_still, alpha=is_transparent(given("background"))
        )
        check_choice("the format", suffix := self.request.get("format") or usual, FORMATS)
        ending = short_stem(drivers[0].name) if drivers else given("preset") or _ENDINGS.get(self.task)
        return f"{short_stem(source.name)}--{ending}{suffix}"

    def _command(self) -> str:
        words = ["animate", *[self.task] * (self.task != "animate"), *map(self._typed, self.inputs)]
        words += [word for each in self._flags(self._typed) for word in each]
        words += [word for name, value in self._compute.items() if value != "auto" for word in (f"--{name}", value)]
        return shlex.join([*words, "-o", _as_path(self.output_name)])

    def _typed(self, file: StoredFile) -> str:
        """Return a file's word in the command. Of two files with one name, the second gets a number."""
        given = PurePosixPath(file.name)
        names = (f"{given.stem}-{number}{given.suffix}" if number > 1 else file.name for number in count(1))
        return _as_path(next(name for name in names if self.files.setdefault(name, file) is file))

    def run(self, output: StoredFile, progress: Callable[[int, int | None], None]) -> tuple[range, ...]:
        """Do the job, and return the runs of frames in which no face was found."""
        paths = (each.path for each in self.inputs)
        outcome = getattr(animator, self.task)(*paths, output=output.path, progress=progress, **self.keywords)
        output.made_with = self.keywords if self.task == "animate" else None
        return outcome.frames_without_face if isinstance(outcome, animator.Outcome) else ()


def _as_path(name: str) -> str:
    return name if _PLAIN_NAME.match(name) else f"./{name}"
