"""Reads frowns from the pixels. The mesh network's brows hardly move in one."""

import numpy as np
import torch
from torch import Tensor

from animator.face.topology import EYE_CORNERS
from animator.models.frown import HEIGHT, WIDTH, load_frown_network
from animator.ops.inference import compiled
from animator.ops.planes import ramp
from animator.ops.sampling import crop

EYE_ROW = 29  # of the patch, which is an eye span wide
_CORNERS = [33, 133, 362, 263]
_TRUSTED_SPANS = 20, 36  # pixels between the eyes' corners
_FACING = 0.8, 0.55  # the sine of the yaw; towards a profile, the nose hides the skin between the brows


def brow_patches(pictures: Tensor, points: Tensor, margin: int = 0) -> Tensor:
    """Cut level (count, 3, height, width) patches of the brows from uint8 pictures with (count, 478, 3) faces."""
    faces = points.numpy()  # NumPy is quicker on so few numbers
    across = faces[:, EYE_CORNERS[1]] - faces[:, EYE_CORNERS[0]]
    right = across[:, :2] * (np.linalg.norm(across, axis=1) / WIDTH / np.hypot(*across.T[:2]).clip(1e-6))[:, None]
    down = right[:, ::-1] * np.array([-1, 1], np.float32)
    corner = faces[:, _CORNERS, :2].mean(1) - right * (WIDTH / 2 + margin) - down * (EYE_ROW + margin)
    matrices = torch.from_numpy(np.stack([right, down, corner], 2))
    return crop(pictures, matrices, HEIGHT + 2 * margin, WIDTH + 2 * margin)[:, :3]


def read_frowns(pictures: Tensor, points: Tensor) -> Tensor:
    """Return each face's frown on the CPU, from 0 to 1. It is 0 for one that is too small or too far turned."""
    across = np.diff(points.numpy()[:, EYE_CORNERS], axis=1)[:, 0]
    span = np.linalg.norm(across, axis=1).clip(1)
    logits: Tensor = compiled(load_frown_network(pictures.device))(brow_patches(pictures, points))
    trust = ramp(span, *_TRUSTED_SPANS) * ramp(np.abs(across[:, 2]) / span, *_FACING)
    return logits.cpu()[:, 0].sigmoid() * torch.from_numpy(trust)
