"""A prepared source, and the jobs that run the stages from end to end."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from animator.api.outputs import Outcome, ProgressCounter, beside_driver
from animator.core.batches import Frames
from animator.core.cues import unknown
from animator.core.errors import AnimatorError
from animator.core.options import (
    DEFAULT_ENCODING,
    REGIONS,
    AnyPath,
    Codec,
    Donors,
    Encoding,
    MotionMode,
    Precision,
    Progress,
    Region,
    RendererName,
    RetargetOptions,
    TextureOwner,
    TimeRange,
    TrackerName,
    split_options,
)
from animator.drivers.video import is_still, open_driver
from animator.face.sliders import checked
from animator.formats.files import check_output, is_archive
from animator.formats.motion import write_motion
from animator.media import Destination, check_media
from animator.models.registry import is_for_remix, load_render_networks
from animator.motion.sliders import apply_sliders
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.sources.framing import Framing
from animator.sources.opening import Picture, as_paths, as_tensor, is_video, open_source
from animator.sources.photo import PhotoSource
from animator.sources.remix import RemixStage
from animator.sources.video import VideoSource
from animator.tracking.setup import TrackerSetup


class Animator:
    """One source, prepared once, for any number of drivers.

    `source` is the path of a photo or a video, or a (height, width, 3 or 4) uint8 RGB array. The keywords are the
    command line's options.
    """

    def __init__(
        self,
        source: AnyPath | Picture,
        *,
        renderer: RendererName = "hybrid",
        device: str = "auto",
        precision: Precision = "auto",
        weights: AnyPath | Sequence[AnyPath] | None = None,
        tracker: TrackerName = "built-in",
        landmarks: AnyPath | None = None,
        face: int | Literal["all"] | None = None,
        crop: bool = False,
        size: int | tuple[int, int] | None = None,
        background: AnyPath | None = None,
        remix: Donors | None = None,
        texture: TextureOwner = "receptor",
    ) -> None:
        self._framing, compute = Framing(crop, size, background), choose_compute(device, precision)
        self.tracking = TrackerSetup(compute, tracker)
        self.inputs = [*as_paths(source), *as_paths(weights), *as_paths(landmarks), *self._framing.inputs]
        own, remixing = as_paths(weights), None
        if remix:
            for_remix = list(filter(is_for_remix, own))
            remixing, own = (
                RemixStage(remix, texture, self.tracking, for_remix),
                [each for each in own if each not in for_remix],
            )
            self.inputs += remixing.inputs
        painters = load_render_networks(renderer, compute.device, compute.dtype, own)
        self._source = open_source(source, self.tracking, face, landmarks, painters, self._framing, remixing)

    @property
    def portrait(self) -> PhotoSource:
        if isinstance(self._source, VideoSource):
            raise AnimatorError(f"{self._source.path} is a video, and this needs a photo. Save a frame of it.")
        return self._source

    def frames(
        self,
        driver: Iterable[Picture],
        *,
        frame_rate: float = 30,
        motion: MotionMode = "relative",
        strength: float = 1,
        regions: Collection[Region] = REGIONS,
    ) -> Iterator[Picture]:
        """One frame at the source's size for each RGB frame of the driver, which is read lazily, from a thread."""
        following = RetargetOptions(motion, strength, regions)
        if not frame_rate > 0:
            raise ValueError(f"frame_rate must be above 0, not {frame_rate}")
        timed = (
            Frames(as_tensor(picture)[None], torch.tensor([number / frame_rate], dtype=torch.float64))
            for number, picture in enumerate(driver)
        )

        def generate() -> Iterator[Picture]:
            with Pipeline() as pipeline:
                for batch in self._source.perform(self.tracking.track(timed, pipeline), following, pipeline):
                    yield from batch.pixels.numpy()

        return generate()

    def edit(self, *, like: AnyPath | None = None, au: Mapping[int, float] | None = None, **sliders: float) -> Picture:
        """The photo with its expression and pose changed by the sliders of `animate edit`."""
        values = {name: torch.tensor([float(value)]) for name, value in checked(sliders, au).items()}
        faces, cues = self.faces_like(like, self.portrait)
        points = torch.cat([apply_sliders(face, values, 1) for face in faces], 1)
        picture: Picture = self.portrait.draw(points, cues)[0].numpy()
        return picture

    def faces_like(self, like: AnyPath | None, portrait: PhotoSource) -> tuple[Tensor, Tensor]:
        """The portrait's landmarks and cues, with the expression and pose of the photo `like`."""
        if like is None:
            return portrait.faces, unknown(1)
        if not is_still(Path(like)):
            raise AnimatorError(f"{like} is not a photo. To follow a video, give it as the driver.")
        with Pipeline() as pipeline:
            (target,) = portrait.targets(open_driver(Path(like), pipeline, self.tracking), RetargetOptions())
        return target.points.view_as(portrait.faces), target.cues

    def write(
        self,
        driver: AnyPath,
        output: AnyPath,
        *,
        motion: MotionMode = "relative",
        strength: float = 1,
        regions: Collection[Region] = REGIONS,
        driver_face: int | None = None,
        start: float = 0,
        end: float | None = None,
        tracked: AnyPath | None = None,
        side_by_side: bool = False,
        codec: Codec | None = None,
        quality: int = DEFAULT_ENCODING.quality,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Outcome:
        """Animate from a video, a photo or a motion file, into a video or, from a still driver, a picture.

        `tracked` is a motion file that `track` made of the same part of the same driver, which then gives only sound.
        """
        following, span, driver = RetargetOptions(motion, strength, regions), TimeRange(start, end), Path(driver)
        source, destination = (
            self._source,
            Destination(Path(output), Encoding(codec, quality, self.tracking.compute.card)),
        )
        holds_still, is_motion = is_still(driver), driver.is_file() and is_archive(driver)
        destination.check(
            inputs=[driver, *as_paths(tracked), *self.inputs],
            overwrite=overwrite,
            still=holds_still and isinstance(source, PhotoSource),
            needs_alpha=self._framing.is_transparent,
        )
        if side_by_side and is_motion:
            raise AnimatorError(f"{driver} is a motion file, with no pictures to show side by side. Use its video.")
        with Pipeline() as pipeline:
            if tracked is None:
                opened = open_driver(driver, pipeline, self.tracking.of_face(driver_face), span)
            else:
                opened = open_driver(Path(tracked), pipeline, self.tracking)
            rate, count = opened.frame_rate, opened.frame_count_from_header
            sound = None if holds_still or is_motion else driver
            if isinstance(source, PhotoSource):
                frames = (source if destination.is_photo else source.for_video).perform(opened, following, pipeline)
            elif holds_still:
                frames = source.hold(opened, following, pipeline)
                rate, count, sound = source.info.frame_rate, source.info.frame_count_from_header, source.path
            else:
                frames = source.perform(opened, following, pipeline)
            if side_by_side:
                frames = beside_driver(frames, driver, span, pipeline)
            counter = ProgressCounter(count, progress)
            destination.write(counter.count(frames), rate, sound=sound)
        lost = source.without_face if holds_still and isinstance(source, VideoSource) else opened.without_face
        return Outcome(destination.path, counter.done, tuple(lost))


def animate(source: AnyPath, driver: AnyPath, output: AnyPath | None = None, **options: Any) -> Outcome:
    """Make the face in `source` act like the one in `driver`: a video, a photo or a motion file.

    The options are those of `Animator` and of its `write`. `output` defaults to SOURCE--DRIVER.mp4 in the working
    folder, or .png for a photo with a still driver.
    """
    source, driver = Path(source), Path(driver)
    preparing = split_options(options, Animator)
    check_media(source)
    output = Path(output or default_output(source, driver, preparing.get("background"), options.get("codec")))
    # Before the wait for the models.
    Destination(output).check(
        inputs=[source, driver], overwrite=options.get("overwrite", False), still=is_still(driver)
    )
    return Animator(source, **preparing).write(driver, output, **options)


def default_output(source: Path, driver: Path, background: AnyPath | None, codec: Codec | None) -> Path:
    is_photo = is_still(driver) and not is_video(source)
    suffix = Destination.usual_suffix(codec, still=is_photo, alpha=Framing(background=background).is_transparent)
    return Path(f"{source.stem}--{driver.stem.removesuffix('.motion')}{suffix}")


def track(
    driver: AnyPath,
    output: AnyPath | None = None,
    *,
    tracker: TrackerName = "built-in",
    driver_face: int | None = None,
    start: float = 0,
    end: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Save a driver's landmarks as a motion file, by default DRIVER.motion.npz in the working folder."""
    driver = Path(driver)
    output = Path(output or f"{driver.stem}.motion.npz")
    check_media(driver)
    check_output(output, inputs=[driver], overwrite=overwrite)
    if output.suffix.lower() != ".npz":
        raise AnimatorError(f"{output} is not a name for a motion file. End it in .motion.npz.")
    with Pipeline() as pipeline:
        opened = open_driver(
            driver, pipeline, TrackerSetup(choose_compute(device), tracker, driver_face), TimeRange(start, end)
        )
        write_motion(output, ProgressCounter(opened.frame_count_from_header, progress).count(opened), opened.frame_rate)
    return Outcome(output, opened.frames_read, tuple(opened.without_face))
