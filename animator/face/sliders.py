"""The sliders of `animate edit`. The command line imports this before it knows that torch is needed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from animator.core.options import check_range
from animator.face.action_units import CODES


@dataclass(frozen=True)
class Slider:
    """0 leaves the photo as it is."""

    low: float
    high: float
    meaning: str


# Left and right are the picture's.
SLIDERS = {
    "smile": Slider(-1, 1, "1 is a broad smile; below 0 takes a smile away, or turns the corners down."),
    "mouth": Slider(-1, 1, "1 is wide open; -1 closes the lips."),
    "pucker": Slider(0, 1, "Purses the lips."),
    "eyes": Slider(-1, 1, "-1 shuts both eyes; 1 widens them."),
    "left_eye": Slider(-1, 1, "The same for the eye on the picture's left."),
    "right_eye": Slider(-1, 1, "The same for the eye on the picture's right."),
    "gaze_x": Slider(-1, 1, "1 looks to the picture's right."),
    "gaze_y": Slider(-1, 1, "1 looks up."),
    "brows": Slider(-1, 1, "1 raises the brows; -1 frowns."),
    "yaw": Slider(-90, 90, "Degrees to the picture's right."),
    "pitch": Slider(-90, 90, "Degrees up."),
    "roll": Slider(-90, 90, "Degrees clockwise."),
}
UNIT_SLIDERS = dict.fromkeys(CODES, Slider(0, 1, "1 is the strongest, OpenFace's 5."))
ALL_SLIDERS = SLIDERS | UNIT_SLIDERS


def unit_code(unit: int | str) -> str:
    """AU12, from 12, au12 or AU12_r."""
    match = re.fullmatch(r"(?:au)?\s*(\d{1,3})(?:_r)?", str(unit).strip().lower())
    if not match or (code := f"AU{int(match[1]):02}") not in CODES:
        known = ", ".join(str(int(code[2:])) for code in CODES)
        raise ValueError(f"an action unit must be one of {known}, not {unit!r}")
    return code


def checked(sliders: Mapping[str, float], units: Mapping[int, float] | Mapping[str, float] | None) -> dict[str, float]:
    """Both kinds by their names in `ALL_SLIDERS`."""
    if unknown := sliders.keys() - SLIDERS.keys():
        raise TypeError(f"{', '.join(sorted(unknown))} is no slider. Choose from {', '.join(SLIDERS)}")
    values = {**sliders, **{unit_code(unit): value for unit, value in (units or {}).items()}}
    for name, value in values.items():
        check_range(name, value, ALL_SLIDERS[name].low, ALL_SLIDERS[name].high)
    return values
