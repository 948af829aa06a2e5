"""The rendering stage: where the source's landmarks should be, to frames."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from animator.core.batches import Batch
from animator.core.cues import FROWN, unknown
from animator.face.pose import fit_pose
from animator.face.topology import MESH_POINT_COUNT
from animator.models.face import load_face_model
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import RenderNetworks
from animator.ops.compositing import Rect, alpha_composite
from animator.ops.raster import rasterise
from animator.ops.sampling import Texture
from animator.rendering import atlas, layers
from animator.rendering.eyes import EyePainter
from animator.rendering.generated import GeneratedFace
from animator.rendering.glasses import Glasses
from animator.rendering.mouth import MouthPainter
from animator.rendering.rig import Rig
from animator.rendering.skin import SkinPainter

Background = Tensor | Literal["own", "none"]


@dataclass(frozen=True)
class PosedMesh(Batch):
    points: Tensor
    cues: Tensor
    vertices: Tensor  # the rig's


class Renderer:
    """Holds all that depends only on the source.

    The `background` holds still: the picture's own, filled in behind the head, or another, which shows through the
    picture's alpha. With none, the whole picture bends, which suits a cut-out or a head that will not move.
    """

    def __init__(
        self,
        picture: Tensor,
        points: Tensor,
        device: torch.device,
        networks: RenderNetworks,
        *,
        background: Background = "own",
        reused: bool = True,
    ) -> None:
        self._rig = Rig(points)
        self.window = Rect.around(self._rig.rest, picture)
        self._corner = torch.nn.functional.pad(self.window.corner, (0, 1))
        region, behind = self.window.of(picture), None
        if isinstance(background, Tensor):
            picture, behind = alpha_composite(picture[None], background)[0], self.window.of(background)
        elif background == "own":
            head = fit_pose((points - self._corner)[None], load_face_model().mean)
            matte, behind = layers.split_layers(region, head, load_mediapipe(picture.device).matte)
            region = torch.cat([region, matte[..., None]], 2)

        self._picture = picture.to(device)
        self._background = None if behind is None else behind.contiguous().to(device)
        self._person = Texture(region.contiguous().to(device), reused=reused)
        self._origins = (self._rig.rest - self.window.corner).to(device)
        self._skin, self._glasses = None, None
        if networks.skin is not None:
            flat = atlas.flatten(picture, points)[None, :3] / 255
            self._glasses = None if networks.glasses is None else Glasses(networks.glasses, flat, points)
            self._skin = SkinPainter(networks.skin, flat, points, self._glasses.cover if self._glasses else 0, device)
        self._face = None if networks.face is None else GeneratedFace(networks.face, self._picture, points)
        self.eyes = [] if self._face else [EyePainter(side, self._picture, points) for side in (0, 1)]
        self.mouth = None if networks.mouth is None else MouthPainter(networks.mouth, self._picture, points)

    def __call__(self, points: Tensor, cues: Tensor | None = None) -> Tensor:
        """(count, H, W, channels) uint8 frames on the device, for (count, 478, 3) landmarks on the CPU."""
        posed = self.pose(points, cues)
        return self.paint(self.warp(posed), posed)

    def pose(self, points: Tensor, cues: Tensor | None = None) -> PosedMesh:
        slid = self._skin.slid(points) if self._skin else points
        vertices = self._rig.pose(self._glasses.steady(slid) if self._glasses else slid)
        return PosedMesh(points, unknown(len(points)) if cues is None else cues, vertices)

    def warp(self, posed: PosedMesh) -> Tensor:
        frames = self._picture.new_empty(len(posed), *self._picture.shape)
        if self.window.of(self._picture).shape != self._picture.shape:
            frames.flatten(1)[:] = self._picture.flatten()
        self.warp_into(self.window.of(frames), posed)
        return frames

    def warp_into(self, windows: Tensor, posed: PosedMesh) -> None:
        # A CPU does a frame at a time, so that its flow is still in the cache when it is used.
        count, vertices = 1 if windows.is_cpu else len(posed), posed.vertices - self._corner
        for meshes, window in zip(vertices.split(count), windows.split(count), strict=True):
            person = self._person.at(
                rasterise(meshes, self._origins, self._rig.triangles, self.window.height, self.window.width)
            )
            window.flatten(2)[:] = (
                person if self._background is None else alpha_composite(person, self._background)
            ).flatten(2)

    def paint(self, frames: Tensor, posed: PosedMesh) -> Tensor:
        """Finishes the face of warped frames, in place."""
        for eye in self.eyes:
            eye.draw(frames, posed.points)
        if self._skin is not None:
            self._skin.draw(frames, posed.points, posed.vertices[:, :MESH_POINT_COUNT], posed.cues[:, FROWN])
        if self.mouth:
            self.mouth.draw(frames, posed.points, posed.cues)
        elif self._face:
            self._face.draw(frames, posed.points)
        return frames
