"""Decides which of a frame's faces is the followed one, from where each was heading and how it looks."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from animator.tracking.appearance import appearance_distance, appearances
from animator.tracking.detection import region_around, region_distance

# Appearance distances.
_UNCHANGED = 0.07  # hardly any two people are this alike
_ALIKE = 0.1  # hardly anyone changes more within a second
_UNLIKE = 0.13  # beyond this, a face is taken for somebody else
# In region sides.
SAME_PLACE = 0.5  # a face this near to its track matches it, however it looks
_UNMOVED = 0.25  # a face this near to its track has stayed in place
_TOUCHING = 0.75  # heads this close overlap
_NEAR = 2.5  # bystanders this close are tracked too
# In frames.
_HALF_LIFE, _HALF_LIFE_TOUCHING = 12, 90  # of a remembered appearance; another face may cover part of it
_COASTING = 24  # an unseen face is expected to keep its speed for this long
_LONG_ABSENCE = 30  # time enough for somebody else to sit down
_FORGOTTEN = 200  # an unseen bystander is dropped after this
_VELOCITY_SPAN, _VELOCITY_SPAN_TOUCHING = 4, 16  # over which the velocity is smoothed


@dataclass(frozen=True)
class Track:
    """One face: where and in which frame it was last seen, and how it usually looks."""

    region: Tensor
    appearance: Tensor
    frame: int
    velocity: Tensor = field(default_factory=lambda: torch.zeros(4))  # of the region, in a frame

    def expected(self, frame: int) -> Tensor:
        """Return the region that the face reaches by `frame` if it keeps its speed."""
        return self.region + self.velocity * min(frame - self.frame, _COASTING)

    def gap(self, other: "Track", frame: int) -> float:
        """Return how far apart the two faces' centres are expected to be, in region sides."""
        first, second = self.expected(frame), other.expected(frame)
        return float(2 * (first - second)[:2].norm() / (first[2:].norm() + second[2:].norm()))

    def differences(self, seen: "Track") -> tuple[float, float]:
        """Return how far a face is from this one in appearance, and from its expected region."""
        distance = region_distance(seen.region, self.expected(seen.frame))
        return float(appearance_distance(seen.appearance, self.appearance)), float(distance)

    def is_unlike(self, seen: "Track") -> bool:
        """Return whether a face looks more like somebody else than like this one."""
        return self.differences(seen)[0] > _UNLIKE

    def continued(self, seen: "Track", *, touching: bool) -> "Track":
        """Return the track with a later sighting added."""
        if touching and self.is_unlike(seen):  # too little of it shows to say where it is
            return self
        elapsed = max(seen.frame - self.frame, 1)
        velocity = (seen.region - self.region) / elapsed * torch.tensor([1, 1, 0, 0])
        share = 1 - 0.5 ** (min(elapsed, 8) / (_HALF_LIFE_TOUCHING if touching else _HALF_LIFE))
        velocity = self.velocity.lerp(
            velocity, min(elapsed / (_VELOCITY_SPAN_TOUCHING if touching else _VELOCITY_SPAN), 1)
        )
        return Track(seen.region, self.appearance.lerp(seen.appearance, share), seen.frame, velocity)


def sightings(picture: Tensor, faces: Tensor, frame: int) -> list[Track]:
    """Return a new track for each of the faces whose landmarks were found in this picture."""
    pairs = zip(region_around(faces), appearances(picture, faces), strict=True) if len(faces) else ()
    return [Track(region, appearance, frame) for region, appearance in pairs]


