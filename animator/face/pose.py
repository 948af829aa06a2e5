"""Splits landmarks into a rigid pose and a shape in the head's own frame, and joins them again."""

import torch
from torch import Tensor

from animator.core.state import PosedShape
from animator.face.topology import SKULL


def fit_pose(points: Tensor, template: Tensor) -> PosedShape:
    """Fit the template's skull to (count, 478, 3) landmarks. Only the skull counts, so speech moves no pose."""
    centre, template_centre = points[:, SKULL].mean(1), template[SKULL].mean(0)
    seen, known = points[:, SKULL] - centre[:, None], template[SKULL] - template_centre
    left, strengths, right = torch.linalg.svd(seen.mT @ known)
    turn = left @ right
    scale = strengths.sum(1) / known.square().sum()
    position = centre - scale[:, None] * (turn @ template_centre)
    angles = [
        -turn[:, 2, 0].clamp(-1, 1).asin(),
        torch.atan2(turn[:, 2, 1], turn[:, 2, 2]),
        torch.atan2(turn[:, 1, 0], turn[:, 0, 0]),
    ]
    return PosedShape(
        (points - position[:, None]) @ turn / scale[:, None, None], torch.stack(angles, 1), position, scale
    )
