"""The motion stage: a driver's performance in, the states of the source's faces out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from animator.core.batches import Observations, by_person
from animator.core.options import MotionMode, RetargetOptions
from animator.core.state import FaceState, GroupState
from animator.core.streams import BatchStream
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose, picture_roll
from animator.face.rest import estimate_rest
from animator.motion.brows import BrowTransfer
from animator.motion.easing import Easing
from animator.motion.performance import Performance
from animator.motion.shoulders import Shoulders
from animator.motion.skin import SkinTransfer, emphasised_folds
from animator.motion.sliders import with_sliders
from animator.motion.smoothing import REACH, smooth
from animator.motion.strength import scale_motion
from animator.motion.transfer import AbsoluteTransfer, RelativeTransfer

REST_FRAMES = 120  # from a person's first face on; enough to hold a calm moment
_LIVE_REST_SECONDS = 1.0  # with no look-ahead, the rest face settles while it is in use
_MOOD_IN_SPEECH = 0.4  # the share of a photo's own expression that stays; a whole grin could not speak
_RELEARN_EVERY = 6  # frames, while it settles


class Retargeter:
    """Makes a source's faces follow any driver. `faces` and `options` may be changed between frames.

    It reads up to `look_ahead` frames before it answers, to learn each person's rest face and to smooth without lag.
    With none, as for a camera, each frame is answered at once, and a lost face relaxes instead of freezing.
    """

    def __init__(self, faces: Sequence[FaceFit], options: RetargetOptions, look_ahead: int = REST_FRAMES) -> None:
        self.faces, self.options, self._look_ahead = faces, options, look_ahead
        self._easings: dict[FaceFit, Easing] = {}
        self._shoulders: dict[FaceFit, Shoulders] = {}
        self.reset()

    def reset(self) -> None:
        """Learn the driver's rest face again."""
        self._samples: dict[int, Observations] = {}
        self._mappings: dict[int, dict[FaceFit, _Mapping]] = {}

    def __call__(self, driver: BatchStream[Performance]) -> Iterator[GroupState]:
        """Yield the faces' states for every frame of the driver. In a single picture, the shoulders stay."""
        states, self._loop_seconds = self._heads(driver), driver.loop_seconds
        self._mood = _MOOD_IN_SPEECH if driver.is_voice else 0.0
        return (
            states
            if driver.is_still
            else (GroupState(list(map(self._with_shoulders, self.faces, each.faces))) for each in states)
        )

    def _with_shoulders(self, face: FaceFit, state: FaceState) -> FaceState:
        if face not in self._shoulders:
            self._shoulders[face] = Shoulders(face.head, self._loop_seconds)
        return replace(state, shoulders=self._shoulders[face](state))

    def _heads(self, driver: BatchStream[Performance]) -> Iterator[GroupState]:
        given = (batch if self.options.detail else batch.without_detail() for batch in driver.batches)
        for person, batches in by_person(smooth(given, min(self._look_ahead, REACH))):
            waiting: list[Performance] = []
            for batch in batches:
                waiting.append(batch)
                self._learn(person, batch)
                if person not in self._samples or len(self._samples[person]) >= self._look_ahead:
                    yield from (self._states(person, each, driver.copies_pose) for each in waiting)
                    waiting = []
            is_lone_frame = [len(sample) for sample in self._samples.values()] == [1]
            yield from (self._states(person, each, driver.copies_pose or is_lone_frame) for each in waiting)

    def _learn(self, person: int, batch: Performance) -> None:
        """Add to the frames that a person's rest face is learned from, until there are enough."""
        if (sample := self._samples.get(person)) is None:
            grown: Observations = batch[batch.found.cumsum(0) > 0]
        elif len(sample) < self._look_ahead or (
            not self._look_ahead and batch.times[0] < sample.times[0] + _LIVE_REST_SECONDS
        ):
            grown = sample.join([sample, batch])
        else:
            return
        if len(grown):
            self._samples[person] = grown[: self._look_ahead or None]
        if sample is None or len(grown) // _RELEARN_EVERY > len(sample) // _RELEARN_EVERY:
            self._mappings[person] = {}

    def _states(self, person: int, batch: Performance, copies_pose: bool) -> GroupState:
        batch = replace(batch, mouth=batch.mouth * (self.options.strengths["mouth"] > 0))
        seen, states = batch[batch.found], []
        heads = _heads_of(seen) if len(seen) else None
        for number, face in enumerate(self.faces):
            targets, mappings = None, self._mappings[person]
            if heads and self.options.strength:
                if face not in mappings:
                    first = self._samples[person]
                    mappings[face] = _Mapping(face, first[first.found], self.options.motion, copies_pose, self._mood)
                targets = mappings[face](heads, seen, self.options)
            if face not in self._easings or not self.options.strength:
                self._easings[face] = Easing(face.head, holds=self._look_ahead > 0)
            state = self._easings[face](batch if targets else replace(batch, found=batch.found & False), targets)
            if (sliders := batch.sliders_of(number)).any():
                speaks = person in self._samples and not copies_pose and self.options.strengths["mouth"] > 0
                state = with_sliders(state, sliders, face, speaks=speaks)
            states.append(state)
        return GroupState(states)


def _heads_of(seen: Observations) -> FaceState:
    return FaceState.of(fit_pose(seen.points), seen.times)


class _Mapping:
    """Retargets one person to one of the source's faces, levelling both first if their pictures are turned."""

    def __init__(self, face: FaceFit, first: Observations, mode: MotionMode, copies_pose: bool, mood: float) -> None:
        sample = _heads_of(first)
        self._skin = SkinTransfer(sample, first.skin, mode) if first.skin.any() else None
        self._source_roll, self._driver_roll = picture_roll(face.head), picture_roll(sample)
        face, sample = FaceFit(face.head.rolled(-self._source_roll), face.frown), sample.rolled(-self._driver_roll)
        self._brows, rest = BrowTransfer(face, first.frowns, mode), estimate_rest(sample, face.model)
        self._transfer = (
            AbsoluteTransfer(face, rest, sample[:1])
            if mode == "absolute"
            else RelativeTransfer(face, rest, still=copies_pose, mood=mood)
        )

    def __call__(self, heads: FaceState, seen: Observations, options: RetargetOptions) -> FaceState:
        head, folds = self._transfer(heads.rolled(-self._driver_roll)), heads.folds
        if self._skin and seen.skin.numpy().any():  # live mode may have shed the maps
            offsets, folds = self._skin(heads, seen.skin)
            head = replace(head, shape=head.shape + offsets)
        offsets, lines = self._brows(head, seen.frowns)
        head = scale_motion(self._transfer.face, replace(head, shape=head.shape + offsets), options.strengths)
        folds = emphasised_folds(folds + lines, options.strengths)
        return replace(FaceState.of(head.rolled(self._source_roll), heads.times), folds=folds)
