"""Keeps what was painted into a video from flickering."""

import torch
from torch import Tensor

from animator.ops.curves import smoothstep
from animator.remixing import planes
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.refinement import Draft

_MEMORY = 0.85  # the last result's weight where nothing has changed
_NOISE = 0.012  # of the video's colours, from 0 to 1
_STILL = 0.004  # eye spans that the head can move in a frame, unseen


class TemporalFilter:
    """Blends the last result into each frame wherever nothing has moved, or the background is inpainted."""

    def __init__(self) -> None:
        self._last: tuple[Draft, Tensor] | None = None

    def __call__(self, draft: Draft, picture: Tensor) -> Tensor:
        if self._last is not None:
            (before, shown), head = self._last, draft.head
            then = before.head.on_canvas(head.places)
            change = planes.blur(planes.sample_at(before.head.colours, then) - head.colours, 0.02).abs().amax(0)
            moved = (head.points - before.head.points)[:, :2].norm(dim=1).median() / head.frontal.span
            still = 1 - planes.dilate(change > _NOISE * 2, 0.02, 0.08)
            still = still * smoothstep(change, 2 * _NOISE, _NOISE) * smoothstep(moved, 2 * _STILL, _STILL / 2)
            kept = _MEMORY * still * draft.mask
            previous = Composite(torch.zeros_like(draft.labels), [WarpedLayer(shown, None, kept)])
            picture = previous.over(picture, kept, head.view)
        self._last = draft, picture
        return picture
