"""A video as the source: its head and background stay, and the driver's expression replaces its own."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice, repeat
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames, Observations, by_person, rebatch, single_frame
from animator.core.errors import AnimatorError
from animator.core.options import RetargetOptions
from animator.core.state import FaceState
from animator.core.streams import BatchStream, TimeCursor
from animator.drivers.video import VideoDriver
from animator.face.fit import FaceFit
from animator.face.rest import estimate_rest
from animator.models.registry import RenderNetworks
from animator.motion.cueing import emphasised_cues
from animator.motion.dubbing import Dubber
from animator.motion.performance import Performance
from animator.motion.retargeter import REST_FRAMES, Retargeter
from animator.motion.skin import emphasised_folds
from animator.motion.sliders import with_sliders
from animator.motion.smoothing import smooth
from animator.motion.strength import scale_motion
from animator.ops.compositing import alpha_composite
from animator.rendering.renderer import Renderer
from animator.runtime.pipeline import Pipeline
from animator.sources import framing
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.sources.output_frame import OutputFrame
from animator.sources.remix import RemixStage, TrackedFrame
from animator.tracking.matting import cut_out
from animator.tracking.setup import TrackerSetup

_SAME_MOMENT = 0.011  # seconds; a voice has a frame at least this near to any time within it


class VideoSource(Source):
    """Each frame is warped from its own pixels. Expressions are worked out on its calmest early frame."""

    is_still, face_count, profile = False, 1, None

    def __init__(
        self, path: Path, tracker: TrackerSetup, networks: RenderNetworks, frame: Framing, remix: RemixStage | None
    ) -> None:
        self._video = VideoDriver(path, replace(tracker, reads_detail=False))
        self._networks, self._frame, self._remix = networks, frame.for_video(str(path)), remix
        self._device = tracker.compute.device
        with Pipeline() as pipeline:
            stretches = (batches for _, batches in by_person(self._video.start(pipeline).batches))
            found = (face for batch in next(stretches) for face in batch.points[batch.found])
            points = torch.stack(list(islice(found, REST_FRAMES)))
        with media.VideoReader(path) as reader:
            size = torch.tensor([reader.info.width, reader.info.height])
        faces = FaceFit.from_points(points)
        self._rest = estimate_rest(faces.head, faces.model)
        unusual = (faces.eye_heights / self._rest.eye_heights - 1).abs().sum(1) + faces.head.angles[:, :2].norm(dim=1)
        self._calmest = int(unusual.argmin())  # among the frames that have a face
        self._reference = FaceFit.from_points(points[self._calmest])
        self._frame.check_window(self._reference.head.points, size, str(path))
        self._crop_size = self._frame.window(self._reference.head.points, size)
        self._size = framing.video_size(*self._frame.fitted(*self._crop_size.tolist()), str(path))
        self._output = OutputFrame(self._frame, self._size)

    @functools.cached_property
    def _key(self) -> TrackedFrame:
        """The calmest early frame."""
        with Pipeline() as pipeline:
            return next(islice((each for each in self._read(pipeline).batches if len(each.faces)), self._calmest, None))

    def animate(
        self, driver: BatchStream[Performance], options: RetargetOptions, pipeline: Pipeline
    ) -> BatchStream[Frames]:
        """A moving driver sets the length, and the source's last frame stays past its end. A still one holds."""
        if set(options.regions) == {"pose"}:
            cause = "is a video, and keeps its own pose. Add eyes, brows or mouth to `regions`"
            raise AnimatorError(f"{self._video.path} {cause}.")
        if driver.dubs:
            return self._dub(driver, options.strengths["mouth"], pipeline)
        following = RetargetOptions(options.motion, detail=options.detail)
        groups, own = Retargeter([self._reference], following)(driver), self._read(pipeline)
        targets = (group.faces[0] for group in rebatch(groups, 1))
        pairs = zip(own.batches, repeat(next(targets))) if driver.is_still else _by_time(own.batches, targets)
        drawn = pipeline.stage("render", (draw() for draw in pipeline.stage("prepare", self._prepare(pairs, options))))
        return (own if driver.is_still else driver).with_batches(self._finish(drawn, pipeline))

    def edit(self, sliders: BatchStream[Performance], pipeline: Pipeline) -> BatchStream[Frames]:
        """Start the stages that add a driver's sliders to each frame's own expression and pose."""
        own = self._read(pipeline)
        prepared = self._prepare(_with_sliders(own.batches, sliders.batches), RetargetOptions(strength=0))
        drawn = pipeline.stage("render", (draw() for draw in pipeline.stage("prepare", prepared)))
        return own.with_batches(self._finish(drawn, pipeline))

    def _dub(self, voice: BatchStream[Performance], strength: float, pipeline: Pipeline) -> BatchStream[Frames]:
        own = self._read(pipeline)
        pairs = _with_voice(own.batches, own.frame_rate, voice.batches)
        prepared = self._prepare(pairs, RetargetOptions(strength=0), Dubber(strength))
        drawn = pipeline.stage("render", (draw() for draw in pipeline.stage("prepare", prepared)))
        count = max(own.frame_count or 0, int((voice.frame_count or 0) * own.frame_rate / voice.frame_rate))
        return replace(own.with_batches(self._finish(drawn, pipeline)), sound=voice.sound, frame_count=count or None)

    def for_video(self) -> "VideoSource":
        return self

    def replay(self, pipeline: Pipeline) -> BatchStream[Frames]:
        """Start the stages that give its frames with their own expression."""
        own = self._read(pipeline)
        return own.with_batches(self._finish(own.batches, pipeline))

    def _read(self, pipeline: Pipeline) -> BatchStream[TrackedFrame]:
        tracked = self._video.start(pipeline)
        # Decoding twice is cheaper than holding every frame until its landmarks are ready.
        framed = self._framed(self._video.pictures(pipeline), rebatch(smooth(tracked.batches), 1))
        return tracked.with_batches(pipeline.stage("frame", framed))

    def _framed(self, pictures: Iterable[Tensor], tracked: Iterable[Observations]) -> Iterator[TrackedFrame]:
        centre, background = self._frame.centre(self._reference.head.points, self._crop_size), self._output.background
        followed = None
        for picture, seen in zip(pictures, tracked, strict=True):
            if len(faces := seen.points[seen.found]):
                centre = followed = self._frame.follow(followed, faces, self._crop_size)
            picture, faces = framing.crop_with_points(picture, faces, centre, self._crop_size)
            picture, faces = framing.resize_with_points(picture, faces, self._size)
            if self._frame.background is not None:
                picture = cut_out(picture, faces, self._device)
            if background is not None:
                picture = alpha_composite(picture[None], background)[0]
            yield TrackedFrame(picture, faces, seen.times.item(), int(seen.people))

    def _prepare(
        self,
        pairs: Iterable[tuple[TrackedFrame, FaceState | Performance]],
        options: RetargetOptions,
        dubber: Dubber | None = None,
    ) -> Iterator[Callable[[], TrackedFrame]]:
        """For each frame, a function that draws it, so that the next stage can."""
        strengths, rests, renderers = options.strengths, {0: self._rest}, dict[int, Renderer]()
        strengths["pose"] = 0
        for frame, target in pairs:
            if not len(frame.faces):
                yield frame._replace
                continue
            face = FaceFit.from_points(frame.faces)
            if (person := frame.person) not in renderers:  # after a cut, nobody gets another's eyes, teeth or shape
                rests.setdefault(person, estimate_rest(face.head, face.model))
                renderers = {
                    person: Renderer(frame.picture, face, self._device, self._networks, background="none", reused=False)
                }
                if person == 0 and face.blinking(self._rest.eye_heights).any():  # no open eye has been seen yet
                    renderers[0] = renderers[0].with_eyes_of(self._key.picture, FaceFit.from_points(self._key.faces))
            usual_eyes = rests[person].eye_heights if strengths["eyes"] else None
            renderer = renderers[person] = renderers[person].next_frame(frame.picture, face, usual_eyes)
            if isinstance(target, Performance):
                head = dubber(face, rests[person], target, frame.time) if dubber else face.head
                state = with_sliders(FaceState.of(head), target.sliders, self._reference, speaks=True)
                yield functools.partial(_draw, renderer, state, frame.time)
                continue
            target = replace(target, shape=target.shape + (rests[person].head.shape - self._rest.head.shape))
            state = FaceState.of(scale_motion(face, target, strengths), emphasised_cues(target.cues, options))
            state = replace(state, mouth=target.mouth * (strengths["mouth"] > 0))
            state = replace(state, folds=emphasised_folds(target.folds, strengths))
            yield functools.partial(_draw, renderer, state, frame.time)

    def _finish(self, frames: Iterable[TrackedFrame], pipeline: Pipeline) -> Iterable[Frames]:
        if self._remix is None:
            return self._output.pad_frames(single_frame(frame.picture, frame.time) for frame in frames)
        return self._output.pad_frames(self._remix.video(frames, self._key, str(self._video.path), pipeline))


