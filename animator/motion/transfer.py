"""Puts a driver's expression and pose on the source's own face."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from animator.core.state import FaceState, PosedShape
from animator.face import openness
from animator.face.fit import MOST_GAZE, FaceFit
from animator.face.rest import RestFace, estimate_rest
from animator.face.topology import EYE_CORNERS
from animator.ops.curves import smoothstep, soft_clamp

_FREE_SHIFT, _MOST_SHIFT = 0.06, 0.2  # of the neck, in eye spans; the body stays seated
_FREE_SHIFT_ABSOLUTE, _MOST_SHIFT_ABSOLUTE = 1.5, 2.5
_ZOOM, _ZOOM_ABSOLUTE = (0.02, 0.06), (0.2, 0.4)  # changes in log scale: followed exactly, and never passed
_FORGET_SECONDS = 1.5  # a driver who has moved over, or nearer, soon counts as being at rest there
_SHUT, _AJAR = 0.28, 0.65  # of an open eye's height; the tracker leaves a gap between shut lids
_WIDEST_CALM = 1.3  # times an eye's usual height, unless the driver stares
# Where a stare starts, and is whole. Nine portraits in ten are well short of the white, in eye spans.
_STARE_WHITE, _STARE_HEIGHT = (-0.008, 0.002), (0.105, 0.125)
_LID_SHADOW = 0.007  # white that the source's lashes and their shadow hide, in eye spans
_LEAST_WIDENING = 1.08  # that a calm driver can give eyes whose lids are at the iris's top already
_PRESSED, _MOST_HIDDEN = (0.1, 0.3), 0.75  # shares of a lip that do not show: noise, a press, and the most drawn
_NOISE = 0.006  # in eye spans: where no point moves further, nothing has moved


class MotionTransfer(ABC):
    """The base of relative and absolute transfer, which holds the source's face and its neutral shape."""

    def __init__(self, source: FaceFit) -> None:
        self.face = source
        self.model, self.source = self.face.model, self.face.head
        self.source_rest = estimate_rest(self.source, self.model)

    @abstractmethod
    def __call__(self, driver: FaceState) -> PosedShape:
        """Return the source's shape and pose for the driver's next frames, which must all have a face."""

    def _without_noise(self, posed: PosedShape, unmoved: PosedShape) -> PosedShape:
        """Return `posed`, or the source itself where it is within tracking noise of the self-driven `unmoved`."""
        distance = (posed.points - unmoved.points)[..., :2].norm(dim=2).topk(8).values.mean(1) / self.source.scale
        return self.source.lerp(posed, smoothstep(distance, _NOISE, 3 * _NOISE))


def _remap_openness(opened: Tensor, gain: Tensor | float = 1) -> Tensor:
    """Map measured eye openness (1 at rest) to the one to show. `gain` scales small changes; shut stays shut."""
    near_rest = 1 + gain * (opened.clamp(min=_AJAR) - 1)
    return soft_clamp(near_rest * ((opened - _SHUT) / (_AJAR - _SHUT)).clamp(0, 1), 1.1, _WIDEST_CALM)


def _couple_lids(opened: Tensor, yaw: Tensor) -> Tensor:
    """Move (frames, 2) lids together unless they clearly differ. In a turn the near eye, better seen, leads."""
    right = smoothstep(yaw, -0.6, 0.6)
    together = opened[:, :1].lerp(opened[:, 1:], right)
    wink = smoothstep(opened.diff(dim=1).abs(), 0.2, 0.45) * smoothstep(yaw.abs(), 0.6, 0.35)
    return together.lerp(opened, wink)


