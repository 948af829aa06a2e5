"""The main job: a source acts like a driver."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Unpack

from animator import media
from animator.api.editing import expression_driver, under_sliders
from animator.api.options import (
    AnimateOptions,
    ExpressionOptions,
    MotionOptions,
    SourceOptions,
    TrackOptions,
    WriteOptions,
    as_paths,
    input_paths,
)
from animator.api.outputs import Outcome, ProgressCounter, deliver, destination_for, side_by_side
from animator.api.preparation import as_photo, prepare_source, tracker_for
from animator.api.presets import check_driver_options, preset_driver
from animator.api.speech import suited_to
from animator.core.batches import single_frame
from animator.core.keywords import check_range, select, takes_options
from animator.core.options import DEFAULT_PRESET, AnyPath, RetargetOptions, TimeRange
from animator.core.streams import BatchStream
from animator.drivers.base import Driver, FileDriver
from animator.drivers.frames import FrameDriver
from animator.drivers.opening import open_driver
from animator.formats.files import check_output, check_suffix
from animator.formats.motion import write_motion
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.sources.base import Source
from animator.sources.framing import is_transparent
from animator.sources.opening import Picture, as_tensor, is_video
from animator.tracking.setup import TrackerSetup


class Animator:
    """One source, prepared once, for any number of drivers.

    Example:
        >>> portrait = Animator("source.jpg", crop=True)
        >>> portrait.write("driver.mp4", "out.mp4", strength=1.2)
    """

    @takes_options
    def __init__(self, source: AnyPath | Picture, **options: Unpack[SourceOptions]) -> None:
        """Prepare a source.

        Args:
            source: The path of a photo or a video, or a (height, width, 3 or 4) uint8 RGB array.

        Raises:
            AnimatorError: A file cannot be read, or the source shows no face.
        """
        self._name, self._inputs = source, [*as_paths(source), *input_paths(options)]
        self._tracker, self._needs_alpha = tracker_for(options), is_transparent(options["background"])
        self._source, self._weights = prepare_source(source, options), options["weights"]

    @takes_options
    def frames(
        self, driver: Iterable[Picture], *, frame_rate: float = 30, **options: Unpack[MotionOptions]
    ) -> Iterator[Picture]:
        """Yield a (height, width, 3 or 4) uint8 frame at the source's size for each frame of the driver.

        Args:
            driver: RGB uint8 arrays, which are read lazily, from another thread.
            frame_rate: The driver's frames a second.
        """
        check_range("`frame_rate`", frame_rate, 1e-6)
        timed = (single_frame(as_tensor(picture), number / frame_rate) for number, picture in enumerate(driver))
        frames = FrameDriver(timed, Fraction(frame_rate), self._tracker)
        return _pictures(self._source, frames, RetargetOptions(**options))

    @takes_options
    def edit(self, **options: Unpack[ExpressionOptions]) -> Picture:
        """Return the photo with another expression and pose, as a (height, width, 3 or 4) uint8 array.

        Raises:
            AnimatorError: The source is a video, or `like` is not a photo of a face.
        """
        source = as_photo(self._source, self._name)
        with Pipeline() as pipeline:
            (states,) = Retargeter(source.faces, RetargetOptions())(
                expression_driver(options, self._tracker).start(pipeline)
            )
        source = source.with_eyes_of(Path(options["like"]), self._tracker) if options["like"] else source
        return source.draw(states)[0].numpy()

    @takes_options
    def write(
        self, driver: AnyPath | None = None, output: AnyPath | None = None, **options: Unpack[WriteOptions]
    ) -> Outcome:
        """Animate the source into a file.

        Args:
            driver: A video, a photo, a voice or a motion file. With none, the source acts `preset`, or idles.
            output: A video, a folder for frames or, with a still source and driver, a picture.

        Raises:
            AnimatorError: The driver cannot be read or shows no face, or the output cannot or must not be written.

        Example:
            >>> Animator("source.jpg").write(output="nod.gif", preset="nod", loop=True)
        """
        if output is None:
            raise TypeError('Animator.write() needs an output, as in write(output="out.mp4", preset="nod").')
        check_driver_options(driver, options)
        tracker, excerpt = self._tracker.with_face(options["driver_face"]), TimeRange(options["start"], options["end"])
        tracker = replace(tracker, reads_detail=options["detail"])
        opened = None if driver is None else open_driver(Path(driver), tracker, excerpt, options["seed"])
        destination = destination_for(output, options, self._tracker.compute)
        inputs = [*as_paths(driver), *input_paths(options), *self._inputs]
        is_still = opened is not None and opened.is_still and self._source.is_still
        destination.check(inputs=inputs, still=is_still, needs_alpha=self._needs_alpha)
        source = self._source if destination.is_photo else self._source.for_video()
        with Pipeline() as pipeline:
            beside = opened.pictures(pipeline) if opened and options["side_by_side"] else None
            performance = self._performance(opened, options, pipeline)
            frames = source.animate(performance, RetargetOptions(**select(MotionOptions, options)), pipeline)
            frames = frames.with_batches(side_by_side(beside, frames.batches)) if beside else frames
            return deliver(frames, destination, options["progress"], source.profile)

    def _performance(
        self, opened: FileDriver | None, options: WriteOptions, pipeline: Pipeline
    ) -> BatchStream[Performance]:
        """Start the driver, its motion file or else a preset, with any sliders on top."""
        if opened is None:
            return under_sliders(preset_driver(self._source, self._name, options), options).start(pipeline)
        read = open_driver(Path(options["tracked"]), self._tracker) if options["tracked"] else opened
        read = suited_to(self._source, read, self._weights, options)
        return replace(under_sliders(read, options).start(pipeline), sound=opened.sound, is_still=opened.is_still)


def _pictures(source: Source, driver: Driver, options: RetargetOptions) -> Iterator[Picture]:
    with Pipeline() as pipeline:
        for batch in source.animate(driver.start(pipeline), options, pipeline).batches:
            yield from batch.pixels.numpy()


@takes_options
def animate(
    source: AnyPath, driver: AnyPath | None = None, output: AnyPath | None = None, **options: Unpack[AnimateOptions]
) -> Outcome:
    """Make the face in a source act like the one in a driver, or act a ready-made motion.

    Args:
        source: A photo or a video.
        driver: A video, a photo, a voice or a motion file. With none, the source acts `preset`, or idles.
        output: By default SOURCE--DRIVER.mp4 or SOURCE--PRESET.mp4 in the working folder, or .png for a photo with a
            still driver.

    Raises:
        AnimatorError: An input cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> animate("source.jpg", "driver.mp4", "out.mp4", regions=["eyes", "mouth"])
        >>> animate("source.jpg", output="wink.gif", preset="wink", loop=True)
    """
    check_driver_options(driver, options)
    source, driver = Path(source), None if driver is None else Path(driver)
    media.check_media(source)
    output = Path(output or default_output(source, driver, options))
    # Before the wait for the models.
    inputs = [source, *as_paths(driver)]
    media.Destination(output, overwrite=options["overwrite"]).check(inputs=inputs, still=_is_still(driver))
    return Animator(source, **select(SourceOptions, options)).write(driver, output, **select(WriteOptions, options))


def _is_still(driver: Path | None) -> bool:
    return driver is not None and open_driver(driver, TrackerSetup(choose_compute("cpu"))).is_still


def default_output(source: Path, driver: Path | None, options: Mapping[str, Any]) -> Path:
    """Return the name that the main job's result gets when none is given."""
    is_photo = _is_still(driver) and not is_video(source)
    suffix = media.Destination.usual_suffix(
        options["codec"], still=is_photo, alpha=is_transparent(options["background"])
    )
    motion = driver.stem.removesuffix(".motion") if driver else options["preset"] or DEFAULT_PRESET
    return Path(f"{source.stem}--{motion}{suffix}")


@takes_options
def track(driver: AnyPath, output: AnyPath | None = None, **options: Unpack[TrackOptions]) -> Outcome:
    """Save a driver's motion, to animate any number of sources with later.

    Args:
        driver: A video, a photo or a voice.
        output: By default DRIVER.motion.npz in the working folder.

    Raises:
        AnimatorError: The driver cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> track("driver.mp4", "take.motion.npz", start=2)
    """
    excerpt = TimeRange(options["start"], options["end"])
    opened = open_driver(Path(driver), tracker_for(options, options["driver_face"]), excerpt, options["seed"])
    output = Path(output or f"{opened.path.stem}.motion.npz")
    check_output(output, inputs=[opened.path], overwrite=options["overwrite"])
    check_suffix(output, "a motion file", ".motion.npz")
    with Pipeline() as pipeline:
        stream = opened.start(pipeline)
        counter = ProgressCounter(stream.frame_count, options["progress"])
        batches = (batch if options["detail"] else batch.without_detail() for batch in stream.batches)
        write_motion(output, counter.count(batches), stream.frame_rate, overwrite=options["overwrite"])
    return Outcome(output, counter.done, tuple(stream.frames_without_face))
