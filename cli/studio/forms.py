"""The page's controls, from the API's declarations. A new option gets a control without a change here."""

import re
from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any, get_args, get_origin

from animator import media
from animator.api.options import AnimateOptions, EditOptions, MotionOptions, RemixOptions, ReportOptions, SourceOptions
from animator.core import parsing
from animator.core.keywords import Option, declared_options
from animator.core.options import DEFAULT_PRESET, Part
from animator.face.action_units import UNITS
from animator.face.densify import REQUIRED
from animator.face.emotions import EMOTIONS
from animator.remixing.classes import PALETTE, Label

FORMATS = (*media.VIDEO_SUFFIXES, ".gif", ".png", ".jpg", ".webp", ".tif")
# What the studio's own command line settles, and what the Remix tab does.
_WITHHELD = {"device", "precision", "weights", "overwrite", "remix"}
_LABELS = {
    "au": "Action units",
    "brows": "Frown or raise the brows",
    "crop": "Crop to the head",
    "detail": "The driver's teeth and folds",
    "driver_face": "Driver's face",
    "eyes": "Shut or widen the eyes",
    "gaze_x": "Look left or right",
    "gaze_y": "Look down or up",
    "labels": "Paint",
    "landmarks": "Mark the face",
    "left_eye": "The eye on the left",
    "like": "Copy an expression",
    "mouth": "Close or open the mouth",
    "parts": "Donors",
    "pitch": "Nod down or up",
    "preset": "Ready-made motion",
    "regions": "What moves",
    "right_eye": "The eye on the right",
    "roll": "Tilt",
    "seconds": "Length",
    "seed": "Variation",
    "steps": "Morph steps",
    "texture": "Colour and texture",
    "yaw": "Turn left or right",
}
_CHOICE_LABELS = {
    "receptor": "The portrait's",
    "donor": "The donor's",
    "pose": "Head",
    "cover": "Cut to fill",
    "pad": "Add bars",
}
_UNITS_OF_MEASURE = {"strength": "\N{MULTIPLICATION SIGN}", "seconds": "s", "frame_rate": "fps"}
_UNSET = {"size": "As 1080x1920", "end": "The end", "crop": "No", "fit": "Keep the shape"}  # shown for the default
_CROPS = {"1:1": "Square", "4:5": "Portrait, 4:5", "9:16": "Tall, 9:16", "16:9": "Wide, 16:9"}
_ANGLES, _WIDEST_ANGLE = ("yaw", "pitch", "roll"), 40  # a head levels off before that many degrees
_WIDEST_SLIDER = 100  # a wider range gets a box to type in
_AMOUNTS = {"emotion": {name: name.capitalize() for name in EMOTIONS}, "au": {unit.code: unit.name for unit in UNITS}}


def _offered(*groups: type, without: Collection[str] = ("texture",)) -> dict[str, Option]:
    declared = {name: option for group in groups for name, option in declared_options(group).items()}
    return {
        name: each for name, each in declared.items() if each.flag is not None and name not in {*_WITHHELD, *without}
    }


FORMS = {
    "animate": _offered(AnimateOptions),
    "edit": _offered(EditOptions),
    "remix": _offered(RemixOptions, without=()),
    "live": _offered(MotionOptions, SourceOptions),
    "report": _offered(ReportOptions),
}


def label(name: str) -> str:
    """Return an option's name in the page."""
    return _LABELS.get(name, _in_words(name))


def _in_words(name: str) -> str:
    return re.sub("[-_]", " ", name).capitalize()


def takes_files(kind: Any) -> bool:
    """Whether a type has a path anywhere in it."""
    return get_origin(kind) is PathLike or any(map(takes_files, get_args(kind)))


def describe_forms() -> dict[str, Any]:
    """Return each job's controls, the results' formats, the brush's colours, and the points that mark a face."""
    return {
        "forms": {job: {name: _control(name, each) for name, each in form.items()} for job, form in FORMS.items()},
        "brushes": {
            _in_words(each.name): f"#{bytes(PALETTE[each].tolist()).hex()}" for each in Label if each < Label.GLASSES
        },
        "formats": FORMATS,
        "preset": DEFAULT_PRESET,
        "points": REQUIRED,
    }


def _control(name: str, option: Option) -> dict[str, Any]:
    unset = {"unset": _UNSET[name]} if name in _UNSET else {}
    return {"label": label(name), "help": option.help, "default": option.default, **unset, **_kind(name, option)}


def _kind(name: str, option: Option) -> dict[str, Any]:
    if name in _AMOUNTS:
        return {"kind": "amounts", "choices": _AMOUNTS[name]}
    if option.parse is parsing.donors:
        return {"kind": "donors", "choices": _labelled(get_args(Part))}
    if takes_files(option.type):
        return {"kind": "background" if name == "background" else "file"}
    if name == "crop":
        return {"kind": "choice", "choices": _CROPS}
    if option.type is bool:
        return {"kind": "switch"}
    if get_origin(option.type) is Collection:
        return {"kind": "several", "choices": _labelled(option.choices)}
    if option.choices:
        return {"kind": "choice", "choices": _labelled(option.choices)}
    if name in _ANGLES:
        return {"kind": "slider", "low": -_WIDEST_ANGLE, "high": _WIDEST_ANGLE, "step": 1, "unit": "\N{DEGREE SIGN}"}
    if option.bounds and option.default is not None and option.bounds[1] <= _WIDEST_SLIDER:
        low, high = option.bounds
        unit = _UNITS_OF_MEASURE.get(name, "%" if high == 1 else "")
        return {"kind": "slider", "low": low, "high": high, "step": 1 if option.type is int else 0.01, "unit": unit}
    return {"kind": "text", "unit": _UNITS_OF_MEASURE.get(name, "")}


def _labelled(choices: Collection[str]) -> Mapping[str, str]:
    return {each: _CHOICE_LABELS.get(each, _in_words(each)) for each in choices}
