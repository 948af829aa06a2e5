"""Removes the tracker's jitter without lag, and without touching quick, large movements such as blinks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import AnyObservations
from animator.core.state import PosedShape
from animator.face import topology
from animator.face.pose import fit_pose
from animator.models.face import load_face_model

REACH = 4  # frames, either way
_JITTER = 0.007  # in eye spans; twice as much is followed exactly
_MAP_JITTER, _MAP_CHANGE = 1.5, 6  # in a mouth map's bytes: what is ignored, and what is still averaged over time

_MOUTH = sorted({point for row in topology.UPPER_LIP + topology.LOWER_LIP for point in row})
_EYES = [
    sorted({*(point for row in upper + lower for point in row), *range(iris, iris + 5)})
    for upper, lower, iris in zip(topology.UPPER_LIDS, topology.LOWER_LIDS, topology.IRISES, strict=True)
]


def smooth(batches: Iterable[AnyObservations], look_ahead: int = REACH) -> Iterator[AnyObservations]:
    """Yield every frame smoothed, `look_ahead` frames after it arrives. With 0, smoothing is causal."""
    window: AnyObservations | None = None
    done = 0
    for batch in batches:
        window = batch if window is None else batch.join([window, batch])
        if (ready := len(window) - look_ahead) > done:
            yield bilateral_filter(window, look_ahead, slice(done, ready))
            window, done = window[max(ready - REACH, 0) :], min(ready, REACH)
    if window is not None and done < len(window):
        yield bilateral_filter(window, look_ahead, slice(done, None))


def dead_band(shown: Tensor, target: Tensor) -> float:
    """Return how far, from 0 to 1, (478, 3) landmarks should move to a target: 0 until some point has clearly moved."""
    span = (shown[topology.EYE_CORNERS[0]] - shown[topology.EYE_CORNERS[1]]).norm()
    moved = float((target - shown)[:, :2].norm(dim=1).max() / span)
    return min(max(moved / _JITTER - 1, 0), 1) ** 2


def steadied_mouth(shown: Tensor, target: Tensor) -> Tensor:
    """Return the next mouth map to show, which stays put until the driver's has clearly changed."""
    change = target.float() - shown
    moved = float(functional.avg_pool2d(change, 4).square().mean().sqrt())
    return (shown + change * min(max(moved / _MAP_JITTER - 1, 0), 1) ** 2).round().byte()


def bilateral_filter(window: AnyObservations, look_ahead: int, frames: slice) -> AnyObservations:
    """Smooth some frames with neighbours that count less the further they are in time, and the more they differ."""
    template = load_face_model().mean
    heads = fit_pose(torch.where(window.found[:, None, None], window.points, template))
    wanted = torch.arange(len(window))[frames, None] + torch.arange(-REACH, look_ahead + 1)
    near = wanted.clamp(0, len(window) - 1)
    usable = (near == wanted) & (window.found[near] == window.found[frames, None])
    usable &= window.people[near] == window.people[frames, None]
    if look_ahead == REACH:  # a lopsided window would drag the first and last frames along
        usable = usable & usable.flip(1)
    lateness = torch.where(usable, (window.times[near] - window.times[frames, None]).float().square(), torch.inf)

    def compared(values: Tensor, sigma_seconds: float, sigma_value: Tensor | float) -> tuple[Tensor, Tensor]:
        flat = values.reshape(values.shape[0], -1)
        change = functional.embedding(near, flat).sub_(flat[frames, None])
        unlike = torch.linalg.vecdot(change, change).mul_(-0.5 / flat.shape[1] / sigma_value**2)
        return change, unlike.add_(lateness, alpha=-0.5 / sigma_seconds**2).softmax(1)

    def filtered(values: Tensor, sigma_seconds: float, sigma_value: Tensor | float) -> Tensor:
        (change, weights), own = compared(values, sigma_seconds, sigma_value), values[frames]
        return own + weights.unsqueeze(1).bmm(change).view_as(own)

    shape = filtered(heads.shape, 0.045, 0.008)
    shape[:, _MOUTH] = filtered(heads.shape[:, _MOUTH], 0.03, 0.004)
    for eye in _EYES:
        shape[:, eye] = filtered(heads.shape[:, eye], 0.035, 0.004)
    size, own = heads.scale[frames, None], window[frames]
    # The eyes' place is measured directly; the neck's would carry the angles' noise.
    eyes = template[topology.EYE_CORNERS, :].mean(0)[None, None]
    place = filtered(heads.place(eyes)[:, 0], 0.035, 0.015 * size)
    angles, scale = filtered(heads.angles, 0.05, 0.025), filtered(heads.scale, 0.1, 0.03 * size)
    steady = PosedShape(shape - eyes, angles, place, scale)
    frowns, mouth, skin = filtered(window.frowns, 0.08, 0.2), own.mouth, own.skin
    if window.mouth.numpy().any():
        mouth = filtered(window.mouth.float(), 0.035, _MAP_CHANGE).round().byte()
    if window.skin.numpy().any():  # these maps are large, so the face's shape says which of them are alike
        weights = functional.normalize(compared(heads.shape, 0.07, 0.02)[1], 1)
        skin = (torch.zeros(len(own), len(window)).scatter_add_(1, near, weights) @ window.skin.float()).round_().char()
    return replace(own, points=steady.points * own.found[:, None, None], frowns=frowns, mouth=mouth, skin=skin)
