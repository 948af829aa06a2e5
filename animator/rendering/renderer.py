"""The rendering stage: a source and the states of its face, to frames."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from torch import Tensor

from animator.core.state import FaceState
from animator.face import atlas
from animator.face.fit import FaceFit
from animator.face.topology import MESH_POINT_COUNT
from animator.models.registry import RenderNetworks
from animator.ops.compositing import Rect, alpha_composite
from animator.ops.cores import map_frames
from animator.ops.drawing import step
from animator.ops.raster import rasterise
from animator.ops.tensors import frames_at_once
from animator.ops.texture import Texture
from animator.rendering import layers
from animator.rendering.eye_pair import EyePair
from animator.rendering.generated import FacePainter
from animator.rendering.glasses import Glasses
from animator.rendering.mouth import MouthPainter
from animator.rendering.mouth_calibration import int8_decoder
from animator.rendering.rig import Rig
from animator.rendering.skin import SkinPainter

Background = Tensor | Literal["own", "none"]


@dataclass(frozen=True)
class PosedMesh:
    """A batch's face, as the face model reads it, with the rig's (frames, vertices, 3) places in the picture."""

    face: FaceFit
    mouth: Tensor
    vertices: Tensor
    folds: Tensor


class Renderer:
    """Draws one face of a uint8 (H, W, channels) picture in any state.

    The `background` holds still: the picture's own, filled in behind the head, or another, which shows through the
    picture's alpha. With none, the whole picture bends, which suits a cut-out or a head that will not move.
    `people` are the (count, 478, 3) landmarks of all in a group, none of whom is background.
    """

    def __init__(
        self,
        picture: Tensor,
        face: FaceFit,
        device: torch.device,
        networks: RenderNetworks,
        *,
        background: Background = "own",
        reused: bool = True,
        people: Tensor | None = None,
    ) -> None:
        self._device, self._networks, self._people = device, networks, face.head.points if people is None else people
        self._glasses: Glasses | None = None
        self._source, self.rig = face, Rig(face.head, reaches_shoulders=reused)
        self.window = Rect.around(self.rig.rest, picture)
        corner = torch.nn.functional.pad(self.window.corner, (0, 1))
        region, behind = self.window.of(picture), None
        if isinstance(background, Tensor):
            picture, behind = alpha_composite(picture[None], background)[0], self.window.of(background)
        elif background == "own":
            head = replace(face.head, position=face.head.position - corner)
            matte, behind = layers.split_layers(region, head, self._people - corner)
            region = torch.cat([region, matte[..., None]], 2)
        margin = 0
        if reused and region.shape[2] > 3:
            region, margin = layers.extend_layer(region, behind, float(face.head.scale))

        self._picture = picture.to(device)
        behind = None if behind is None else behind.contiguous().to(device)
        self._person = Texture(region.contiguous().to(device), behind, reused=reused, margin=margin)
        self._origins = (self.rig.rest - self.window.corner).to(device)
        self._skin: SkinPainter | None = None
        self._read_skin(picture, face)
        self._face = None if networks.face is None else FacePainter(networks.face, self._picture, face.points, self.rig)
        self._eyes = None if self._face else EyePair.of(self._picture[None], face, face.shut_eyes)
        decode = int8_decoder(networks.mouth) if networks.mouth and networks.is_quantised else None
        self._mouth = MouthPainter(networks.mouth, self._picture, face.points, decode) if networks.mouth else None

    def with_eyes_of(self, picture: Tensor, face: FaceFit) -> Self:
        """Return a copy that opens shut eyes as another picture of the person shows them."""
        renderer = copy(self)
        if self._eyes:
            renderer._eyes = self._eyes.opening_like(EyePair.of(picture[None].to(self._device), face, face.shut_eyes))
        return renderer

    def _read_skin(self, picture: Tensor, face: FaceFit) -> None:
        networks = self._networks
        if networks.skin is not None:
            flat = atlas.flatten(picture, face.head)[None, :3] / 255
            self._glasses = self._glasses or (Glasses(networks.glasses, flat) if networks.glasses else None)
            self._skin = SkinPainter(
                networks.skin, flat, face, self._glasses.cover if self._glasses else 0, self._device
            )

    def __call__(self, state: FaceState) -> Tensor:
        """Return (frames, H, W, channels) uint8 frames on the device, for a state on the CPU."""
        posed = self.pose(state)
        return self.paint(self.warp(posed), posed)

    def pose(self, state: FaceState, vertices: Tensor | None = None) -> PosedMesh:
        """Return what `warp` and `paint` need. The `vertices` may have been worked out already."""
        face = FaceFit(state)
        vertices = self.vertices(face, state.shoulders) if vertices is None else vertices
        return PosedMesh(face, state.mouth, vertices, state.folds)

    def vertices(self, face: FaceFit, shoulders: Tensor) -> Tensor:
        """Work out where the mesh's vertices go. A card replays this as a graph, so it must not ask for any value."""
        head = self._skin.slid(face) if self._skin else face.head
        return self.rig.pose(self._glasses.steady(head, self._source) if self._glasses else head, shoulders)

    def warp(self, posed: PosedMesh) -> Tensor:
        """Return whole frames in which the picture follows the mesh."""
        frames = self._picture.new_empty(len(posed.vertices), *self._picture.shape)
        self._fill(frames, posed.vertices)
        return frames

    @step
    def _fill(self, frames: Tensor, vertices: Tensor) -> None:
        for margin in self.window.margins(self._picture):
            margin.of(frames).flatten(2)[:] = margin.of(self._picture).flatten(1)
        self._warp_into(self.window.of(frames), self.window.from_corner(vertices))

    @step
    def warp_over(self, frames: Tensor, vertices: Tensor, shares: Tensor) -> None:
        """Blend this face, warped, into another's frames. `shares` are (1, vertices, 2) opacities, negated."""
        region, meshes = self.window.of(frames), self.window.from_corner(vertices)
        self._warp_into(warped := region.new_empty(region.shape), meshes)
        parts = (part.split(frames_at_once(region)) for part in (region, warped, meshes))
        for below, above, mesh in zip(*parts, strict=True):
            share = -rasterise(mesh, shares[0], self.rig.triangles, self.window.height, self.window.width)[..., :1]
            below[:] = below.float().lerp(above.float(), share.clamp(0, 1)).round()

    def _warp_into(self, windows: Tensor, meshes: Tensor) -> None:
        """Write the warped pixels of this face's `window`, in whose coordinates the meshes are."""

        def draw(part: Tensor, window: Tensor) -> None:
            self._person.warp_into(window, part, self._origins, self.rig.triangles)

        count = frames_at_once(windows)
        map_frames(draw, meshes.split(count), windows.split(count))

    def paint(self, frames: Tensor, posed: PosedMesh) -> Tensor:
        """Paint the eyes, skin and mouth of warped frames in place, and return the frames."""
        if self._eyes:
            self._eyes.draw(frames, posed.face.head.points)
        if self._skin is not None:
            self._skin.draw(frames, posed.face, posed.vertices[:, :MESH_POINT_COUNT], posed.folds)
        if self._eyes:  # after the skin, whose shading is meant for the picture's own lids
            self._eyes.draw_stand_ins(frames, posed.face.head.points)
        if self._mouth:
            self._mouth.draw(frames, posed.face.head.points, posed.mouth)
        elif self._face:
            self._face.draw(frames, posed.face.head.points, posed.vertices)
        return frames
