"""Splits landmarks into a rigid pose and a shape in the head's own frame, and joins them again."""

import math

import torch
from torch import Tensor

from animator.core.state import PosedShape
from animator.face.topology import SKULL
from animator.models.face import load_face_model

_MOST_TILT = math.radians(50)  # a neck leans no further


def picture_roll(head: PosedShape) -> float:
    """Return the first frame's roll if it is so large that the whole picture must be turned, and otherwise 0."""
    roll = float(head.angles[0, 2])
    return roll if abs(roll) > _MOST_TILT else 0


def fit_pose(points: Tensor, template: Tensor | None = None) -> PosedShape:
    """Split (..., 478, 3) landmarks into shape and pose, by fitting the skull of a template or the average face."""
    template = load_face_model().mean if template is None else template
    points = points.reshape(-1, *template.shape)
    # Only the skull counts, so that speech moves no pose.
    centre, template_centre = points[:, SKULL].mean(1), template[SKULL].mean(0)
    seen, known = points[:, SKULL] - centre[:, None], template[SKULL] - template_centre
    left, singular, right = torch.linalg.svd(seen.mT @ known)
    rotation = left @ right
    scale = singular.sum(1) / known.square().sum()
    position = centre - scale[:, None] * (rotation @ template_centre)
    yaw = -rotation[:, 2, 0].clamp(-1, 1).asin()
    pitch, roll = torch.atan2(rotation[:, 2, 1], rotation[:, 2, 2]), torch.atan2(rotation[:, 1, 0], rotation[:, 0, 0])
    shape = (points - position[:, None]) @ rotation / scale[:, None, None]
    return PosedShape(shape, torch.stack([yaw, pitch, roll], 1), position, scale)
