"""Corrects the lids from the pixels. The mesh network leaves many a shut eye ajar, and guesses at a hidden one."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import openness
from animator.face.pose import fit_pose
from animator.face.topology import EYE_CORNERS, IRISES, LOWER_LIDS, UPPER_LIDS
from animator.models.face import load_face_model
from animator.models.lids import HEIGHT, WIDTH, load_lid_network
from animator.ops.affine import perpendicular
from animator.ops.curves import smoothstep
from animator.ops.inference import compiled
from animator.ops.sampling import crop

_PIXELS_PER_SPAN = 80
_CORNERS = torch.tensor(UPPER_LIDS)[:, 0, [0, -1]]
_ON_LOWER_LID = torch.tensor(LOWER_LIDS)[:, 0]
# Each pair says where a correction starts, and where it is whole.
_SHUT, _OPEN = (0.5, 3.0), (-2.0, -4.0)  # log odds that an eye is shut
_WINK = 3.5, 6.0  # the difference between the two eyes' log odds
_LOPSIDED = 0.72, 0.55  # one eye's height over the other's
_FACING = 0.6, 0.45  # radians of yaw; in a turn the far eye only looks narrower
_LOWER_LID_ODDS = 2.0  # added where the landmarks also say that it winks


def eye_patches(pictures: Tensor, points: Tensor, margin: int = 0) -> Tensor:
    """Cut (count, 2, 3, height, width) level patches from uint8 pictures, each with the nose on its right."""
    across = points[:, EYE_CORNERS[1]] - points[:, EYE_CORNERS[0]]
    right = functional.normalize(across[:, :2]) * across.norm(dim=1, keepdim=True) / _PIXELS_PER_SPAN
    down, (height, width) = perpendicular(right), (HEIGHT + 2 * margin, WIDTH + 2 * margin)
    patches = []
    for centre, inwards in zip(points[:, _CORNERS, :2].mean(2).unbind(1), (right, -right), strict=True):
        matrices = torch.stack([inwards, down, centre - (inwards * width + down * height) / 2], 2)
        patches.append(crop(pictures, matrices, height, width))
    return torch.stack(patches, 1)


def with_corrected_lids(pictures: Tensor, points: Tensor) -> Tensor:
    """Return (count, 478, 3) landmarks in which shut lids meet, and a hidden eye does what the other does."""
    logits = compiled(load_lid_network(pictures.device))(eye_patches(pictures, points))
    is_open, is_shut, is_hidden = logits.cpu()[..., None].unbind(2)
    hidden, evidence = smoothstep(is_hidden - is_open.logaddexp(is_shut), 0, 2), is_shut - is_open
    head = fit_pose(points)
    heights, facing = openness.eye_heights(head.shape)[..., None], smoothstep(head.angles[:, :1, None].abs(), *_FACING)
    lower = smoothstep(heights / heights.flip(1).clamp(min=1e-3), *_LOPSIDED) * facing
    # In a blink the two eyes become shut at once. Only clear evidence makes a wink.
    wink = smoothstep(evidence.diff(dim=1).abs(), *_WINK).maximum(hidden.amax(1, keepdim=True))
    shut = smoothstep(evidence.mean(1, keepdim=True).lerp(evidence + _LOWER_LID_ODDS * lower, wink), *_SHUT)
    # Glasses can make one of two plainly open eyes seem half shut.
    misread = lower * smoothstep(evidence.amax(1, keepdim=True), *_OPEN)
    if not (shut + hidden + misread).any():
        return points
    gaps = openness.lid_gaps(head.shape) * (1 - shut)
    # Two hidden eyes, as behind sunglasses, meet halfway.
    gaps = gaps.lerp(gaps.flip(1, 2), (hidden * (1 - hidden.flip(1) / 2)).maximum(misread * (1 - hidden.flip(1))))
    shape = _with_unseen_irises(openness.with_lid_gaps(head.shape, gaps), (shut + hidden).clamp(max=1))
    return points + (head.place(shape) - head.points)


def _with_unseen_irises(shapes: Tensor, unseen: Tensor) -> Tensor:
    """Make each iris that is (count, 2, 1) `unseen` look where the other does, or else straight ahead."""
    ahead, away = (
        each[:, IRISES, :2] - each[:, _ON_LOWER_LID, :2].mean(2) for each in (load_face_model().mean[None], shapes)
    )
    looked = away - ahead
    change = unseen * (looked.flip(1) * (1 - unseen.flip(1)) - looked)
    shapes[:, torch.tensor(IRISES)[:, None] + torch.arange(5), :2] += change[:, :, None]
    return shapes
