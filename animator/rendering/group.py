"""Several faces in one picture."""

from collections.abc import Sequence

import torch
from torch import Tensor

from animator.face.topology import EYE_CORNERS, POINT_COUNT
from animator.ops.curves import smoothstep
from animator.rendering.renderer import PosedMesh, Renderer


class GroupRenderer:
    """Takes (count, faces * 478, 3) landmarks. Where heads are close, each pixel moves with the nearest."""

    def __init__(self, renderers: Sequence[Renderer], faces: Tensor, device: torch.device) -> None:
        self._renderers, self._shares = renderers, []
        centres, spans = faces[..., :2].mean(1), faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1)
        for index, renderer in enumerate(renderers[1:], 1):
            window = renderer.window
            distances = torch.cdist(window.centres(centres.device), centres[: index + 1]) / spans[: index + 1]
            share = smoothstep(distances[:, :-1].amin(1) - distances[:, -1], -0.15, 0.15)
            self._shares.append(share.view(window.height, window.width, 1).to(device))

    def __call__(self, points: Tensor, cues: Tensor | None = None) -> Tensor:
        return self.paint(*self.warp(points, cues))

    def warp(self, points: Tensor, cues: Tensor | None) -> tuple[Tensor, list[PosedMesh]]:
        faces = zip(self._renderers, points.split(POINT_COUNT, 1), strict=True)
        first, *others = posed = [renderer.pose(own, cues) for renderer, own in faces]
        frames = self._renderers[0].warp(first)
        for renderer, share, own in zip(self._renderers[1:], self._shares, others, strict=True):
            region = renderer.window.of(frames)
            renderer.warp_into(warped := region.new_empty(region.shape), own)
            region[:] = region.float().lerp(warped.float(), share).round()
        return frames, posed

    def paint(self, frames: Tensor, posed: list[PosedMesh]) -> Tensor:
        for renderer, own in zip(self._renderers, posed, strict=True):
            renderer.paint(frames, own)
        return frames
