"""Keeps what was painted into a video from flickering."""

import torch
from torch import Tensor

from animator.curves import smoothstep
from animator.remixing import planes
from animator.remixing.collage import Collage, Layer
from animator.remixing.drafting import Draft

_MEMORY = 0.85
_NOISE = 0.012  # of the video's colours, from 0 to 1
_STILL = 0.004  # eye spans that the head can move in a frame, unseen


class Steadiness:
    """The last result shows through wherever nothing has moved, and wherever the background is made up."""

    def __init__(self) -> None:
        self._last: tuple[Draft, Tensor] | None = None

    def __call__(self, draft: Draft, picture: Tensor) -> Tensor:
        if self._last is not None:
            (before, shown), head = self._last, draft.head
            then = before.head.on_canvas(head.places)
            change = planes.blurred(planes.read(before.head.colours, then) - head.colours, 0.02).abs().amax(0)
            moved = (head.points - before.head.points)[:, :2].norm(dim=1).median() / head.frontal.span
            still = 1 - planes.widened(change > _NOISE * 2, 0.02, 0.08)
            still = still * smoothstep(change, 2 * _NOISE, _NOISE) * smoothstep(moved, 2 * _STILL, _STILL / 2)
            scenery = smoothstep(draft.scenery.minimum(planes.read(before.scenery, then)), 0.8, 1)
            kept = _MEMORY * still.maximum(scenery) * draft.mask
            picture = Collage(torch.zeros_like(draft.labels), [Layer(shown, None, kept)]).over(picture, kept, head.view)
        self._last = draft, picture
        return picture
