"""Slider settings over time, from a CSV file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from animator.core.batches import Observations
from animator.core.errors import AnimatorError
from animator.face.sliders import ALL_SLIDERS, SLIDERS, UNIT_SLIDERS
from animator.formats.tables import NOTES, NumberTable, normalise_name, parse_number, read_numbers
from animator.motion.sliders import apply_sliders
from animator.ops.curves import smoothstep

_TIME_NAMES = ("time", "times", "timestamp", "seconds", "t")  # "times" is also "Time (s)"
_NAMES = {normalise_name(name): name for name in ALL_SLIDERS} | dict.fromkeys(_TIME_NAMES, "time")
_NAMES |= {f"au{int(code[2:])}": code for code in UNIT_SLIDERS} | {
    normalise_name(f"{code}_r"): code for code in UNIT_SLIDERS
}
_LONGEST_SECONDS = 24 * 3600
_BATCH = 32


@dataclass(frozen=True)
class Keyframes:
    keys: dict[str, tuple[Tensor, Tensor]]  # each slider's times and values
    seconds: float

    def frame_count(self, frame_rate: float) -> int:
        return round(self.seconds * frame_rate) + 1

    def at(self, times: Tensor) -> dict[str, Tensor]:
        """Each slider eases from key to key, and holds after its last."""
        values = {}
        for name, (key_times, key_values) in self.keys.items():
            place = torch.from_numpy(np.interp(times, key_times, np.arange(len(key_times))))
            eased = place.floor() + smoothstep(place.frac(), 0, 1)
            values[name] = torch.from_numpy(np.interp(eased, np.arange(len(key_times)), key_values)).float()
        return values

    def perform(self, points: Tensor, frame_rate: float, constants: dict[str, float]) -> Iterator[Observations]:
        """`constants` are for the sliders that have no keys."""
        count = self.frame_count(frame_rate)
        for start in range(0, count, _BATCH):
            times = torch.arange(start, min(start + _BATCH, count), dtype=torch.float64) / frame_rate
            held = {name: torch.full((len(times),), float(value)) for name, value in constants.items()}
            yield Observations(
                apply_sliders(points, held | self.at(times), len(times)), torch.full(times.shape, True), times
            )


def read_keyframes(path: Path) -> Keyframes:
    sheet = read_numbers(path, dict.fromkeys(_NAMES, parse_number))
    columns = {_NAMES[name]: values for name, values in sheet.columns.items()}
    if len(columns) < len(sheet.columns):
        raise AnimatorError(f"{path} has two columns for one slider, or for the time. Remove one.")
    if "time" not in columns or not len(sheet.lines):
        raise AnimatorError(f"{path} has no keyframes. It needs a header such as time,smile,yaw, and a row for each.")
    if unknown := [name for name in sheet.other_columns if normalise_name(name) not in NOTES]:
        choices = f"{', '.join(SLIDERS)}, an action unit such as AU12, or notes"
        raise AnimatorError(f"{path} has a column {unknown[0]!r}, which is no slider. Use {choices}.")
    times = columns.pop("time")
    _refuse_any(sheet, ~((times >= 0) & (times <= _LONGEST_SECONDS)), "the time must be in seconds, from 0 to a day.")
    order = times.argsort(kind="stable")
    keys = {}
    for name, values in columns.items():
        low, high = ALL_SLIDERS[name].low, ALL_SLIDERS[name].high
        _refuse_any(sheet, (values < low) | (values > high), f"{name} must be from {low} to {high}.")
        rows = order[~np.isnan(values[order])]
        if len(repeated := rows[1:][np.diff(times[rows]) == 0]):
            raise sheet.refuse(repeated[0], f"{name} is set twice for that time. Remove one.")
        if len(rows):
            start = [0.0] if times[rows[0]] > 0 else []  # from the photo as it is
            keys[name] = torch.tensor([*start, *times[rows]]), torch.tensor([*start, *values[rows]])
    if not keys:
        raise AnimatorError(f"{path} sets no slider. Add a column such as smile or yaw.")
    return Keyframes(keys, float(times.max()))


def _refuse_any(sheet: NumberTable, wrong: np.typing.NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        raise sheet.refuse(int(wrong.argmax()), cause)
