"""The whole face drawn by the C-VAE, from the source's appearance code and a boundary map alone."""

import torch
from torch import Tensor

from animator.models.cvae import CVAE
from animator.ops.compositing import paste
from animator.ops.tensors import channels_last, to_device
from animator.rendering.boundary import BoundaryMapper


class GeneratedFace:
    def __init__(self, network: CVAE, picture: Tensor, points: Tensor) -> None:
        self._network, self._canvas = network, BoundaryMapper(network)
        matrices, shapes = self._canvas.place(points[None])
        patch = self._canvas.patches(picture[None], matrices)
        self.code = network.encode(channels_last(self._canvas.appearances(patch, shapes)).to(network.embedding.weight))[
            0
        ]
        # The code gets the skin's colour only roughly, and the face must not stand out from its neck as a mask.
        inside = self._canvas.hulls(shapes, inset=True).to(patch)
        wanted, made = (
            ((each + 1.05) * inside).sum((2, 3), True) for each in (patch, self.generate(shapes, self.code))
        )
        self._gain = wanted / made

    def generate(self, shapes: Tensor, codes: Tensor) -> Tensor:
        """(count, 3, size, size) from -1 to 1."""
        boundaries = to_device(self._canvas.boundaries(shapes), codes.device).to(self._network.embedding.weight) / 255
        return self._network.decode(channels_last(boundaries), codes.to(boundaries)).clamp(-1, 1)

    def sample(self, points: Tensor, noise: Tensor, variety: float) -> Tensor:
        """One picture of a (landmarks, 2 or 3) shape for each row of noise. With no `variety`, they are the source."""
        shapes = self._canvas.place(points[None])[1].expand(len(noise), -1, -1)
        drawn = self._network.prior.sample(shapes.flatten(1).to(self.code.device), noise.to(self.code.device))
        return self.generate(shapes, self.code.lerp(drawn, variety))

    def draw(self, frames: Tensor, points: Tensor) -> None:
        matrices, shapes = self._canvas.place(points)
        faces = self.generate(shapes, self.code)
        # A card that overflows in half precision leaves the warp, never a black face.
        hulls = (
            to_device(self._canvas.hulls(shapes, inset=True), faces.device)
            / 255
            * faces.isfinite().all(1, keepdim=True)
        )
        extent = torch.tensor([[[0.0, 0], faces.shape[2:]]])
        paste(frames, ((faces + 1) * self._gain).nan_to_num() * 127.5, hulls, matrices, extent)
