"""The live job."""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Unpack

from animator import media
from animator.api.editing import under_sliders
from animator.api.options import LiveOptions, MotionOptions, as_paths, input_paths
from animator.api.outputs import destination_for
from animator.api.preparation import as_photo, prepare_source, tracker_for
from animator.api.presets import check_live_options, live_preset
from animator.api.speech import live_listener
from animator.core.batches import Frames, single_frame
from animator.core.errors import AnimatorError, OptionError
from animator.core.keywords import select, takes_options
from animator.core.options import AnyPath, RetargetOptions
from animator.drivers.base import Driver
from animator.drivers.camera import CameraDriver
from animator.drivers.layered import LayeredDriver
from animator.drivers.microphone import DELAY_SECONDS, HEARD_SAMPLES, MicrophoneDriver
from animator.drivers.preset import LivePresetDriver, PresetDriver
from animator.drivers.sliders import SliderDriver
from animator.formats.files import atomic_output, check_output, check_suffix
from animator.media.cameras import Feed, open_clock, open_feed
from animator.media.microphones import DEFAULT_MICROPHONE, open_microphone
from animator.motion.retargeter import Retargeter
from animator.realtime import outputs
from animator.realtime.latest import LatestFrame
from animator.realtime.meter import LiveStats
from animator.realtime.session import LiveSession
from animator.runtime.gradients import Untracked
from animator.runtime.pipeline import Pipeline
from animator.sources.photo import PhotoSource
from animator.tracking.setup import TrackerSetup

LONGEST_SIDE = 720  # unless a size is given; a larger picture would not keep up


@takes_options
def live(sources: AnyPath | Sequence[AnyPath], **options: Unpack[LiveOptions]) -> LiveStats:
    """Animate from a camera, a microphone or a preset until it ends, the window is closed or Ctrl-C is pressed.

    Args:
        sources: One photo, or several to switch between.

    Returns:
        The rate, the frames shown and dropped, and the delay.

    Raises:
        AnimatorError: A photo or the camera cannot be read, or an output cannot or must not be written.

    Example:
        >>> live("me.jpg", camera="driver.mp4", window=False, record="out.mp4")
    """
    if options["device"] == "auto" and options["tracker"] == "built-in":
        options["device"] = "cpu"  # for one frame at a time, launching a GPU's kernels costs more than they save
    if not (paths := as_paths(sources)):
        raise OptionError("sources must name at least one photo")
    check_live_options(options)
    tracker = tracker_for(options, options["driver_face"])
    recording = destination_for(options["record"] or "", options, tracker.compute)
    _check_outputs(recording, [*paths, *input_paths(options)], options)
    photos = [as_photo(prepare_source(path, options), path) for path in paths]
    photos = photos if options["size"] else [photo.within(LONGEST_SIDE) for photo in photos]

    with ExitStack() as resources, Untracked():
        pipeline = resources.enter_context(Pipeline())
        pipeline.run_on(tracker.compute.device)
        for photo in photos:
            _rehearse(photo, tracker, pipeline)
        preset = live_preset(photos, options)
        listener = live_listener(options)
        feed = resources.enter_context(_open_feed(preset, options))
        session = LiveSession(
            photos, RetargetOptions(**select(MotionOptions, options)), feed.frame_rate, recording.encoding
        )
        session.needs_face = not (preset or listener)
        if options["window"]:
            from animator.realtime.window import PreviewWindow  # pygame is slow to import

            session.window = resources.enter_context(PreviewWindow(session.size, inset=options["inset"]))
        if options["virtual_camera"]:
            session.virtual_camera = resources.enter_context(outputs.virtual_camera(feed.frame_rate))

        def drive(ticks: Iterable[Frames]) -> Driver:
            if preset:
                return under_sliders(LivePresetDriver(preset, ticks, lambda: session.options), options)
            if listener:
                return under_sliders(MicrophoneDriver(ticks, feed.frame_rate, listener, options["seed"]), options)
            return under_sliders(CameraDriver(ticks, feed.frame_rate, tracker, lambda: session.shedder.detail), options)

        frames = LatestFrame(feed.frames)
        if stats := options["stats"]:
            resources.callback(
                lambda: _write_stats(Path(stats), session.meter.stats(frames.dropped), options["overwrite"])
            )
        session.record(recording.path if options["record"] else None, overwrite=options["overwrite"])
        resources.callback(session.record, None)
        with frames, suppress(KeyboardInterrupt):
            session.run(frames, drive, pipeline)
    return session.meter.stats(frames.dropped)


def _rehearse(photo: PhotoSource, tracker: TrackerSetup, pipeline: Pipeline) -> None:
    """Drive a photo with itself and an open mouth, so that whatever is slow the first time is over."""
    camera = CameraDriver([single_frame(photo.draw(photo.rest)[0])], Fraction(30), tracker)
    performance = LayeredDriver(camera, SliderDriver({"mouth": 1, "eyes": -1})).start(pipeline)
    for states in Retargeter(photo.faces, RetargetOptions(), look_ahead=0)(performance):
        photo.draw(states)


def _open_feed(preset: PresetDriver | None, options: LiveOptions) -> AbstractContextManager[Feed]:
    if preset:
        return open_clock(preset.frame_rate, preset.seconds)
    if options["microphone"] is not None:
        wanted = DEFAULT_MICROPHONE if options["microphone"] is True else str(options["microphone"])
        return open_microphone(wanted, HEARD_SAMPLES, DELAY_SECONDS)
    return open_feed(None if options["camera"] is None else str(options["camera"]))


def _check_outputs(recording: media.Destination, inputs: list[Path], options: LiveOptions) -> None:
    if options["record"]:
        check_suffix(recording.path, "a recording", *media.VIDEO_SUFFIXES)
        recording.check(inputs=inputs, still=False)
    for path in as_paths(options["stats"]):
        if path.suffix.lower() in media.VIDEO_SUFFIXES:
            raise AnimatorError(f"{path} is a video's name, and the figures are JSON. End it in .json.")
        check_output(path, inputs=inputs, overwrite=options["overwrite"])


def _write_stats(path: Path, stats: LiveStats, overwrite: bool) -> None:
    with atomic_output(path, overwrite=overwrite) as partial:
        partial.write_text(json.dumps(stats, indent=2) + "\n")
