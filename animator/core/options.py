"""The choices that users make. The command line imports this before it knows that torch is needed."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from animator.core.keywords import check_choice, check_range

AnyPath = str | PathLike[str]
Paths = AnyPath | Sequence[AnyPath]
Progress = Callable[[int, int | None], None]  # frames done, and frames expected if known
MotionMode = Literal["relative", "absolute"]
RendererName = Literal["hybrid", "cvae", "warp"]
TrackerName = Literal["built-in", "face-alignment"]
DetectorName = Literal["built-in", "py-feat"]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
Region = Literal["eyes", "brows", "mouth", "pose"]
Part = Literal["hair", "eyebrows", "eyes", "nose", "mouth", "face", "body"]
TextureOwner = Literal["receptor", "donor"]
Donors = Mapping[Part, AnyPath | tuple[AnyPath, float]]  # a photo or a gene file, perhaps with an amount
Codec = Literal["h264", "hevc", "vp9", "av1", "prores"]
Crop = bool | str | tuple[float, float]  # whether to, or the shape to crop to: "9:16" or (9, 16)
Fit = Literal["cover", "pad"]
PresetName = Literal["idle", "smile", "laugh", "wink", "nod", "shake", "look-around", "surprise"]

REGIONS: tuple[Region, ...] = get_args(Region)
DEFAULT_PRESET: PresetName = "idle"
MOST_STRENGTH = 3
SIDES = 16, 16384  # the least and the most that a size can ask for
_SAME_TIME = 1e-4  # seconds


def checked_donors(donors: Donors) -> dict[Part, tuple[Path, float]]:
    """Return each part's donor as a path and an amount; raise `OptionError` for a wrong part or amount."""
    checked = {}
    for part, given in donors.items():
        check_choice("a part", part, get_args(Part))
        path, amount = given if isinstance(given, tuple | list) else (given, 1)
        check_range(f"the amount of {part}", amount, 0, 1)
        checked[part] = Path(path), float(amount)
    return checked


@dataclass(frozen=True)
class RetargetOptions:
    """How the source follows its driver."""

    motion: MotionMode = "relative"
    strength: float = 1.0
    regions: Collection[Region] = REGIONS
    detail: bool = True  # False follows the landmarks alone

    @property
    def strengths(self) -> dict[Region, float]:
        """The strength for each region, which is 0 for those left out."""
        return {region: float(self.strength) * (region in self.regions) for region in REGIONS}


@dataclass(frozen=True)
class TimeRange:
    """Part of a driver, in seconds from its first frame."""

    start: float = 0
    end: float | None = None

    def is_before(self, seconds: float) -> bool:
        """Return whether a time lies before the range's start."""
        return seconds < self.start - _SAME_TIME

    def is_after(self, seconds: float) -> bool:
        """Return whether a time lies at or after the range's end."""
        return self.end is not None and seconds >= self.end - _SAME_TIME

    def frame_count(self, count: int | None, rate: Fraction) -> int | None:
        """Estimate how many of a driver's `count` frames lie in the range, or return None if that is unknown."""
        end = (self.end or math.inf) * rate
        return None if count is None else max(round(min(count, end) - self.start * rate), 0)


@dataclass(frozen=True)
class Encoding:
    """How a video is compressed."""

    codec: Codec | None = None  # by default, the usual one for the file's suffix
    quality: int = 80
    card: int | None = None  # an NVIDIA card whose encoder is used, if it has one for this job
    cores: int = 1  # with many, pieces of an H.264 video are encoded side by side


WHOLE_CLIP, DEFAULT_ENCODING = TimeRange(), Encoding()
