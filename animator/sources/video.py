"""A video as the source: its head and background stay, and the driver's expression replaces its own."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, groupby, islice, repeat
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
from animator.face.rest import RestFace, estimate_rest
from animator.models.registry import RenderNetworks
from animator.motion.dubbing import Dubber
from animator.motion.performance import Performance
from animator.motion.retargeter import REST_FRAMES, Retargeter
from animator.motion.skin import emphasised_folds
from animator.motion.sliders import with_sliders
from animator.motion.smoothing import REACH, smooth
from animator.motion.strength import scale_motion
from animator.ops.compositing import alpha_composite
from animator.remixing.temporal import TrackedFrame
from animator.rendering.video_renderer import VideoRenderer
from animator.runtime.pipeline import Pipeline
from animator.sources import framing
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.sources.output_frame import OutputFrame
from animator.sources.remix import RemixStage
from animator.tracking.frown import read_frowns
from animator.tracking.matting import cut_out
from animator.tracking.setup import TrackerSetup

_Targets = FaceState | Performance
_Pair = tuple[TrackedFrame, _Targets]

_MOST_FRAMES = 16  # in a batch; a blink or new maps of the skin end most stretches sooner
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
            early: list[Observations] = []
            stretches = (batches for _, batches in by_person(_noted(self._video.start(pipeline).batches, early)))
            found = (face for batch in next(stretches) for face in batch.points[batch.found])
            points = torch.stack(list(islice(found, REST_FRAMES)))
        self._early = Observations.join(early)
        self._video = replace(self._video, tracker=replace(self._video.tracker, known=self._early))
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
        self._batch_size = min(tracker.compute.batch_size(*self._size), _MOST_FRAMES)

    @functools.cached_property
    def _key(self) -> TrackedFrame:
        """The calmest early frame."""
        with Pipeline() as pipeline:
            if self._early.found.sum() > self._calmest + REACH:  # it need not be tracked again
                frames = chain.from_iterable(self._framed(self._video.pictures(pipeline), smooth([self._early])))
            else:
                frames = chain(self._read(pipeline).batches)
            return next(islice((each for each in frames if len(each.faces)), self._calmest, None))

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
        reference = FaceFit(self._reference.head, float(read_frowns(self._key.picture.cpu()[None], self._key.faces)))
        groups, own = Retargeter([reference], following)(driver), self._read(pipeline)
        targets = (group.faces[0] for group in rebatch(groups, 1))
        pairs = zip(own.batches, repeat(next(targets))) if driver.is_still else _by_time(own.batches, targets)
        return (own if driver.is_still else driver).with_batches(self._drawn(pairs, options, pipeline))

    def edit(self, sliders: BatchStream[Performance], pipeline: Pipeline) -> BatchStream[Frames]:
        """Start the stages that add a driver's sliders to each frame's own expression and pose."""
        own = self._read(pipeline)
        pairs = _with_sliders(own.batches, sliders.batches)
        return own.with_batches(self._drawn(pairs, RetargetOptions(strength=0), pipeline))

    def _dub(self, voice: BatchStream[Performance], strength: float, pipeline: Pipeline) -> BatchStream[Frames]:
        own = self._read(pipeline)
        pairs = _with_voice(own.batches, own.frame_rate, voice.batches)
        drawn = self._drawn(pairs, RetargetOptions(strength=0), pipeline, Dubber(strength))
        count = max(own.frame_count or 0, int((voice.frame_count or 0) * own.frame_rate / voice.frame_rate))
        return replace(own.with_batches(drawn), sound=voice.sound, frame_count=count or None)

    def for_video(self) -> "VideoSource":
        return self

    def replay(self, pipeline: Pipeline) -> BatchStream[Frames]:
        """Start the stages that give its frames with their own expression."""
        own = self._read(pipeline)
        return own.with_batches(self._finish(own.batches, pipeline))

    def _read(self, pipeline: Pipeline) -> BatchStream[TrackedFrame]:
        tracked, pictures = self._video.start_with_pictures(pipeline)
        framed = pipeline.stage("frame", self._framed(pictures, smooth(tracked.batches)))
        return tracked.with_batches(chain.from_iterable(framed))

    def _framed(self, pictures: Iterator[Tensor], tracked: Iterable[Observations]) -> Iterator[list[TrackedFrame]]:
        centre, followed = self._frame.centre(self._reference.head.points, self._crop_size), None
        for seen in tracked:
            frames = []
            for points, found, time, person in zip(
                seen.points, seen.found.tolist(), seen.times.tolist(), seen.people.tolist(), strict=True
            ):
                picture, faces = next(pictures), points[None][:found]
                if not framing.size_of(picture).equal(self._crop_size):
                    if found:
                        centre = followed = self._frame.follow(followed, faces, self._crop_size)
                    picture, faces = framing.crop_with_points(picture, faces, centre, self._crop_size)
                picture, faces = framing.resize_with_points(picture, faces, self._size)
                frames.append(TrackedFrame(self._on_background(picture, faces), faces, time, person))
                if len(frames) == self._batch_size:
                    yield frames
                    frames = []
            yield frames

    def _on_background(self, picture: Tensor, faces: Tensor) -> Tensor:
        if self._frame.background is not None:
            picture = cut_out(picture, faces, self._device)
        background = self._output.background
        return picture if background is None else alpha_composite(picture[None], background)[0]

    def _drawn(
        self, pairs: Iterable[_Pair], options: RetargetOptions, pipeline: Pipeline, dubber: Dubber | None = None
    ) -> Iterable[Frames]:
        """Start the stages that draw each target on its frame."""
        drawings = pipeline.stage("prepare", self._prepare(pairs, options, dubber))
        return self._finish(chain.from_iterable(pipeline.stage("render", (draw() for draw in drawings))), pipeline)

    def _prepare(
        self, pairs: Iterable[_Pair], options: RetargetOptions, dubber: Dubber | None
    ) -> Iterator[Callable[[], Sequence[TrackedFrame]]]:
        """For each stretch of frames, a function that draws it, so that the next stage can."""
        rests, renderers = {0: self._rest}, dict[int, VideoRenderer]()
        for frames, targets in _batched(pairs, self._batch_size):
            if not len(frames[0].faces):
                yield functools.partial(list, frames)
                continue
            faces, person = FaceFit.from_points(torch.cat([each.faces for each in frames])), frames[0].person
            if person not in renderers:  # after a cut, nobody gets another's eyes, teeth or shape
                rests.setdefault(person, estimate_rest(faces.head[:1], faces.model))
                renderers = {person: self._renderer(frames[0], faces[:1])}
            times = torch.tensor([each.time for each in frames], dtype=torch.float64)
            states = replace(self._states(faces, rests[person], targets, times, options, dubber), times=times)
            usual_eyes = rests[person].eye_heights if options.strengths["eyes"] else None
            pictures = torch.stack([each.picture for each in frames])
            while len(pictures):
                renderer = renderers[person] = renderers[person].next_frames(pictures, faces, usual_eyes)
                count = len(renderer)
                yield functools.partial(_draw, renderer, states[:count])
                pictures, faces, states = pictures[count:], faces[count:], states[count:]

    def _renderer(self, first: TrackedFrame, face: FaceFit) -> VideoRenderer:
        renderer = VideoRenderer(first.picture, face, self._device, self._networks)
        if first.person == 0 and face.blinking(self._rest.eye_heights).any():  # no open eye has been seen yet
            return renderer.with_eyes_of(self._key.picture, FaceFit.from_points(self._key.faces))
        return renderer

    def _states(
        self,
        faces: FaceFit,
        rest: RestFace,
        targets: _Targets,
        times: Tensor,
        options: RetargetOptions,
        dubber: Dubber | None,
    ) -> FaceState:
        """Return one person's faces, in their own poses, with a driver's expressions or a voice or sliders."""
        if isinstance(targets, Performance):
            head = dubber(faces, rest, targets, times) if dubber else faces.head
            return with_sliders(FaceState.of(head), targets.sliders, self._reference, speaks=True)
        strengths = options.strengths
        strengths["pose"] = 0
        targets = replace(targets, shape=targets.shape + (rest.head.shape - self._rest.head.shape))
        state = FaceState.of(scale_motion(faces, targets, strengths))
        folds = emphasised_folds(targets.folds, strengths)
        return replace(state, mouth=targets.mouth * (strengths["mouth"] > 0), folds=folds)

    def _finish(self, frames: Iterable[TrackedFrame], pipeline: Pipeline) -> Iterable[Frames]:
        if self._remix is None:
            return self._output.pad_frames(single_frame(frame.picture, frame.time) for frame in frames)
        return self._output.pad_frames(self._remix.video(frames, self._key, str(self._video.path), pipeline))


def _noted(batches: Iterable[Performance], early: list[Observations]) -> Iterator[Performance]:
    """Yield the batches, and note the landmarks of the first, so that those frames need not be tracked again."""
    for batch in batches:
        if sum(map(len, early)) < REST_FRAMES:
            early.append(Observations(batch.points, batch.found, batch.times, people=batch.people))
        yield batch


def _batched(pairs: Iterable[_Pair], size: int) -> Iterator[tuple[Sequence[TrackedFrame], _Targets]]:
    """Up to so many frames that all show one person or none, with their targets."""
    for _, alike in groupby(pairs, lambda pair: (len(pair[0].faces), pair[0].person)):
        while batch := list(islice(alike, size)):
            frames, targets = zip(*batch, strict=True)
            yield frames, targets[0].join(targets)


def _draw(renderer: VideoRenderer, states: FaceState) -> list[TrackedFrame]:
    return list(map(TrackedFrame, renderer(states).cpu(), states.points[:, None], states.times.tolist()))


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
