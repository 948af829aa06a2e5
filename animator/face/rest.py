"""What a face looks like when it does nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.state import PosedShape
from animator.face import openness
from animator.models.face import FaceModel
from animator.ops.curves import smoothstep

_NARROWEST_OPEN_EYE = 0.06  # in eye spans; anything less is read as lowered lids, not as the person's own eyes
_CALM_SHARE = 0.3  # of the frames: those with the least expression are averaged
_LEAST_EASING = 1.08  # eyes open this far once their smile is gone, but further only up to the iris's top
_SMILE_SQUINT = 0.6  # the share of an eye's height that is lost to a unit of smile


@dataclass(frozen=True)
class RestFace:
    """A person's neutral face and usual pose."""

    head: PosedShape  # one; its shape is neutral and as seen from the front
    eye_heights: Tensor  # (2,)
    gaze: Tensor  # (2,)
    usual_yaws: Tensor  # (2,) the range that the head mostly stays in


def estimate_rest(heads: PosedShape, model: FaceModel) -> RestFace:
    """Estimate the neutral face from one photo or many frames; the model removes any expression that is left."""
    shapes = heads.shape - model.view_offsets(heads.angles)
    expressions = model.offsets(model.guess_expression(shapes))
    calmest = expressions.flatten(1).norm(dim=1).argsort(stable=True)[: max(round(len(heads) * _CALM_SHARE), 1)]
    shape = (shapes - expressions)[calmest].mean(0, keepdim=True)
    shape = openness.with_lip_gaps(shape, openness.lip_gaps(model.mean[None]), model.jaw)
    narrowed = 1 - _SMILE_SQUINT * openness.smile(expressions).clamp(0, 0.25)[:, None]
    seen = openness.eye_heights(shapes)
    unsmiling = (seen / narrowed).minimum(openness.heights_baring(shapes, 0).maximum(seen * _LEAST_EASING))
    heights = _open_eyes(unsmiling, openness.eye_heights(model.mean[None])[0])
    pose = (values.median(0, keepdim=True).values for values in (heads.angles, heads.position, heads.scale))
    yaws = heads.angles[:, 0].quantile(torch.tensor([0.15, 0.85]))
    return RestFace(PosedShape(shape, *pose), heights, openness.gaze(shapes).median(0).values, yaws)


def _open_eyes(heights: Tensor, average: Tensor) -> Tensor:
    """Estimate the (2,) heights of open eyes from (frames, 2) heights in which they may mostly, or always, be shut."""
    both = heights.sum(1)
    usual = heights[both >= both.quantile(0.95) - 0.4 * average.sum()].quantile(0.6, 0)
    usual = torch.where(usual < 0.6 * usual.max(), usual.max(), usual)  # a lid far lower than the other is a wink
    return usual.clamp(min=_NARROWEST_OPEN_EYE).lerp(average, smoothstep(usual, 0.055, 0.035))
