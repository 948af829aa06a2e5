"""Several faces in one picture."""

from collections.abc import Sequence

import torch
from torch import Tensor

from animator.core.batches import Frames
from animator.core.state import GroupState
from animator.face.topology import EYE_CORNERS
from animator.ops.curves import smoothstep
from animator.rendering.renderer import PosedMesh, Renderer


class GroupRenderer:
    """Draws each face in its own state. Where heads are close, each pixel moves with the nearest."""

    def __init__(self, renderers: Sequence[Renderer], faces: Tensor, device: torch.device) -> None:
        self._renderers, self._shares = renderers, []
        centres, spans = faces[..., :2].mean(1), faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1)
        for index, renderer in enumerate(renderers[1:], 1):
            window = renderer.window
            distances = torch.cdist(window.centres(centres.device), centres[: index + 1]) / spans[: index + 1]
            share = smoothstep(distances[:, :-1].amin(1) - distances[:, -1], -0.15, 0.15)
            self._shares.append(share.view(window.height, window.width, 1).to(device))

    def __call__(self, states: GroupState) -> Frames:
        """Return the frames, on the device."""
        return self.paint(self.warp(states))

    def warp(self, states: GroupState) -> tuple[Frames, list[PosedMesh]]:
        """Return the warped frames, with the meshes that `paint` needs."""
        first, *others = posed = list(map(Renderer.pose, self._renderers, states.faces))
        frames = self._renderers[0].warp(first)
        for renderer, share, own in zip(self._renderers[1:], self._shares, others, strict=True):
            region = renderer.window.of(frames)
            renderer.warp_into(warped := region.new_empty(region.shape), own)
            region[:] = region.float().lerp(warped.float(), share).round()
        return Frames(frames, states.faces[0].times), posed

    def paint(self, warped: tuple[Frames, list[PosedMesh]]) -> Frames:
        """Finish every face of warped frames, in place."""
        frames, posed = warped
        for renderer, own in zip(self._renderers, posed, strict=True):
            renderer.paint(frames.pixels, own)
        return frames
