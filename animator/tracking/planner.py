"""Works out where to crop each frame of a video, through cuts and past other people."""

from collections.abc import Iterator
from copy import copy
from itertools import pairwise

import torch
from torch import Tensor

from animator.tracking.appearance import JumpDetector
from animator.tracking.association import Association, Track, sightings
from animator.tracking.detection import region_around, region_distance
from animator.tracking.search import CLOSE_FIT, NO_FACES, FaceSearch, are_new, quarter_turns

GROUP = 8  # frames whose crops are interpolated between two key frames
_REDETECT_EVERY = 64  # frames between detections of bystanders
_SEARCH_EVERY = 32  # frames between searches for a lost face, whose tiles and turned views are costly


def reading_size(batch_size: int) -> int:
    """Return how many frames to decode at once. Half groups, as at 1080p, would only be copied into whole ones."""
    return GROUP if 2 * batch_size == GROUP else batch_size


class CropPlanner:
    """Follows one face through one video's uint8 RGB frames, given either in groups or one by one."""

    def __init__(self, search: FaceSearch, face: int | None) -> None:
        self._search, self._association, self._jumps = search, Association(face), JumpDetector()
        self.region: Tensor | None = None  # in the last frame, unless the face was lost
        self._frame, self._search_at = -1, 0
        self._redetect_at = _REDETECT_EVERY - GROUP - 1
        self._is_unclear = False  # whether the last key frame's face was not plainly the followed one

    @property
    def person(self) -> int:
        """The number of the person who is being followed."""
        return self._association.person

    def plan(self, group: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (frames, 3, 4) regions to try in turn, NaN where the face is lost, and each frame's person."""
        jumps = self._jumps(group)
        starts = [index for index, jump in enumerate(jumps) if jump or not index]
        for start, stop in pairwise([*starts, len(group)]):
            if jumps[start] or self._frame < 0:
                self._note_jump()
                self._track_key_frame(group[start], self._frame + 1)
            yield from self._plan_shot(group[start:stop])

    def step(self, picture: Tensor, carried: Tensor) -> tuple[Tensor | None, bool]:
        """Return the next frame's region, and whether it differs from that of `carried`, the face in the last crop."""
        self._frame += 1
        if self._jumps(picture[None])[0]:
            self._note_jump()
        is_steady = len(carried) and not (self._association.may_be_cut or self._association.neighbours(self._frame))
        if is_steady and self._frame % GROUP:
            self.move_to(region_around(carried)[0])
            return self.region, False
        is_carried = self._track_key_frame(picture, self._frame, carried)
        return self.region, not is_carried

    def _note_jump(self) -> None:
        self._association.may_be_cut, self._search_at = True, 0

    def move_to(self, region: Tensor) -> None:
        """Take this as the face's region, unless it hardly moved, so that a still face gives still landmarks."""
        if self.region is None or region_distance(region, self.region) >= CLOSE_FIT:
            self.region = region

    def _plan_shot(self, pictures: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        frames = range(self._frame + 1, self._frame + 1 + len(pictures))
        earlier, association, before = vars(self).copy(), copy(self._association), self.region
        if not any(map(association.is_touched, frames)):
            self._track_key_frame(pictures[-1], frames[-1])
            if not (self._is_unclear or any(map(self._association.is_touched, frames))):
                self._frame = frames[-1]
                yield self._interpolate(before, len(pictures))
                return
            vars(self).update(earlier, _association=association)
        # Something happens between these key frames, so each frame is one.
        for self._frame, picture in zip(frames, pictures, strict=True):
            self._track_key_frame(picture, self._frame)
            yield self._interpolate(self.region, 1)

    def _interpolate(self, before: Tensor | None, count: int) -> tuple[Tensor, Tensor]:
        """Return (count, 3, 4) regions (interpolated, previous key, next key) and (count,) person numbers."""
        keys = [each for each in (before, self.region) if each is not None] or [torch.full((4,), torch.nan)]
        regions = keys[0].lerp(keys[-1], torch.arange(1, count + 1)[:, None] / count), keys[0], keys[-1]
        return torch.stack([each.expand(count, 4) for each in regions], 1), torch.full((count,), self.person)

    def _track_key_frame(self, picture: Tensor, frame: int, carried: Tensor | None = None) -> bool:
        """Find the face's region in this frame, and return whether it is the face that the last region led to."""
        association, target = self._association, self._association.target
        neighbours = association.neighbours(frame)
        if target and (carried is None or self.region is None):
            start = target.expected(frame) if neighbours else target.region if self.region is None else self.region
            carried, is_given = self._search.refine(picture, start)[0], False
        else:
            carried, is_given = NO_FACES if carried is None else carried, True
        faces = self._search.near(picture, [each.expected(frame) for each in neighbours], carried)
        seen = sightings(picture, faces, frame)
        is_recognised = len(carried) > 0 and association.recognises(seen[0])
        if not is_recognised or frame >= self._redetect_at:
            self._redetect_at = frame + _REDETECT_EVERY
            faces = self._redetect(picture, frame, faces, seen)
            seen = sightings(picture, faces, frame)
        chosen = association.choose(seen)
        if chosen is None:
            self.region, self._is_unclear = None, False
            return False
        self.move_to(seen[chosen].region)
        self._is_unclear = target is not None and target.is_unlike(seen[chosen])
        return is_given and len(carried) > 0 and torch.equal(faces[chosen], carried[0])

    def _redetect(self, picture: Tensor, frame: int, carried: Tensor, seen: list[Track]) -> Tensor:
        """Detect all faces, and drop false positives from `carried`: the mesh network fits almost any crop."""
        association = self._association
        is_real = torch.tensor([association.knows(each) for each in seen], dtype=torch.bool)
        is_new_shot = association.target is None or (association.may_be_cut and not is_real.any())
        if (is_new_shot or not len(carried)) and frame >= self._search_at:
            self._search_at = frame + _SEARCH_EVERY
            return self._search.find_all(picture, small_too=association.face is not None)
        turns = int(quarter_turns(association.target.region)) if association.target else 0
        faces, is_detected = self._search.detected(picture, carried, turns)
        if is_new_shot and (len(faces) or is_detected.any() or association.face):  # count them, the right way up
            return self._search.find_all(picture, small_too=association.face is not None)
        if not association.may_be_cut:  # the detector misses small and turned faces
            regions, others = region_around(carried)[:, None], region_around(faces)
            is_real |= ((regions - others)[..., :2].norm(dim=2) > others[:, 2:].norm(dim=1) / 2).all(1)
        kept = carried[is_real | is_detected]
        return torch.cat([kept, faces[are_new(region_around(faces), kept)]])
