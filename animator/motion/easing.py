"""Steadies a face, and carries it over the frames in which the driver's is lost."""

from dataclasses import replace

import torch
from torch import Tensor

from animator.core.batches import POINT_COUNT, Observations, unknown_mouths
from animator.core.state import FaceState, PosedShape
from animator.motion.smoothing import dead_band, steadied_mouth

_EASE_SECONDS = 0.3  # quick enough to catch up with speech, and slow enough not to read as a cut
_SIZES = [3 * POINT_COUNT, 3 * POINT_COUNT, 3, 3, 1]  # in a row: the points, shape, angles, position and scale


class Easing:
    """Holds a lost face's last state if it `holds`, or else relaxes it to the source's, and eases it back in."""

    def __init__(self, source: PosedShape, *, holds: bool) -> None:
        self._holds, self._presence = holds, float(holds)
        self._anchor = self._target = self._shown = _rows(source)[0]
        self._folds = FaceState.of(source).folds[0]
        self._time: float | None = None
        self._mouth = unknown_mouths(1)[0]

    def __call__(self, frames: Observations, targets: FaceState | None) -> FaceState:
        """Return a state for every frame. `targets` are for those in which the face was found."""
        remaining = zip(_rows(targets), targets.folds, strict=True) if targets else iter(())
        rows, folds = [], []
        for found, time in zip(frames.found.tolist(), frames.times.tolist(), strict=True):
            step, self._time = 0 if self._time is None else (time - self._time) / _EASE_SECONDS, time
            self._presence = min(max(self._presence + (step if found else -step), 0), 1)
            if found:
                self._target, self._folds = next(remaining)
            elif self._holds:
                self._anchor, self._presence = self._shown, 0
            wanted = self._anchor.lerp(self._target, self._presence**2 * (3 - 2 * self._presence))
            points = (row[: _SIZES[0]].view(-1, 3) for row in (self._shown, wanted))
            self._shown = self._shown.lerp(wanted, dead_band(*points)) if self._presence else wanted
            rows.append(self._shown)
            folds.append(self._folds if self._holds else self._folds * self._presence)
        _, shape, angles, position, scale = torch.stack(rows).split(_SIZES, 1)
        head = PosedShape(shape.unflatten(1, (-1, 3)), angles, position, scale[:, 0])
        return replace(FaceState.of(head, frames.times), mouth=self._mouths(frames), folds=torch.stack(folds))

    def _mouths(self, frames: Observations) -> Tensor:
        """A lost face keeps its last map. The painter stops following that as the lips relax away from it."""
        shown = []
        for found, mouth in zip(frames.found.tolist(), frames.mouth, strict=True):
            self._mouth = steadied_mouth(self._mouth, mouth) if found else self._mouth
            shown.append(self._mouth)
        return torch.stack(shown)


def _rows(head: PosedShape) -> Tensor:
    """Pack each frame's points, shape and pose into one row, so that the loop over frames makes few calls."""
    pose = head.angles, head.position, head.scale[:, None]
    return torch.cat([head.points.flatten(1), head.shape.flatten(1), *pose], 1)
