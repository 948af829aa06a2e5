"""The list of jobs, from a table or from folders."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice, product
from pathlib import Path
from typing import Any

from animator import media
from animator.api.animation import default_output
from animator.api.options import PresetOptions, RowOptions, as_paths, input_paths
from animator.core import parsing
from animator.core.errors import AnimatorError, OptionError
from animator.core.keywords import Option, declared_options, select
from animator.core.limits import MOST_JOBS
from animator.core.options import Part, checked_donors
from animator.formats.files import check_input
from animator.formats.tables import NOTES, TextTable, normalise_name, parse_flag, parse_number
from animator.media.sound_reader import SOUND_SUFFIXES

_PHOTOS = (*media.PHOTO_SUFFIXES, ".heic", ".heif", ".avif", ".bmp")
_VIDEOS = (*media.VIDEO_SUFFIXES, ".m4v", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".gif")
_MOVING = (*_VIDEOS, *SOUND_SUFFIXES, ".npz")
_OPTIONS = declared_options(RowOptions)
_PARSERS: dict[type, Callable[[str], Any]] = {int: int, float: parse_number}


@dataclass(frozen=True)
class Job:
    """One source with one driver or preset, and what the batch has found out about them."""

    source: Path
    driver: Path | None
    output: Path | None = None  # inside the run's folder
    options: dict[str, Any] = field(default_factory=dict)
    fault: str = ""  # why it cannot run
    fingerprint: str = ""  # of its inputs' contents and its options
    earlier: str = ""  # the checksum of what had the output's name when the run began

    @property
    def inputs(self) -> list[Path]:
        """Every file that the job reads."""
        return [self.source, *as_paths(self.driver), *input_paths(self.options)]

    @property
    def donors(self) -> dict[Part, tuple[Path, float]]:
        """The donor file and amount for each face part that the job remixes."""
        return checked_donors(self.options.get("remix") or {})

    def located(self, place: Callable[[Path], Path]) -> dict[str, Any]:
        """Return the job's options with `place` applied to each landmark, background and donor path."""
        files = [name for name in ("landmarks", "background") if Path(self.options.get(name) or "").suffix]
        moved: dict[str, Any] = {name: place(Path(self.options[name])) for name in files}
        if self.donors:
            moved["remix"] = {part: (place(path), amount) for part, (path, amount) in self.donors.items()}
        return self.options | moved


def read_jobs(jobs: Path, drivers: Path | None, shared: Mapping[str, Any] | None = None) -> list[Job]:
    """List the jobs in a CSV file, or pair every source with every driver in the given folders, or with the preset.

    Each has the `shared` options that it does not set itself. Those of a preset go only to jobs without a driver.
    """
    shared, defaults = shared or {}, select(PresetOptions, {})
    listed, with_driver = _read(jobs, drivers, has_preset=bool(shared.get("preset"))), {**shared, **defaults}
    unused = [name for name, default in defaults.items() if shared.get(name, default) != default]
    if unused and all(job.driver for job in listed):
        raise OptionError(f"`{unused[0]}` is for jobs with no driver, and every job here has one. Leave it out.")
    return [replace(job, options={**(with_driver if job.driver else shared), **job.options}) for job in listed]


def _read(jobs: Path, drivers: Path | None, *, has_preset: bool) -> list[Job]:
    moving: Sequence[Path | None]
    if drivers is not None:
        sources, moving = _listed(jobs, _PHOTOS + _VIDEOS), _listed(drivers, _PHOTOS + _MOVING)
    elif (jobs / "sources").is_dir():
        return _read(jobs / "sources", None if has_preset else jobs / "drivers", has_preset=has_preset)
    elif jobs.is_dir():
        sources, moving = _listed(jobs, _PHOTOS), [None] if has_preset else _listed(jobs, _MOVING)
    else:
        return _from_table(jobs, has_preset)
    _check_count(jobs, len(sources) * len(moving))
    return [Job(*pair) for pair in product(sources, moving)]


def _check_count(path: Path, jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise AnimatorError(f"{path} makes more than {MOST_JOBS:,} jobs. Split it into several batches.")


def _listed(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    if not path.is_dir():
        check_input(path)
        return [path]
    if not (found := sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in suffixes)):
        raise AnimatorError(f"{path} has no files that end in {', '.join(suffixes)}. Check the folder.")
    return found


def _from_table(path: Path, has_preset: bool) -> list[Job]:
    rows = TextTable(path, ["source", "driver", "output", *map(normalise_name, _OPTIONS), *NOTES])
    if "source" not in rows.places or not (has_preset or {"driver", "preset"} & rows.places.keys()):
        needs = "It needs the columns source and driver, or source and preset"
        raise AnimatorError(f"{path} is not a job list. {needs}. Save it as CSV.")
    if rows.other_columns:
        choices = f"source, driver, output, {', '.join(_OPTIONS)} or notes"
        raise AnimatorError(f"{path} has a column {rows.other_columns[0]!r}, which is no option. Use {choices}.")
    _check_count(path, sum(1 for _ in islice(rows, MOST_JOBS + 1)))
    if not (jobs := [_from_row(path, line, cells, has_preset) for line, cells in rows]):
        raise AnimatorError(f"{path} has no rows under its header. Add one for each job.")
    return jobs


def _from_row(table: Path, line: int, cells: dict[str, str], has_preset: bool) -> Job:
    """Build a job from one CSV row, whose paths are relative to the table's folder."""
    given = {"source": cells["source"], "driver or preset": cells.get("driver") or cells.get("preset") or has_preset}
    options, faults = {}, [f"has no {name}." for name, value in given.items() if not value]
    for name, option in _OPTIONS.items():
        try:
            if cell := cells.get(normalise_name(name)):
                options[name] = _parse(option, cell)
        except ValueError as error:
            faults.append(f"{name} cannot be read: {error}")
    source = table.parent / Path(cells["source"]).expanduser()
    driver = table.parent / Path(cells["driver"]).expanduser() if cells.get("driver") else None
    output = Path(cells["output"]) if cells.get("output") else None
    job = Job(source, driver, output, options, f"{table}, line {line}: {faults[0]}" if faults else "")
    return replace(job, options=job.located(table.parent.joinpath))


def _parse(option: Option, cell: str) -> Any:
    if option.base_type is bool and not (option.parse and parsing.is_aspect(cell)):
        return bool(parse_flag(cell))
    if option.parse:
        return option.parse(re.split(r"\s*[;\n]\s*(?=[\w, ]+=)", cell) if option.repeats else cell)
    if option.choices:
        return cell.lower()
    return _PARSERS.get(option.base_type, str)(cell)


def output_names(job: Job) -> Iterator[Path]:
    """Yield the job's default output name, then numbered ones to use if that is taken."""
    name = default_output(job.source, job.driver, job.options)
    yield name
    yield from (name.with_stem(f"{name.stem}-{number}") for number in count(2))
