"""Corrects what the tracker misreads in a wide-open mouth: its chin lags, and its upper lip runs into the nose.

The numbers come from chins and lips that were marked on pictures. `benchmarks.jaw` repeats the comparison.
"""

import functools
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.face.openness import lip_gaps
from animator.face.topology import CHIN, LOWER_LIP, UPPER_LIP
from animator.models.face import load_face_model
from animator.ops.curves import smoothstep, soft_clamp

_NOSE_BASE, _LIP_TOP, _LIP_BOTTOM = 2, UPPER_LIP[3][5], LOWER_LIP[3][5]
_FALSE_LAG = 1 / 3  # of the tracked chin's lag behind the lower lip; the rest is the lip sliding over the jaw
_SPEECH_GAP, _WIDE_GAP = 0.08, 0.2  # between the lips, in eye spans; the tracker follows the chin in calm speech
_FREE_LIFT, _MOST_LIFT = 0.2, 0.4  # of the skin between nose and lip; real shouts leave three fifths of it
_NOSE_SHARE = 0.5  # of a lift beyond that, which is the tracker's nose sinking and not its lip rising


def with_real_chin(head: PosedShape, source: PosedShape) -> PosedShape:
    """Return the head with its chin where a real one would be, given how its landmarks differ from the source's."""
    model = load_face_model()
    change = head.shape - source.shape - (model.view_offsets(head.angles) - model.view_offsets(source.angles))
    widest = lip_gaps(head.shape)[:, 4].maximum(lip_gaps(source.shape)[:, 4])
    lag = (change[:, _LIP_BOTTOM, 1] - change[:, CHIN, 1]) * smoothstep(widest, _SPEECH_GAP, _WIDE_GAP)
    return replace(head, shape=head.shape + _FALSE_LAG * lag[:, None, None] * _chin_drop())


def with_room_below_nose(shapes: Tensor, source: Tensor) -> Tensor:
    """Return (count, 478, 3) shapes whose upper lip comes no nearer the nose than the source's own could."""
    room, own = (each[:, _LIP_TOP, 1] - each[:, _NOSE_BASE, 1] for each in (shapes, source))
    lift, own = (own - room).clamp(min=0), own.clamp(min=1e-3)
    return shapes + (lift - soft_clamp(lift, _FREE_LIFT * own, _MOST_LIFT * own))[:, None, None] * _parting()


@functools.cache
def _chin_drop() -> Tensor:
    """(478, 3): the chin goes down by 1, and the skin around it by as much as it too lags behind the lip."""
    model = load_face_model()
    x, y, _ = (model.mean - model.mean[LOWER_LIP[0][5]]).T
    lag = (model.jaw[_LIP_BOTTOM, 1] - model.jaw[:, 1]).clamp(min=0)
    drop = lag * smoothstep(y, 0, 0.16) * smoothstep(x.abs(), 0.85, 0.2)
    drop[torch.tensor(LOWER_LIP)] = 0
    return functional.pad((drop / drop[CHIN])[:, None], (1, 1))


@functools.cache
def _parting() -> Tensor:
    """(478, 3): the nose and the mouth move apart by 1. Both lips move alike, so that their gap stays."""
    mean = load_face_model().mean
    x, y, _ = (mean - mean[_NOSE_BASE]).T
    nose = smoothstep(y, -0.45, -0.1) * smoothstep(x.abs(), 0.4, 0.15)
    mouth = smoothstep(y, 0.9, 0.4) * smoothstep(x.abs(), 0.5, 0.1)
    down = (-_NOSE_SHARE * nose).lerp((1 - _NOSE_SHARE) * mouth, smoothstep(y, 0, float(y[_LIP_TOP])))
    down[LOWER_LIP[0]] = down[UPPER_LIP[0]]
    return functional.pad(down[:, None], (1, 1))
