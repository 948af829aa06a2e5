"""Levels a face that is on its side or upside down because its whole picture is, so that motion can ignore that."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.state import rotation_matrices
from animator.face.pose import fit_pose
from animator.models.face import load_face_model
from animator.motion.transfer import MotionTransfer

_MOST_TILT = math.radians(50)  # a neck leans no further


@dataclass(frozen=True)
class Levelled:
    """A retargeter between levelled faces, with the `levelling` of each."""

    retargeter: MotionTransfer
    source: Tensor
    driver: Tensor


def levelling(face: Tensor) -> Tensor:
    """Return the matrix that levels these (478, 3) landmarks, as `face @ matrix`. It leaves a mere tilt as it is."""
    roll = float(fit_pose(face[None], load_face_model().mean).angles[0, 2])
    return rotation_matrices(torch.tensor([[0, 0, roll]]))[0] if abs(roll) > _MOST_TILT else torch.eye(3)
