"""A face's two eyes, each with an open one to stand in for it where the picture shows it shut."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from animator.face.fit import FaceFit
from animator.rendering.eye_grid import eye_landmarks
from animator.rendering.eyes import EyePainter
from animator.rendering.shut_eyes import open_eye


@dataclass(frozen=True)
class EyePair:
    """Draws both eyes of a picture. Stand-ins are kept by side, with 0 for the picture's left."""

    own: list[EyePainter]
    stand_ins: dict[int, EyePainter]  # for the eyes that are shut in this picture
    last_open: dict[int, EyePainter]  # in this picture or an earlier one

    @classmethod
    def of(cls, pictures: Tensor, face: FaceFit, shut: Tensor, earlier: "EyePair | None" = None) -> Self:
        """Read pictures whose eyes are all (2,) `shut`. They open as they were in an `earlier` one, or are painted."""
        eyes = [face.head.points[:, eye_landmarks(side), :2] for side in (0, 1)]
        own = last = [EyePainter(side, pictures, eyes[side]) for side in (0, 1)]
        if len(pictures) > 1 and not shut.all():
            last = [EyePainter(side, pictures[-1:], eyes[side][-1:]) for side in (0, 1)]
        seen = (earlier.last_open if earlier else {}) | {side: last[side] for side in (0, 1) if not shut[side]}
        known = (earlier.stand_ins if earlier else {}) | seen
        stand_ins = {side: known.get(side) or open_eye(side, pictures[0], face[:1]) for side in (0, 1) if shut[side]}
        return cls(own, stand_ins, seen)

    def opening_like(self, other: "EyePair") -> Self:
        """Return a copy whose shut eyes open as those of another picture, where that shows them open."""
        stand_ins = {side: other.last_open.get(side, eye) for side, eye in self.stand_ins.items()}
        return replace(self, stand_ins=stand_ins, last_open=other.last_open | self.last_open)

    def draw(self, frames: Tensor, points: Tensor) -> None:
        """Paint both eyes into warped frames, at (frames, 478, 3) landmarks."""
        for eye in self.own:
            eye.draw(frames, points)

    def draw_stand_ins(self, frames: Tensor, points: Tensor) -> None:
        """Paint open eyes over the shut ones, wherever the landmarks open them."""
        for side, eye in self.stand_ins.items():
            eye.draw_over(frames, points, self.own[side])