@dataclass
class Association:
    """The followed face and the bystanders of one video. Fields are only ever replaced, so a copy is a snapshot."""

    face: int | None  # whom to start with, from 1 on the left; by default the first that is offered
    target: Track | None = None
    bystanders: tuple[Track, ...] = ()
    people: tuple[Tensor, ...] = ()  # the appearance of everyone who has been followed
    person: int = 0  # which of them is followed now
    is_lost: bool = True
    may_be_cut: bool = False  # set by the caller when the picture jumps

    def neighbours(self, frame: int) -> list[Track]:
        """Return the bystanders who are near enough to get in front of the followed face soon."""
        return [each for each in self.bystanders if self.target and self.target.gap(each, frame) < _NEAR]

    def is_touched(self, frame: int) -> bool:
        """Return whether a bystander's head is expected to overlap the followed one in this frame."""
        return any(self.target and self.target.gap(each, frame) < _TOUCHING for each in self.bystanders)

    def recognises(self, seen: Track) -> bool:
        """Return whether this is plainly the followed face, so that no other need be looked for."""
        if self.target is None:
            return False
        return _is_unchanged(self.target, seen) if self.may_be_cut else self.target.differences(seen)[0] < _ALIKE

    def knows(self, seen: Track) -> bool:
        """Return whether this is the followed face or a bystander, unchanged and where it was expected."""
        return any(track and _is_unchanged(track, seen) for track in (self.target, *self.bystanders))

    def choose(self, seen: list[Track]) -> int | None:
        """Return which of one frame's faces to follow, or None if that face is hidden or gone. Largest come first."""
        if not seen:
            chosen = None
        elif self.target is None or self._is_cut(self.target, seen):
            chosen = self._start_shot(seen)
        else:
            chosen = self._continue_shot(self.target, seen)
        self.is_lost = chosen is None
        return chosen

    def _is_cut(self, target: Track, seen: list[Track]) -> bool:
        # A face that changes from one frame to the next gives away a cut that leaves the backdrop as it was.
        is_sudden = seen[0].frame == target.frame + 1 and not self.bystanders and len(seen) == 1
        if self.may_be_cut or (is_sudden and target.is_unlike(seen[0])):
            self.may_be_cut = not any(map(self.knows, seen))
        return self.may_be_cut

    def _start_shot(self, seen: list[Track]) -> int | None:
        """Pick the face to follow after a cut: the earliest known person, or else as at a video's start."""
        known = [
            (person, change, index)
            for person, appearance in enumerate(self.people)
            for index, each in enumerate(seen)
            if (change := float(appearance_distance(each.appearance, appearance))) < _ALIKE
        ]
        if known:
            chosen = min(known)[2]
        elif self.face is None:
            chosen = 0
        elif len(seen) >= self.face:
            chosen = sorted(range(len(seen)), key=lambda index: float(seen[index].region[0]))[self.face - 1]
        elif self.target and len(seen) == 1 and _nearest(seen[0], [self.target, *self.bystanders]) is self.target:
            chosen = 0  # a close-up from another camera
        else:
            return None
        self.bystanders, self.may_be_cut = (*seen[:chosen], *seen[chosen + 1 :]), False
        self._identify(seen[chosen])
        return chosen

    def _continue_shot(self, target: Track, seen: list[Track]) -> int | None:
        frame, tracks = seen[0].frame, [target, *self.bystanders]
        matches = _matches(tracks, seen)
        strangers = [index for index in range(len(seen)) if index not in matches.values()]
        if 0 not in matches and strangers and not self.is_touched(frame):
            matches[0] = min(strangers, key=lambda index: target.differences(seen[index])[1])
        for number, index in matches.items():
            rivals = [*tracks[:number], *tracks[number + 1 :]]
            touching = any(seen[index].gap(each, frame) < _TOUCHING for each in rivals)
            tracks[number] = tracks[number].continued(seen[index], touching=touching)
        tracks += [each for index, each in enumerate(seen) if index not in matches.values()]
        was_lost, self.target = self.is_lost, tracks[0]
        self.bystanders = tuple(each for each in tracks[1:] if frame - each.frame < _FORGOTTEN)
        if (chosen := matches.get(0)) is None:
            return None
        if self.is_touched(frame) and target.differences(seen[chosen])[0] > _ALIKE:
            return None  # partly covered, so its landmarks are guesses
        if was_lost and frame - target.frame > _LONG_ABSENCE:
            self._identify(seen[chosen])
        elif self.person and (earlier := self._find_person(seen[chosen], _UNCHANGED)) is not None:
            self.person = earlier  # they came back turned away, or behind a hand, and were taken for somebody new
        self.people = (*self.people[: self.person], self.target.appearance, *self.people[self.person + 1 :])
        return chosen

    def _find_person(self, seen: Track, tolerance: float) -> int | None:
        alike = (n for n, each in enumerate(self.people) if appearance_distance(seen.appearance, each) < tolerance)
        return next(alike, None)

    def _identify(self, seen: Track) -> None:
        person = self._find_person(seen, _ALIKE)
        self.target, self.person = seen, len(self.people) if person is None else person
        self.people += (seen.appearance,) * (person is None)


def _is_unchanged(track: Track, seen: Track) -> bool:
    change, distance = track.differences(seen)
    return change < _UNCHANGED and distance < _UNMOVED


def _nearest(seen: Track, tracks: list[Track]) -> Track:
    return min(tracks, key=lambda track: track.differences(seen)[0])


def _matches(tracks: list[Track], seen: list[Track]) -> dict[int, int]:
    """Pair tracks with faces, the closest pairs first."""
    pairs = []
    for number, track in enumerate(tracks):
        for index, each in enumerate(seen):
            change, distance = track.differences(each)
            if change < _ALIKE or distance < SAME_PLACE:
                pairs.append((change / _ALIKE + min(distance, 1), number, index))
    matches: dict[int, int] = {}
    for _, number, index in sorted(pairs):
        if number not in matches and index not in matches.values():
            matches[number] = index
    return matches
