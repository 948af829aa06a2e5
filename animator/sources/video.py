"""A video as the source: its head and background stay, and the driver's expression replaces its own."""

import functools
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, islice, starmap
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames, Observations, rebatch
from animator.core.errors import AnimatorError
from animator.core.options import RetargetOptions
from animator.drivers.video import open_driver
from animator.face.fit import FaceFit
from animator.face.rest import estimate_rest
from animator.models.face import load_face_model
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import RenderNetworks
from animator.motion.cueing import emphasised_cues
from animator.motion.retargeter import REST_FRAMES, follow
from animator.motion.smoothing import smooth
from animator.motion.strength import scale_motion
from animator.ops.compositing import alpha_composite
from animator.rendering.eyes import EyePainter
from animator.rendering.matting import cut_out
from animator.rendering.renderer import Renderer
from animator.rendering.teeth import Teeth
from animator.runtime.pipeline import Pipeline
from animator.sources import framing
from animator.sources.framing import Framing
from animator.sources.remix import RemixStage, TrackedFrame
from animator.tracking.setup import TrackerSetup

_OPEN = 0.75  # of an eye's usual height
_GOOD_GAP = 0.12  # between the lips, in eye spans
_CAMERA_LAG = 0.15  # the share of the way to the head that a crop moves in a frame


@dataclass(frozen=True)
class _Shot:
    picture: Tensor
    faces: Tensor  # (1 or 0, 478, 3)
    time: float


@dataclass
class _Kept:
    """What earlier frames showed."""

    eyes: dict[int, EyePainter] = field(default_factory=dict)
    teeth: Teeth | None = None


