"""The rendering stage: where the source's landmarks should be, to frames."""

import torch
from torch import Tensor

from animator.models.face import load_face_model
from animator.motion.pose import align
from animator.rendering import layers
from animator.rendering.compositing import Window, blend
from animator.rendering.eyes import Eye
from animator.rendering.mouth import Mouth
from animator.rendering.painters import Painters
from animator.rendering.raster import rasterise
from animator.rendering.rig import Rig
from animator.sampling import Texture
from animator.tracking.networks import load_networks


class Renderer:
    """Holds all that depends only on the source.

    With `still_head` only the expression will change. That needs no background, and is cheap enough for every frame
    of a video.
    """

    def __init__(
        self, picture: Tensor, points: Tensor, device: torch.device, painters: Painters, *, still_head: bool = False
    ) -> None:
        self._rig = Rig(points)
        self._window = Window.around(self._rig.rest, picture)
        self._corner = torch.nn.functional.pad(self._window.corner, (0, 1))
        region = self._window.of(picture)
        self._background: Tensor | None = None
        if not still_head:
            head = align((points - self._corner)[None], load_face_model().mean)
            matte, background = layers.split(region, head, load_networks(device).matte)
            region, self._background = torch.cat([region, matte[..., None]], 2), background.contiguous().to(device)

        self._picture = picture.to(device)
        self._person = Texture(region.contiguous().to(device), reused=not still_head)
        self._origins = (self._rig.rest - self._window.corner).to(device)
        self._triangles = self._rig.triangles.to(device)
        self._parts: list[Eye | Mouth] = [Eye(side, self._picture, points) for side in (0, 1)]
        if painters.mouth is not None:
            self._parts.append(Mouth(painters.mouth, self._picture, points))

    def __call__(self, points: Tensor) -> Tensor:
        """(count, H, W, channels) uint8 frames on the device, for (count, 478, 3) landmarks on the CPU."""
        return self.paint(self.warp(points), points)

    def warp(self, points: Tensor) -> Tensor:
        device = self._picture.device
        vertices = (self._rig.pose(points) - self._corner).to(device)
        origins = rasterise(vertices, self._origins, self._triangles, self._window.height, self._window.width)
        frames = self._picture.repeat(len(points), 1, 1, 1)
        person = self._person.at(origins)
        self._window.of(frames)[:] = person if self._background is None else blend(person, self._background)
        return frames

    def paint(self, frames: Tensor, points: Tensor) -> Tensor:
        """Finishes the eyes and the mouth of warped frames, in place."""
        for part in self._parts:
            part.draw(frames, points.to(frames.device))
        return frames
