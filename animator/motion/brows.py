"""Adds the frown that landmarks and flow leave out, and the lines that moving brows draw."""

import functools

import torch
from torch import Tensor

from animator.core.options import MotionMode
from animator.core.state import PosedShape
from animator.face import atlas
from animator.face.actions import ACTIONS, described_offsets, skin_lines
from animator.face.fit import FaceFit
from animator.ops.curves import smoothstep, soft_clamp

_INNER_RAISE, _OUTER_RAISE, _LOWERING = map(list(ACTIONS).index, ("AU01", "AU02", "AU04"))
_INNER_BROWS = [107, 336, 55, 285, 66, 296]
# Of frowns as the tracker reads them. It hedges, so a full one reads less than 1.
_CALM_SHARE, _MOST_CALM, _NOISE, _FULL = 0.25, 0.15, 0.03, 0.6
_LINED_RAISE = 0.012, 0.066  # in eye spans: where the forehead starts to fold, and is fully lined
_WORRY = -0.1, -0.5  # a lowering below 0 at which brows that frown are only drawn together
_JITTER = 0.04  # of either amount


class BrowTransfer:
    """Follows one driver's brows on one face, given the frowns of the driver's first frames."""

    def __init__(self, source: FaceFit, frowns: Tensor, mode: MotionMode) -> None:
        calm = frowns[0] if mode == "absolute" else frowns.quantile(_CALM_SHARE)
        # Few faces read higher than that at rest. Any more is a frown that is held, which the source may lack.
        self._source, self._calm = source, calm.clamp(max=max(_MOST_CALM, source.frown)) + _NOISE
        own = source.model.offsets(source.model.guess_expression(source.frontal))
        self._sunk = own[:, atlas.MID_BROWS, 1].mean().clamp(min=0)  # brows that only return to rest draw no lines
        self._shown: Tensor | None = None

    def __call__(self, head: PosedShape, frowns: Tensor) -> tuple[Tensor, Tensor]:
        """Return (frames, 478, 3) offsets and (frames, SIZE, SIZE) lines, for the retargeted face's next frames."""
        source, lowering, lines = self._source, _frown(), skin_lines()
        change = head.shape - source.model.view_offsets(head.angles) - source.frontal
        frown = soft_clamp((frowns - self._calm).clamp(min=0) / _FULL, 0.7, 1.1)
        raised = smoothstep(-change[:, atlas.MID_BROWS, 1].mean(1) - self._sunk, *_LINED_RAISE)
        amounts = torch.stack(list(map(self._steadied, torch.stack([raised, frown], 1))))
        moves, full = change[:, _INNER_BROWS, :2], lowering[_INNER_BROWS, :2]
        shown = (moves * full).sum(1) / full.square().sum(0)  # of a frown's moves: together, and down
        lacking = (amounts[:, 1:] - shown.clamp(min=0)).clamp(min=0)
        lacking[:, 1] *= 1 - smoothstep(shown[:, 1], *_WORRY)
        maps = torch.stack([lines[_INNER_RAISE] + lines[_OUTER_RAISE], lines[_LOWERING]])
        return lacking[:, None, [0, 1, 1]] * lowering, torch.tensordot(amounts, maps, 1)

    def _steadied(self, amounts: Tensor) -> Tensor:
        """Return one frame's amounts, which stay put until they have clearly changed or gone."""
        shown = amounts if self._shown is None else self._shown
        self._shown = shown.lerp(amounts, smoothstep((amounts - shown).abs(), _JITTER, 2 * _JITTER))
        return self._shown


@functools.cache
def _frown() -> Tensor:
    """Return a frown's (478, 3) offsets as FACS describes it. The learned ones lack what the tracker does not see."""
    return described_offsets(["AU04"])[0]