def _draw(renderer: Renderer, state: FaceState, time: float) -> TrackedFrame:
    return TrackedFrame(renderer(state)[0].cpu(), state.points, time)


def _with_sliders(
    frames: Iterable[TrackedFrame], sliders: Iterable[Performance]
) -> Iterator[tuple[TrackedFrame, Performance]]:
    """Each frame with the sliders at its time. Both count from their first."""
    cursor, start = TimeCursor((each, each.times.item()) for each in rebatch(sliders, 1)), None
    for frame in frames:
        start = frame.time if start is None else start
        yield frame, cursor.at(frame.time - start)


def _with_voice(
    frames: Iterable[TrackedFrame], rate: Fraction, voice: Iterable[Performance]
) -> Iterator[tuple[TrackedFrame, Performance]]:
    """Each frame, on the voice's clock, with the speaker then. Whichever ends first holds its last frame."""
    cursor, shift = TimeCursor((each, each.times.item()) for each in rebatch(voice, 1)), None
    start = cursor.at(0).times.item()
    for frame in frames:
        shift = start - frame.time if shift is None else shift
        last = frame._replace(time=frame.time + shift)
        yield last, cursor.at(last.time - start)
    while True:
        last = last._replace(time=last.time + 1 / rate)
        if (speaker := cursor.at(last.time - start)).times.item() < last.time - _SAME_MOMENT:
            return
        yield last, speaker


def _by_time(frames: Iterable[TrackedFrame], targets: Iterable[FaceState]) -> Iterator[tuple[TrackedFrame, FaceState]]:
    """Each target with the source's nearest frame, which takes the target's time. Both count from their first."""
    cursor, start = TimeCursor((frame, frame.time) for frame in frames), None
    for target in targets:
        time = target.times.item()
        start = time if start is None else start
        yield cursor.at(time - start)._replace(time=time), target
