"""A source's face, and the few controls that reshape it. Drivers, sliders and keyframes all work through these."""

from typing import Self

import torch
from torch import Tensor

from animator.core.state import PosedShape
from animator.face import openness
from animator.face.jaw import with_room_below_nose
from animator.face.pose import fit_pose
from animator.models.face import load_face_model
from animator.ops.curves import smoothstep, soft_clamp

WIDEST_EYE = 1.5  # times its height in the photo; enough to bare the white above most irises
OPEN_EYE = 0.09  # the usual height, in eye spans
_BLINK = 0.75  # of an eye's usual height
_SHUT_EYE, _SLIT = 0.02, 0.05  # heights below which a photo shows nothing of the eyeball, and little
MOST_GAZE = torch.tensor([0.06, 0.025])  # how far the irises move across and down, in eye spans

# Yaw, pitch and roll away from the source's own: followed exactly, and never passed.
_FREE_TURN, _MOST_TURN = torch.tensor([[30.0, 20, 25], [40, 28, 40]]).deg2rad()
_TURNED_SOURCE_COST = torch.tensor([0.6, 0.3, 0])  # the share of those that a fully turned source loses


class FaceFit:
    """A posed face with its frontal shape, lip gaps, eye heights and gaze: one for all frames, or one for each."""

    def __init__(self, head: PosedShape, frown: float = 0) -> None:
        """`frown` is what its picture shows, from 0 to 1."""
        self.model, self.head, self.frown = load_face_model(), head, frown
        self.frontal = self.head.shape - self.model.view_offsets(self.head.angles)
        self.lip_gaps = openness.lip_gaps(self.head.shape)
        self.eye_heights = openness.eye_heights(self.frontal)
        self.gaze = openness.gaze(self.head.shape)

    @classmethod
    def from_points(cls, points: Tensor, frown: float = 0) -> Self:
        """Fit (478, 3) or (frames, 478, 3) landmarks."""
        return cls(fit_pose(points), frown)

    def __getitem__(self, frames: slice) -> Self:
        return self if len(self.head.scale[frames]) == len(self.head) else type(self)(self.head[frames])

    @property
    def points(self) -> Tensor:
        """The first frame's (478, 3) landmarks."""
        return self.head.points[0]

    @property
    def shut_eyes(self) -> Tensor:
        """Whether each of the first frame's two eyes is shut, or nearly so beside one that is."""
        return self.shut_in_each[0]

    @property
    def shut_in_each(self) -> Tensor:
        """The (frames, 2) `shut_eyes` of every frame."""
        return (self.eye_heights < _SLIT) & (self.eye_heights.amin(1, keepdim=True) < _SHUT_EYE)

    def blinking(self, usual_heights: Tensor) -> Tensor:
        """Return whether each of the (frames, 2) eyes is well below its usual height."""
        return self.eye_heights < _BLINK * usual_heights

    def turned(self, turn: Tensor) -> Tensor:
        """Return the angles after a (frames, 3) turn in radians, which saturates where the photo shows no more."""
        wrapped = (turn + torch.pi) % (2 * torch.pi) - torch.pi
        # A source that is already turned shows little of its far side, and so has less room either way.
        room = 1 - _TURNED_SOURCE_COST * smoothstep(self.head.angles.abs(), 0.15, 0.75)
        return self.head.angles + soft_clamp(wrapped, room * _FREE_TURN, room * _MOST_TURN)

    def shape(
        self, angles: Tensor, offsets: Tensor, lip_gaps: Tensor, eye_heights: Tensor, gaze_shift: Tensor
    ) -> Tensor:
        """Return (frames, 478, 3) shapes with the skin and irises offset, and these lip gaps and eye heights."""
        shape = self.frontal + offsets + self.model.view_offsets(angles)
        shape = openness.with_lip_gaps(shape, lip_gaps.maximum(self.lip_gaps.clamp(max=0)), self.model.jaw)
        shape = with_room_below_nose(shape, self.frontal + self.model.view_offsets(angles))
        own = self.eye_heights.clamp(min=1e-3)[..., None]
        scaled = (eye_heights[..., None].clamp(min=0) / own).clamp(max=WIDEST_EYE)
        # Lids that are nearly shut have no shape of their own to enlarge.
        beyond = (eye_heights[..., None] - own * WIDEST_EYE).clamp(min=0) * openness.LID_PROFILE
        shape = openness.with_lid_gaps(shape, openness.lid_gaps(self.head.shape) * scaled + beyond)
        return openness.with_gaze(shape, self.gaze + gaze_shift)

    def within_photo(self, eye_heights: Tensor) -> Tensor:
        """Limit (frames, 2) eye heights to the most that the photo's eyes can be opened to."""
        return eye_heights.minimum(widest_eyes(torch.where(self.shut_eyes, OPEN_EYE, self.eye_heights)))


def widest_eyes(heights: Tensor) -> Tensor:
    """Return the most that eyes of these heights can be opened to. Large ones gain no more than usual ones."""
    return heights.clamp(min=0) + heights.clamp(0, OPEN_EYE) * (WIDEST_EYE - 1)
