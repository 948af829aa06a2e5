"""The choices that users make. The command line imports this before it knows that torch is needed."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

AnyPath = str | PathLike[str]
Progress = Callable[[int, int | None], None]  # frames done, and frames expected if known
MotionMode = Literal["relative", "absolute"]
RendererName = Literal["hybrid", "cvae", "warp"]
TrackerName = Literal["built-in", "face-alignment"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Region = Literal["eyes", "brows", "mouth", "pose"]
Part = Literal["hair", "eyebrows", "eyes", "nose", "mouth", "face", "body"]
TextureOwner = Literal["receptor", "donor"]
Donors = Mapping[Part, AnyPath | tuple[AnyPath, float]]  # a photo or a gene file, perhaps with an amount
Codec = Literal["h264", "hevc", "vp9", "av1", "prores"]

REGIONS: tuple[Region, ...] = get_args(Region)
MOST_STRENGTH = 3
MOST_SAMPLES = 256
MOST_STEPS = 1000
SIDES = 16, 16384  # the least and the most that a size can ask for
_SAME_TIME = 1e-4  # seconds


def check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        allowed = f"from {low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
        raise ValueError(f"{name} must be {allowed}, not {value}")


def split_options(options: dict[str, Any], taker: Callable[..., object]) -> dict[str, Any]:
    """Takes the keywords of `taker` out of `options`."""
    return {name: options.pop(name) for name in inspect.signature(taker).parameters if name in options}


def checked_donors(donors: Donors) -> dict[Part, tuple[Path, float]]:
    checked = {}
    for part, given in donors.items():
        check_choice("a part", part, Part)
        path, amount = given if isinstance(given, tuple | list) else (given, 1)
        check_range(f"the amount of {part}", amount, 0, 1)
        checked[part] = Path(path), float(amount)
    return checked


@dataclass(frozen=True)
class RetargetOptions:
    """How the source follows its driver."""

    motion: MotionMode = "relative"
    strength: float = 1
    regions: Collection[Region] = REGIONS

    def __post_init__(self) -> None:
        check_choice("motion", self.motion, MotionMode)
        check_range("strength", self.strength, 0, MOST_STRENGTH)
        if isinstance(self.regions, str) or not self.regions:
            raise ValueError(f"regions must be a list with any of {', '.join(REGIONS)}, not {self.regions!r}")
        for region in self.regions:
            check_choice("each region", region, Region)

    @property
    def strengths(self) -> dict[Region, float]:
        return {region: float(self.strength) * (region in self.regions) for region in REGIONS}


@dataclass(frozen=True)
class TimeRange:
    """Part of a driver, in seconds from its first frame."""

    start: float = 0
    end: float | None = None

    def __post_init__(self) -> None:
        check_range("start", self.start, 0)
        if self.end is not None and not self.end > self.start:
            raise ValueError(f"end must be after start, not {self.end}")

    def is_before(self, seconds: float) -> bool:
        return seconds < self.start - _SAME_TIME

    def is_after(self, seconds: float) -> bool:
        return self.end is not None and seconds >= self.end - _SAME_TIME

    def frames_of(self, count: int | None, rate: Fraction) -> int | None:
        """About how many of a driver's frames it holds."""
        if count is None:
            return None
        return max(round(min(count, (self.end or math.inf) * rate) - self.start * rate), 0)


@dataclass(frozen=True)
class Encoding:
    codec: Codec | None = None  # by default, the usual one for the file's suffix
    quality: int = 80
    card: int | None = None  # an NVIDIA card whose encoder is used, if it has one for this job

    def __post_init__(self) -> None:
        if self.codec is not None:
            check_choice("codec", self.codec, Codec)
        check_range("quality", self.quality, 0, 100)


WHOLE_CLIP, DEFAULT_ENCODING = TimeRange(), Encoding()


DetectorName = Literal["built-in", "py-feat"]
