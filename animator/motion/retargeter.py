"""The motion stage: a driver's landmarks in, the source's landmarks out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor

from animator.core.batches import Observations, by_person
from animator.core.cues import unknown
from animator.core.options import MotionMode, RetargetOptions
from animator.face.pose import fit_pose
from animator.face.rest import estimate_rest
from animator.models.face import load_face_model
from animator.motion.cueing import Cueing, emphasised_cues, steadied_cues
from animator.motion.smoothing import dead_band, smooth
from animator.motion.strength import scale_motion
from animator.motion.transfer import AbsoluteTransfer, RelativeTransfer
from animator.motion.upright import Levelled, levelling
from animator.ops.curves import smoothstep

REST_FRAMES = 120  # from a person's first face on
_ENOUGH_REST_FRAMES = 30  # a rest face from fewer is learned again when that person returns
EASE_SECONDS = 0.3


def follow(source: Tensor, driver: Iterable[Observations], following: RetargetOptions) -> Iterator[Observations]:
    """Yield where the source's landmarks go in every frame. `found` stays the driver's."""
    holder = _Holder(source)
    known: dict[int, Levelled] = {}
    for turn, (person, batches) in enumerate(by_person(smooth(driver, load_face_model().mean))):
        opening: list[Observations] = []
        for batch in batches:
            if not opening:
                absent = int((batch.found.cumsum(0) == 0).sum())
                if absent:
                    yield holder.fill(batch[:absent], batch[:0])
                batch = batch[absent:]
            if len(batch):
                opening.append(batch)
            if person in known or sum(map(len, opening)) >= REST_FRAMES:
                break
        if not opening:
            continue
        sample = Observations.join(opening)[:REST_FRAMES]
        still = len(sample) == 1 and not turn
        retarget = known.get(person) or retargeter_for(source, sample, following.motion, still=still)
        if sample.found.sum() >= _ENOUGH_REST_FRAMES:
            known[person] = retarget
        for batch in chain(opening, batches):
            seen = batch[batch.found]
            yield holder.fill(batch, performed(retarget, seen, following) if len(seen) else seen)


def performed(levelled: Levelled, seen: Observations, following: RetargetOptions) -> Observations:
    """Return the source's landmarks and cues for frames that all have a face."""
    retarget = levelled.retargeter
    upright = replace(seen, points=seen.points @ levelled.driver)
    points = scale_motion(retarget.face, retarget(upright), following.strengths)
    cues = emphasised_cues(retarget.cueing(seen.cues), following)
    return replace(seen, points=points @ levelled.source.T, cues=cues)


def retargeter_for(source: Tensor, sample: Observations, mode: MotionMode, *, still: bool) -> Levelled:
    """Return what moves the source like the person in `sample`, from which their rest face is learned."""
    model = load_face_model()
    faces, cueing = sample.points[sample.found], Cueing(sample.cues[sample.found], mode)
    turns = levelling(source), levelling(faces[0])
    source, faces = source @ turns[0], faces @ turns[1]
    rest = estimate_rest(fit_pose(faces, model.mean), model)
    if mode == "absolute":
        return Levelled(AbsoluteTransfer(source, rest, cueing, faces[0]), *turns)
    return Levelled(RelativeTransfer(source, rest, cueing, still=still), *turns)


class _Holder:
    """Holds the last face while the driver's is lost, and eases from it when that returns."""

    def __init__(self, source: Tensor) -> None:
        self._shown = self._held = source
        self._cues = unknown(1)[0]
        self._lost_at: float | None = None

    def fill(self, driver: Observations, targets: Observations) -> Observations:
        """`targets` are for the frames that have a face."""
        remaining, remaining_cues, points, cues = iter(targets.points), iter(targets.cues), [], []
        for found, time in zip(driver.found.tolist(), driver.times.tolist(), strict=True):
            if not found:
                self._held, self._lost_at = self._shown, time
            elif self._lost_at is None:
                self._shown = dead_band(self._shown, next(remaining))
            else:
                share = smoothstep(torch.tensor(time - self._lost_at), 0, EASE_SECONDS)
                self._shown = dead_band(self._shown, self._held.lerp(next(remaining), share))
            self._cues = steadied_cues(self._cues, next(remaining_cues)) if found else self._cues
            points.append(self._shown)
            cues.append(self._cues)
        return Observations(torch.stack(points), driver.found, driver.times, torch.stack(cues))
