"""The sliders that change a face by hand. The command line imports this before it knows that torch is needed."""

import re
from collections.abc import Mapping
from typing import Annotated, TypedDict

from animator.core.errors import OptionError
from animator.core.keywords import Option, check_range, declared_options
from animator.face.action_units import CODES
from animator.face.emotions import EMOTIONS


def _slider(meaning: str, low: float = -1, high: float = 1) -> Option:
    return Option(0.0, meaning, "X", (low, high))


class Sliders(TypedDict, total=False):
    """Manual changes to expression and pose, where 0 changes nothing. Left and right are the picture's."""

    smile: Annotated[float, _slider("1 is a broad smile; below 0 takes a smile away, or turns the corners down.")]
    mouth: Annotated[float, _slider("1 is wide open; -1 closes the lips.")]
    pucker: Annotated[float, _slider("Purses the lips.", 0)]
    eyes: Annotated[float, _slider("-1 shuts both eyes; 1 widens them.")]
    left_eye: Annotated[float, _slider("The same for the eye on the picture's left.")]
    right_eye: Annotated[float, _slider("The same for the eye on the picture's right.")]
    gaze_x: Annotated[float, _slider("1 looks to the picture's right.")]
    gaze_y: Annotated[float, _slider("1 looks up.")]
    brows: Annotated[float, _slider("1 raises the brows; -1 frowns.")]
    yaw: Annotated[float, _slider("Degrees to the picture's right.", -90, 90)]
    pitch: Annotated[float, _slider("Degrees up.", -90, 90)]
    roll: Annotated[float, _slider("Degrees clockwise.", -90, 90)]


SLIDERS = declared_options(Sliders)
SLIDER_RANGES = {name: each.bounds for name, each in SLIDERS.items() if each.bounds}
SLIDER_RANGES |= dict.fromkeys([*CODES, *EMOTIONS, "eye_contact"], (0, 1))
# For presets: one cheek's squeeze in a wink, and the neck's shift right and up, in eye spans.
SLIDER_RANGES |= {"right_cheek": (0, 1), "shift_x": (-0.25, 0.25), "shift_y": (-0.25, 0.25)}


def unit_sliders(amounts: Mapping[int, float] | Mapping[str, float]) -> dict[str, float]:
    """Check amounts of action units, and name each unit as AU12, whether it came as 12, au12 or AU12_r."""
    named = {}
    for unit, amount in amounts.items():
        match = re.fullmatch(r"(?:au)?\s*(\d{1,3})(?:_r)?", str(unit).strip().lower())
        if not match or (code := f"AU{int(match[1]):02}") not in CODES:
            known = ", ".join(str(int(code[2:])) for code in CODES)
            raise OptionError(f"an action unit must be one of {known}, not {unit!r}")
        check_range(code, amount, *SLIDER_RANGES[code])
        named[code] = amount
    return named
