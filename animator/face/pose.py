"""Splits landmarks into a rigid pose and a shape in the head's own frame, and joins them again."""

import math

import numpy as np
import torch
from torch import Tensor

from animator.core.batches import POINT_COUNT
from animator.core.state import PosedShape
from animator.face.topology import SKULL
from animator.models.face import load_face_model

_SKULL = np.array(SKULL)
_MOST_TILT = math.radians(50)  # a neck leans no further


def picture_roll(head: PosedShape) -> float:
    """Return the first frame's roll if it is so large that the whole picture must be turned, and otherwise 0."""
    roll = float(head.angles[0, 2])
    return roll if abs(roll) > _MOST_TILT else 0


def fit_pose(points: Tensor, template: Tensor | None = None) -> PosedShape:
    """Split (..., 478, 3) landmarks into shape and pose, by fitting the skull of a template or the average face."""
    # NumPy is quicker on so few numbers, and a live frame is fitted several times.
    skull = (load_face_model().mean if template is None else template).numpy()[_SKULL]
    faces = points.numpy().reshape(-1, POINT_COUNT, 3)
    # Only the skull counts, so that speech moves no pose.
    centre, template_centre = faces[:, _SKULL].mean(1), skull.mean(0)
    seen, known = faces[:, _SKULL] - centre[:, None], skull - template_centre
    left, singular, right = np.linalg.svd(seen.mT @ known)
    rotation = left @ right
    scale = singular.sum(1) / np.square(known).sum()
    position = centre - scale[:, None] * (rotation @ template_centre)
    yaw = -np.arcsin(rotation[:, 2, 0].clip(-1, 1))
    pitch, roll = np.arctan2(rotation[:, 2, 1], rotation[:, 2, 2]), np.arctan2(rotation[:, 1, 0], rotation[:, 0, 0])
    angles, position, scale = map(torch.from_numpy, (np.stack([yaw, pitch, roll], 1), position, scale))
    shape = (torch.from_numpy(faces) - position[:, None]) @ (torch.from_numpy(rotation) / scale[:, None, None])
    return PosedShape(shape, angles, position, scale)
