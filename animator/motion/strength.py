"""More or less of a performance, region by region."""

from collections.abc import Mapping

import torch

from animator.core.options import REGIONS, Region
from animator.core.state import PosedShape
from animator.face.fit import MOST_GAZE, FaceFit, widest_eyes
from animator.models.face import BROW_COMPONENTS
from animator.ops.curves import soft_clamp

_WHOLE_BLINKS_FROM = 0.5  # strength; a half-shut eye would only look sleepy


def lid_strength(strength: float) -> float:
    """Return how far the lids move at this strength of the eyes."""
    return min(strength / _WHOLE_BLINKS_FROM, max(strength, 1))


def scale_motion(source: FaceFit, targets: PosedShape, strengths: Mapping[Region, float]) -> PosedShape:
    """Take the source part of the way to targets of the same face, or past them, by each region's strength."""
    eyes, brows, mouth, pose = (strengths[region] for region in REGIONS)
    if eyes == brows == mouth == pose == 1:
        return targets
    model, target = source.model, FaceFit(targets)
    change = model.expression(target.frontal, source.frontal)
    scaled = torch.cat([change[:, :-BROW_COMPONENTS] * mouth, change[:, -BROW_COMPONENTS:] * brows], 1)
    most = model.limits.maximum(change.abs())
    turn = (target.head.angles - source.head.angles + torch.pi) % (2 * torch.pi) - torch.pi
    angles = source.head.angles + turn * pose if pose <= 1 else source.turned(turn * pose)
    heights = source.eye_heights.lerp(target.eye_heights, lid_strength(eyes))
    heights = heights.minimum(target.eye_heights.maximum(widest_eyes(source.eye_heights)))
    gaze = soft_clamp((target.gaze - source.gaze) * eyes, MOST_GAZE, 1.2 * MOST_GAZE)
    offsets = model.offsets(scaled.clamp(-most, most))
    shape = source.shape(angles, offsets, source.lip_gaps.lerp(target.lip_gaps, mouth), heights, gaze)
    moved = min(pose, 1)  # the body stays seated
    position, scale = source.head.position.lerp(target.head.position, moved), source.head.scale
    return PosedShape(shape, angles, position, scale.lerp(target.head.scale, moved))