class RelativeTransfer(MotionTransfer):
    """Transfers expression as coefficients of the face model, and pose as a change from the driver's rest."""

    def __init__(self, source: FaceFit, driver_rest: RestFace, *, still: bool, mood: float = 0) -> None:
        """`mood` is the share of the source's own expression that stays under the driver's."""
        super().__init__(source)
        # Of the driver's usual poses, the one most like the source's stands for it. A photo has only one.
        yaw = self.source.angles[:, :1].clamp(*driver_rest.usual_yaws)
        self._rest_angles = self.source.angles if still else torch.cat([yaw, driver_rest.head.angles[:, 1:]], 1)
        self.driver_rest = replace(driver_rest, gaze=self.source_rest.gaze) if still else driver_rest
        self._own_expression = self.model.expression(self.face.frontal, self.source_rest.head.shape)
        self._unmoved = replace(self.source, shape=self._shape(self.source, self.source_rest, self.source.angles))
        self._own_expression[:, 1:] *= 1 - mood  # not the jaw
        self._anchor = _placement(driver_rest.head)[0]
        self._time: float | None = None

    def __call__(self, driver: FaceState) -> PosedShape:
        angles = self.face.turned(driver.angles - self._rest_angles)
        moved = self._movement(driver, driver.times)
        shift = soft_clamp(moved[:, :3] / driver.scale[:, None], _FREE_SHIFT, _MOST_SHIFT)
        scale = self.source.scale * soft_clamp(moved[:, 3] / 2, *_ZOOM).exp()
        position = self.source.position + shift * torch.tensor([1, 1, 0]) * self.source.scale
        posed = PosedShape(self._shape(driver, self.driver_rest, angles), angles, position, scale)
        return self._without_noise(posed, self._unmoved)

    def _movement(self, heads: PosedShape, times: Tensor) -> Tensor:
        moved = []
        for placement, time in zip(_placement(heads), times.tolist(), strict=True):
            elapsed = 0 if self._time is None else max(time - self._time, 0)
            self._anchor, self._time = self._anchor.lerp(placement, min(elapsed / _FORGET_SECONDS, 1)), time
            moved.append(placement - self._anchor)
        return torch.stack(moved)

    def _shape(self, heads: PosedShape, rest: RestFace, angles: Tensor) -> Tensor:
        model = self.model
        seen = heads.shape - model.view_offsets(heads.angles)
        expression = soft_clamp(model.expression(seen, rest.head.shape), 0.7 * model.limits, model.limits)
        offsets = model.offsets(expression - self._own_expression)

        # A narrow-eyed driver's flutter is not enlarged on wide eyes.
        gain = (rest.eye_heights / self.source_rest.eye_heights).mean().clamp(max=1.3)
        opened = _remap_openness(_couple_lids(openness.eye_heights(seen) / rest.eye_heights, heads.angles[:, :1]), gain)
        gaze_shift = soft_clamp(openness.gaze(seen) - rest.gaze, 0.6 * MOST_GAZE, MOST_GAZE)
        # Irises cannot be seen under lowered lids.
        trust = smoothstep(opened.mean(1, keepdim=True), 0.2, 0.7)
        heights = self._staring(opened * self.source_rest.eye_heights, seen, gaze_shift)
        shape = self.face.shape(angles, offsets, openness.lip_gaps(heads.shape), heights, gaze_shift * trust)
        # The face model has seen few lips that roll in.
        explained = openness.lip_heights(rest.head.shape + model.offsets(expression))
        hidden = (1 - openness.lip_heights(seen) / explained.clamp(min=1e-3)).clamp(0, _MOST_HIDDEN)
        return openness.with_thinner_lips(shape, hidden * smoothstep(hidden, *_PRESSED))

    def _staring(self, heights: Tensor, seen: Tensor, gaze_shift: Tensor) -> Tensor:
        """Raise the lids until they bare as much white as the driver's, and no more, whatever the rest face."""
        white = openness.white_above_iris(seen).mean(1, keepdim=True)
        stare = smoothstep(white, *_STARE_WHITE)
        stare = stare * smoothstep(openness.eye_heights(seen).amin(1, keepdim=True), *_STARE_HEIGHT)
        wanted = openness.heights_baring(self.face.frontal, white + stare * _LID_SHADOW - gaze_shift[:, 1:])
        most = openness.heights_baring(self.face.frontal, -gaze_shift[:, 1:]).maximum(wanted)
        heights = heights.minimum(most.maximum(self.source_rest.eye_heights * _LEAST_WIDENING))
        return self.face.within_photo(heights + (wanted - heights).clamp(min=0) * stare)


def _placement(heads: PosedShape) -> Tensor:
    return torch.cat([heads.position, heads.scale.log()[:, None]], 1)


class AbsoluteTransfer(MotionTransfer):
    """Copies the driver's landmarks, moved and scaled so that its first face lies on the source's."""

    def __init__(self, source: FaceFit, driver_rest: RestFace, first: PosedShape) -> None:
        super().__init__(source)
        self.driver_rest = driver_rest
        # Where the source is the driver's own frame, lining the two up would only add the tracker's noise.
        is_in_place = (first.points - source.points).norm(dim=2).mean() < 3 * _NOISE * self.source.scale
        self._first = self.source if is_in_place else first
        self._eyes = self.model.mean[EYE_CORNERS, :].mean(0)[None, None]

    def __call__(self, driver: FaceState) -> PosedShape:
        shift = (driver.place(self._eyes) - self._first.place(self._eyes))[:, 0] / self._first.scale
        shift = soft_clamp(shift, _FREE_SHIFT_ABSOLUTE, _MOST_SHIFT_ABSOLUTE)
        opened = (openness.eye_heights(driver.shape) / self.driver_rest.eye_heights).clamp(1e-3, 1)
        gaps = openness.lid_gaps(driver.shape).clamp(min=0) * (_remap_openness(opened) / opened)[..., None]
        angles = self.face.turned(driver.angles - self.source.angles)
        scale = self.source.scale * soft_clamp((driver.scale / self._first.scale).log(), *_ZOOM_ABSOLUTE).exp()
        posed = PosedShape(openness.with_lid_gaps(driver.shape, gaps), angles, driver.position, scale)
        eyes = self.source.place(self._eyes)[:, 0] + shift * self.source.scale
        return self._without_noise(posed.pinned(self._eyes, eyes), self.source)
