"""From a job's options to the preset that takes its driver's place."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from animator.api.options import LiveOptions, MotionOptions, PresetOptions, WriteOptions
from animator.core.errors import AnimatorError, OptionError
from animator.core.keywords import declared_options, select
from animator.core.options import DEFAULT_PRESET, REGIONS, RetargetOptions
from animator.drivers.preset import PresetDriver
from animator.motion.presets import PRESETS
from animator.sources.base import Source

_NEED_A_DRIVER = "start", "end", "driver_face", "side_by_side", "tracked"
_NEED_A_CAMERA = "camera", "microphone", "driver_face", "inset"


def check_driver_options(driver: object, options: Mapping[str, Any]) -> None:
    """Refuse the options of a preset if there is a driver, and those of a driver if it is None."""
    given = [name for name, each in declared_options(WriteOptions).items() if options[name] != each.default]
    for name in given:
        if driver is None and name in _NEED_A_DRIVER:
            remedy = "Give a driver, or set the length with `seconds`" if name in ("start", "end") else "Give one"
            raise OptionError(f"`{name}` needs a driver. {remedy}.")
        if driver is not None and name in declared_options(PresetOptions):
            remedy = "To cut a driver short, give `end`" if name == "seconds" else "Leave one of them out"
            raise OptionError(f"`{name}` is for a job with no driver, and {driver} was given as one. {remedy}.")


def preset_driver(source: Source, name: object, options: WriteOptions) -> PresetDriver:
    """Return the driver for a source that was given none, or refuse a preset that a video cannot act."""
    preset, following = options["preset"] or DEFAULT_PRESET, RetargetOptions(**select(MotionOptions, options))
    if not source.is_still:
        if options["preset"] is None:
            raise AnimatorError(f"{name} is a video, and moves already. Give a driver after it, or use `animate edit`.")
        if options["loop"] or PRESETS[preset].is_pose:
            wanted = "`loop`" if options["loop"] else f"`preset={preset}`"
            raise AnimatorError(f"{name} is a video, and keeps its own pose, so {wanted} needs a photo. Save a frame.")
        following = RetargetOptions(regions=set(REGIONS) - {"pose"})  # a video applies the strengths itself
    rate = Fraction(options["frame_rate"]).limit_denominator(1001)
    return PresetDriver(
        preset, options["seconds"], options["loop"], options["seed"], source.face_count, following, rate
    )


def check_live_options(options: Mapping[str, Any]) -> None:
    """Refuse the options of a camera if there is a preset, and those of a preset if there is none."""
    if options["preset"] is None and options["seconds"] is not None:
        raise OptionError("`seconds` is the length of a `preset`. Give one, or leave it out.")
    for name in _NEED_A_CAMERA if options["preset"] else ():
        if options[name] is not declared_options(LiveOptions)[name].default:
            raise OptionError(f"`preset` takes the camera's place, so it cannot go with `{name}`. Leave one out.")


def live_preset(sources: Sequence[Source], options: LiveOptions) -> PresetDriver | None:
    """Return the preset that a live run acts on any of its sources, or None if it has none."""
    if options["preset"] is None:
        return None
    face_count = max(source.face_count for source in sources)
    return PresetDriver(options["preset"], options["seconds"], seed=options["seed"], face_count=face_count)