class VideoSource:
    def __init__(
        self, path: Path, tracking: TrackerSetup, networks: RenderNetworks, frame: Framing, remixing: RemixStage | None
    ) -> None:
        self._remixing, self.without_face = remixing, list[range]()
        self.path, self._tracking, self._painters, self._frame = path, tracking, networks, frame
        self._background = frame.read_background()
        with Pipeline() as pipeline:
            found = (face for batch in open_driver(path, pipeline, tracking) for face in batch.points[batch.found])
            faces = torch.stack(list(islice(found, REST_FRAMES)))
        with media.VideoReader(path) as reader:
            self.info = reader.info
        puppet = FaceFit(faces)
        self._usual_eyes = estimate_rest(puppet.head, puppet.model).eye_heights
        unusual = (puppet.eye_heights / self._usual_eyes - 1).abs().sum(1) + puppet.head.angles[:, :2].norm(dim=1)
        self._reference_number = int(unusual.argmin())  # among the frames that have a face
        self._reference = faces[self._reference_number]
        size = torch.tensor([self.info.width, self.info.height])
        self._crop_size = framing.head_box(self._reference[None], size)[1] if frame.crop else size
        if remixing is not None:
            with Pipeline() as pipeline:
                key = next(
                    islice((shot for shot in self._shots(pipeline) if len(shot.faces)), self._reference_number, None)
                )
            self._key = key.picture, key.faces, key.time

    @functools.cached_property
    def _size(self) -> tuple[int, int]:
        return framing.video_size(*self._frame.fitted(*self._crop_size.tolist()), str(self.path))

    def perform(
        self, driver: Iterable[Observations], following: RetargetOptions, pipeline: Pipeline
    ) -> Iterator[Frames]:
        """The driver sets the length. Past its own end, the source's last frame stays."""
        targets = rebatch(follow(self._reference, driver, RetargetOptions(following.motion)), 1)
        return self._render(_by_time(targets, self._shots(pipeline)), following, pipeline)

    def hold(self, driver: Iterable[Observations], following: RetargetOptions, pipeline: Pipeline) -> Iterator[Frames]:
        """A still driver's expression, for the source's whole length."""
        (target,) = follow(self._reference, driver, RetargetOptions(following.motion))
        return self._render(((shot, target, shot.time) for shot in self._shots(pipeline)), following, pipeline)

    def replay(self, pipeline: Pipeline) -> Iterator[Frames]:
        """With its own expression."""
        return self._delivered(((shot.picture, shot.faces, shot.time) for shot in self._shots(pipeline)), pipeline)

    def _delivered(self, moments: Iterable[TrackedFrame], pipeline: Pipeline) -> Iterator[Frames]:
        if self._remixing is None:
            return (Frames(picture[None], torch.tensor([time], dtype=torch.float64)) for picture, _, time in moments)
        return self._remixing.video(moments, self._key, str(self.path), pipeline)

    def _shots(self, pipeline: Pipeline) -> Iterator[_Shot]:
        driver = open_driver(self.path, pipeline, self._tracking)
        tracked, self.without_face = rebatch(smooth(driver, load_face_model().mean), 1), driver.without_face
        # Decoding twice is cheaper than holding every frame until its landmarks are ready.
        frames = pipeline.keep(media.VideoReader(self.path)).batches(1)
        return pipeline.stage("frame", self._framed(frames, tracked))

    def _framed(self, frames: Iterable[Frames], tracked: Iterable[Observations]) -> Iterator[_Shot]:
        centre, lag = framing.head_box(self._reference[None], self._crop_size)[0], 1.0
        background = None if self._background is None else framing.resize_to_cover(self._background, *self._size)
        for frame, landmarks in zip(frames, tracked, strict=True):
            picture, faces = frame.pixels[0], landmarks.points[landmarks.found]
            if len(faces):
                centre, lag = centre.lerp(framing.head_box(faces, self._crop_size)[0], lag), _CAMERA_LAG
            picture, faces = framing.resize_with_points(
                *framing.crop_with_points(picture, faces, centre, self._crop_size), self._size
            )
            if self._frame.background is not None:
                picture = cut_out(picture, faces, load_mediapipe(self._tracking.compute.device).matte)
            yield _Shot(
                picture if background is None else alpha_composite(picture[None], background)[0],
                faces,
                frame.times.item(),
            )

    def _render(
        self, moments: Iterable[tuple[_Shot, Observations, float]], following: RetargetOptions, pipeline: Pipeline
    ) -> Iterator[Frames]:
        if set(following.regions) == {"pose"}:
            raise AnimatorError(
                f"{self.path} is a video, and keeps its own pose. Add eyes, brows or mouth to --regions."
            )

        strengths, kept = following.strengths, _Kept()
        strengths["pose"] = 0

        def prepare(shot: _Shot, target: Observations, time: float) -> Callable[[], TrackedFrame]:
            if not len(shot.faces):
                return lambda: (shot.picture, shot.faces, time)
            renderer = self._renderer(shot, kept, borrows_eyes=strengths["eyes"] > 0)
            points = scale_motion(FaceFit(shot.faces), target.points, strengths)
            return lambda: (renderer(points, emphasised_cues(target.cues, following))[0].cpu(), points, time)

        drawn = (draw() for draw in pipeline.stage("prepare", starmap(prepare, moments)))
        return self._delivered(pipeline.stage("render", drawn), pipeline)

    def _renderer(self, shot: _Shot, kept: _Kept, *, borrows_eyes: bool) -> Renderer:
        device, puppet = self._tracking.compute.device, FaceFit(shot.faces)
        renderer = Renderer(shot.picture, shot.faces[0], device, self._painters, background="none", reused=False)
        # While the source blinks, its eyes are those of the last frame that showed them.
        for side, eye in enumerate(renderer.eyes):
            if puppet.eye_heights[0, side] > _OPEN * self._usual_eyes[side]:
                kept.eyes[side] = copy(eye)
                kept.eyes[side].is_borrowed = True
            elif borrows_eyes:
                renderer.eyes[side] = kept.eyes.get(side, eye)
        # And its teeth are those of the frame that has shown them best, so that they do not flicker.
        if renderer.mouth:
            own = renderer.mouth.teeth
            if own.are_shown and min(own.gap, _GOOD_GAP) > 1.2 * (kept.teeth.gap if kept.teeth else 0):
                kept.teeth = own
            renderer.mouth.teeth = kept.teeth or own
        return renderer


def _by_time(targets: Iterator[Observations], shots: Iterator[_Shot]) -> Iterator[tuple[_Shot, Observations, float]]:
    """Each target with the source's nearest frame, both counted from their first."""
    first, shot = next(targets), next(shots)
    lead, upcoming = shot.time - first.times.item(), next(shots, None)
    for target in chain([first], targets):
        time = target.times.item()
        while upcoming is not None and shot.time + upcoming.time <= 2 * (time + lead):
            shot, upcoming = upcoming, next(shots, None)
        yield shot, target, time
