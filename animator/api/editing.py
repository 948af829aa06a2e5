"""Expression and pose from sliders, with no driver."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from animator import media
from animator.api.animation import Animator
from animator.api.outputs import Outcome, ProgressCounter
from animator.core.errors import AnimatorError
from animator.core.options import DEFAULT_ENCODING, AnyPath, Codec, Encoding, Progress, check_range, split_options
from animator.drivers.keyframes import Keyframes, read_keyframes
from animator.face.sliders import checked
from animator.formats.files import check_input
from animator.runtime.pipeline import Pipeline
from animator.sources.framing import Framing
from animator.sources.opening import as_paths
from animator.sources.photo import together


def edit(
    source: AnyPath,
    output: AnyPath | None = None,
    *,
    like: AnyPath | None = None,
    au: Mapping[int, float] | None = None,
    keyframes: AnyPath | None = None,
    frame_rate: float = 30,
    codec: Codec | None = None,
    quality: int = DEFAULT_ENCODING.quality,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Outcome:
    """Change a photo's expression and pose, into a picture or, with `keyframes`, a video.

    The other options are the sliders, and those of `Animator`. `output` defaults to SOURCE--edited.png, or to
    SOURCE--KEYFRAMES.mp4.
    """
    source, preparing = Path(source), split_options(options, Animator)
    sliders, alpha = checked(options, au), Framing(background=preparing.get("background")).is_transparent
    check_range("frame_rate", frame_rate, 1, 240)
    check_input(source)
    keys = None if keyframes is None else read_keyframes(Path(keyframes))
    if keys and (twice := keys.keys.keys() & sliders.keys()):
        raise AnimatorError(f"{keyframes} already sets {', '.join(sorted(twice))}. Leave that option out.")
    suffix = media.Destination.usual_suffix(codec, still=keys is None, alpha=alpha)
    name = f"{source.stem}--{Path(keyframes or 'edited').stem}{suffix}"
    destination = media.Destination(Path(output or name), Encoding(codec, quality))
    animator = Animator(source, **preparing)
    inputs = [*animator.inputs, *as_paths(like), *as_paths(keyframes)]
    destination.check(inputs=inputs, overwrite=overwrite, still=keys is None, needs_alpha=alpha)

    portrait = animator.portrait if destination.is_photo else animator.portrait.for_video
    keys = keys or Keyframes({}, 0)
    faces, cues = animator.faces_like(like, portrait)
    each_face = zip(*(keys.perform(face, frame_rate, sliders) for face in faces), strict=True)
    targets = (replace(batch, cues=cues.expand(len(batch), -1)) for batch in map(together, each_face))
    counter = ProgressCounter(keys.frame_count(frame_rate), progress)
    with Pipeline() as pipeline:
        frames = portrait.render(targets, pipeline)
        destination.write(counter.count(frames), Fraction(frame_rate).limit_denominator(1001))
    return Outcome(destination.path, counter.done)
