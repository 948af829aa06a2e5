"""Expression and pose from sliders."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Unpack, cast

from animator import media
from animator.api.options import EditOptions, ExpressionOptions, SliderOptions, input_paths
from animator.api.outputs import Outcome, deliver, destination_for
from animator.api.preparation import as_photo, prepare_source, tracker_for
from animator.core.errors import AnimatorError
from animator.core.keywords import select, takes_options
from animator.core.options import AnyPath, RetargetOptions
from animator.drivers.base import Driver
from animator.drivers.keyframes import read_keyframes
from animator.drivers.layered import LayeredDriver
from animator.drivers.opening import open_driver
from animator.drivers.sliders import SliderDriver
from animator.face.emotions import emotion_sliders
from animator.face.sliders import Sliders, unit_sliders
from animator.runtime.pipeline import Pipeline
from animator.sources.framing import is_transparent
from animator.sources.opening import is_video
from animator.sources.video import VideoSource
from animator.tracking.setup import TrackerSetup


@takes_options
def edit(source: AnyPath, output: AnyPath | None = None, **options: Unpack[EditOptions]) -> Outcome:
    """Change a photo's expression and pose, or add to those of a video, which keeps its speech, blinks and sound.

    Args:
        source: A photo or a video. With `keyframes`, a photo makes a video.
        output: By default SOURCE--edited.png, SOURCE--edited.mp4 for a video, or SOURCE--KEYFRAMES.mp4.

    Raises:
        AnimatorError: An input cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> edit("source.jpg", "wink.png", left_eye=-1, au={12: 0.5})
        >>> edit("talk.mp4", emotion={"happy": 0.4}, eye_contact=True)
    """
    source, tracker, keyframes = Path(source), tracker_for(options), options["keyframes"]
    media.check_media(source)
    moves = is_video(source)
    if moves and options["like"]:
        remedy = f"Leave it out, or give {options['like']} as the video's driver"
        raise AnimatorError(f"{source} is a video, which keeps its own expression, and `like` replaces it. {remedy}.")
    rate = _frame_rate_of(source) if moves else Fraction(options["frame_rate"]).limit_denominator(1001)
    driver = expression_driver(options, tracker, keyframes, rate)
    alpha, still = is_transparent(options["background"]), not (keyframes or moves)
    suffix = media.Destination.usual_suffix(options["codec"], still=still, alpha=alpha)
    name = f"{source.stem}--{Path(keyframes or 'edited').stem}{suffix}"
    destination = destination_for(output or name, options, tracker.compute)
    destination.check(inputs=[source, *input_paths(options)], still=still, needs_alpha=alpha)
    prepared = prepare_source(source, options)
    with Pipeline() as pipeline:
        if isinstance(prepared, VideoSource):
            return deliver(prepared.edit(driver.start(pipeline), pipeline), destination, options["progress"])
        photo = as_photo(prepared if destination.is_photo else prepared.for_video(), source)
        photo = photo.with_eyes_of(Path(options["like"]), tracker) if options["like"] else photo
        frames = photo.animate(driver.start(pipeline), RetargetOptions(), pipeline)
        return deliver(frames, destination, options["progress"], photo.profile)


def _frame_rate_of(video: Path) -> Fraction:
    with media.VideoReader(video) as reader:
        return reader.info.frame_rate


def slider_values(options: SliderOptions) -> dict[str, float]:
    """Return the sliders, action units and emotions that the options set, by their names in a `slider_table`."""
    values = {**cast(Mapping[str, float], select(Sliders, options)), "eye_contact": options.get("eye_contact", False)}
    values |= unit_sliders(options.get("au") or {}) | emotion_sliders(options.get("emotion") or {})
    return {name: float(value) for name, value in values.items() if value}


def under_sliders(driver: Driver, options: SliderOptions) -> Driver:
    """Return a driver with any sliders that the options set on top of it."""
    return LayeredDriver(driver, SliderDriver(sliders)) if (sliders := slider_values(options)) else driver


def expression_driver(
    options: ExpressionOptions, tracker: TrackerSetup, keyframes: AnyPath | None = None, rate: Fraction = Fraction(30)
) -> Driver:
    """Layer any keyframes, the sliders, and the photo whose expression they start from."""
    sliders = slider_values(options)
    layers: list[Driver] = [SliderDriver(sliders, rate)]
    if keyframes:
        layers.insert(0, keys := read_keyframes(Path(keyframes), rate))
        if twice := keys.keys.keys() & sliders.keys():
            raise AnimatorError(f"{keyframes} already sets {', '.join(sorted(twice))}. Leave that option out.")
    if options["like"]:
        layers.append(like := open_driver(Path(options["like"]), tracker))
        if not like.is_still:
            raise AnimatorError(f"{like.path} is not a photo. To follow a video, give it as the driver.")
    return LayeredDriver(*layers)
