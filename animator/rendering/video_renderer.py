"""Draws on a video's own frames, a stretch of them at a time."""

from copy import copy
from typing import Self

import torch
from torch import Tensor

from animator.face.fit import FaceFit
from animator.models.registry import RenderNetworks
from animator.ops.tensors import to_device
from animator.ops.texture import warp_each
from animator.rendering.eye_pair import EyePair
from animator.rendering.generated import FacePainter
from animator.rendering.renderer import PosedMesh, Renderer
from animator.rendering.rig import Rig


class VideoRenderer(Renderer):
    """Draws one person, starting from their first frame. Each state is drawn on a frame of its own."""

    def __init__(self, picture: Tensor, face: FaceFit, device: torch.device, networks: RenderNetworks) -> None:
        super().__init__(picture, face, device, networks, background="none", reused=False)
        self._pictures = self._picture[None]

    def __len__(self) -> int:
        return len(self._pictures)

    def next_frames(self, pictures: Tensor, faces: FaceFit, usual_eye_heights: Tensor | None) -> Self:
        """Return a copy for as many of the next frames as can share their skin's maps, teeth and stand-in eyes.

        Given the (2,) heights of the open eyes, an eye that blinks is the last one that was seen open.
        """
        renderer, generator = copy(self), self._networks.face
        shut = faces.shut_in_each if usual_eye_heights is None else faces.blinking(usual_eye_heights)
        count = 1 if generator else int((shut == shut[0]).all(1).cumprod(0).sum())
        if self._skin:
            if not (lasting := self._skin.frames_suited(faces)):
                renderer._read_skin(pictures[0], faces[:1])
                lasting = renderer._skin.frames_suited(faces) if renderer._skin else 1
            count = min(count, lasting)
        pictures = to_device(pictures[:count], self._device)
        if self._mouth:
            renderer._mouth = self._mouth.next_frames(pictures, faces.head.points[:count])
            count = len(renderer._mouth)
        renderer._pictures, renderer._source = pictures, faces = pictures[:count], faces[:count]
        renderer.rig = Rig(faces.head, reaches_shoulders=False)
        renderer._skin = renderer._skin and renderer._skin.next_frames(faces)
        if generator:
            renderer._face = FacePainter(generator, pictures[0], faces.points, renderer.rig)
        else:
            renderer._eyes = EyePair.of(pictures, faces, shut[0], self._eyes)
        return renderer

    def warp(self, posed: PosedMesh) -> Tensor:
        return warp_each(self._pictures, posed.vertices, self.rig.rests, self.rig.triangles)
