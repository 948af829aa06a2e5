"""Reads frowns from the pixels. The mesh network's brows hardly move in one."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.topology import EYE_CORNERS
from animator.models.frown import HEIGHT, WIDTH, load_frown_network
from animator.ops.affine import similarity
from animator.ops.curves import smoothstep
from animator.ops.inference import compiled
from animator.ops.sampling import crop

EYE_ROW = 29  # of the patch, which is an eye span wide
_CORNERS = [33, 133, 362, 263]
_TRUSTED_SPANS = 20, 36  # pixels between the eyes' corners
_FACING = 0.8, 0.55  # the sine of the yaw; towards a profile, the nose hides the skin between the brows


def brow_patches(pictures: Tensor, points: Tensor, margin: int = 0) -> Tensor:
    """Cut level (count, 3, height, width) patches of the brows from uint8 pictures with (count, 478, 3) faces."""
    across = points[:, EYE_CORNERS[1]] - points[:, EYE_CORNERS[0]]
    right = functional.normalize(across[:, :2]) * across.norm(dim=1, keepdim=True) / WIDTH
    matrices = similarity(points[:, _CORNERS, :2].mean(1), right)
    matrices[..., 2] -= matrices[..., :2] @ torch.tensor([WIDTH / 2 + margin, EYE_ROW + margin])
    return crop(pictures, matrices, HEIGHT + 2 * margin, WIDTH + 2 * margin)[:, :3]


def read_frowns(pictures: Tensor, points: Tensor) -> Tensor:
    """Return each face's frown on the CPU, from 0 to 1. It is 0 for one that is too small or too far turned."""
    across = points[:, EYE_CORNERS[1]] - points[:, EYE_CORNERS[0]]
    span = across.norm(dim=1).clamp(min=1)
    logits: Tensor = compiled(load_frown_network(pictures.device))(brow_patches(pictures, points))
    trust = smoothstep(span, *_TRUSTED_SPANS) * smoothstep(across[:, 2].abs() / span, *_FACING)
    return logits.cpu()[:, 0].sigmoid() * trust
