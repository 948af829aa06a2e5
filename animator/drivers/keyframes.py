"""Slider settings over time, from a CSV file."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.face.action_units import CODES
from animator.face.emotions import EMOTION_NAMES
from animator.face.sliders import SLIDER_RANGES, SLIDERS
from animator.formats.tables import NOTES, NumberTable, normalise_name, parse_flag, parse_number, read_numbers
from animator.motion.performance import Performance
from animator.ops.curves import smoothstep
from animator.runtime.pipeline import Pipeline

_TIME_NAMES = ("time", "times", "timestamp", "seconds", "t")  # "times" is also "Time (s)"
_NAMES = {normalise_name(name): name for name in SLIDER_RANGES} | dict.fromkeys(_TIME_NAMES, "time")
_NAMES |= {f"au{int(code[2:])}": code for code in CODES} | {normalise_name(f"{code}_r"): code for code in CODES}
_NAMES |= EMOTION_NAMES
_LONGEST_SECONDS = 24 * 3600
_BATCH = 32


@dataclass(frozen=True)
class KeyframeDriver(Driver):
    """Moves sliders from key to key, until the last."""

    keys: dict[str, tuple[Tensor, Tensor]]  # each slider's times and values
    seconds: float
    frame_rate: Fraction

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        count = round(self.seconds * self.frame_rate) + 1
        numbers = (torch.arange(first, min(first + _BATCH, count)).double() for first in range(0, count, _BATCH))
        times = (each / float(self.frame_rate) for each in numbers)
        return BatchStream((Performance.of_sliders(self.at(each), each) for each in times), self.frame_rate, count)

    def at(self, times: Tensor) -> dict[str, Tensor]:
        """Return each slider's values at (frames,) times. It eases from key to key, and holds after its last."""
        values = {}
        for name, (key_times, key_values) in self.keys.items():
            place = torch.from_numpy(np.interp(times, key_times, np.arange(len(key_times))))
            eased = place.floor() + smoothstep(place.frac(), 0, 1)
            values[name] = torch.from_numpy(np.interp(eased, np.arange(len(key_times)), key_values)).float()
        return values


def read_keyframes(path: Path, frame_rate: Fraction = Fraction(30)) -> KeyframeDriver:
    """Read a table with a column of times and one for each slider."""
    sheet = read_numbers(path, dict.fromkeys(_NAMES, parse_number) | {"eyecontact": parse_flag})
    columns = {_NAMES[name]: values for name, values in sheet.columns.items()}
    if len(columns) < len(sheet.columns):
        raise AnimatorError(f"{path} has two columns for one slider, or for the time. Remove one.")
    if "time" not in columns or not len(sheet.lines):
        raise AnimatorError(f"{path} has no keyframes. It needs a header such as time,smile,yaw, and a row for each.")
    if unknown := [name for name in sheet.other_columns if normalise_name(name) not in NOTES]:
        choices = f"{', '.join(SLIDERS)}, eye_contact, an emotion such as happy, an action unit such as AU12, or notes"
        raise AnimatorError(f"{path} has a column {unknown[0]!r}, which is no slider. Use {choices}.")
    times = columns.pop("time")
    _refuse_any(sheet, ~((times >= 0) & (times <= _LONGEST_SECONDS)), "the time must be in seconds, from 0 to a day.")
    order = times.argsort(kind="stable")
    keys = {}
    for name, values in columns.items():
        low, high = SLIDER_RANGES[name]
        _refuse_any(sheet, (values < low) | (values > high), f"{name} must be from {low} to {high}.")
        rows = order[~np.isnan(values[order])]
        if len(repeated := rows[1:][np.diff(times[rows]) == 0]):
            raise sheet.refuse(repeated[0], f"{name} is set twice for that time. Remove one.")
        if len(rows):
            start = [0.0] if times[rows[0]] > 0 else []  # from the photo as it is
            keys[name] = torch.tensor([*start, *times[rows]]), torch.tensor([*start, *values[rows]])
    if not keys:
        raise AnimatorError(f"{path} sets no slider. Add a column such as smile or yaw.")
    return KeyframeDriver(keys, float(times.max()), frame_rate)


def _refuse_any(sheet: NumberTable, wrong: np.typing.NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        raise sheet.refuse(int(wrong.argmax()), cause)
