"""The whole face drawn by the C-VAE, from the source's appearance code and a boundary map alone."""

import torch
from torch import Tensor

from animator.models.cvae import CVAE
from animator.ops.compositing import Rect, paste
from animator.ops.drawing import step
from animator.ops.tensors import channels_last, to_device
from animator.rendering.boundary import BoundaryMapper


class GeneratedFace:
    """Generates the face in a picture with any landmarks, from its appearance code."""

    def __init__(self, network: CVAE, picture: Tensor, points: Tensor) -> None:
        self._network, self._mapper = network, BoundaryMapper(network)
        matrices, shapes = self._mapper.place(points[None])
        patch = self._mapper.patches(picture[None], matrices)
        appearance = channels_last(self._mapper.appearances(patch, shapes))
        self.code = network.encode(appearance.to(network.embedding.weight))[0]
        # The code gets the skin's colour only roughly, and the face must not stand out from its neck as a mask.
        inside = self._mapper.hulls(shapes, inset=True).to(patch)
        real, made = (((each + 1.05) * inside).sum((2, 3), True) for each in (patch, self.generate(shapes, self.code)))
        self._gain = real / made

    def generate(self, shapes: Tensor, codes: Tensor) -> Tensor:
        """Decode aligned shapes and appearance codes to (count, 3, size, size) faces from -1 to 1."""
        return self._decode(self._mapper.boundaries(shapes), codes)

    def _decode(self, boundaries: Tensor, codes: Tensor) -> Tensor:
        boundaries = to_device(boundaries, codes.device).to(self._network.embedding.weight) / 255
        return self._network.decode(channels_last(boundaries), codes.to(boundaries)).clamp(-1, 1)

    def sample(self, points: Tensor, noise: Tensor, variety: float) -> Tensor:
        """Generate a face with these landmarks for each row of noise: the source at `variety` 0, the prior's at 1."""
        shapes = self._mapper.place(points[None])[1].expand(len(noise), -1, -1)
        drawn = self._network.prior.sample(shapes.flatten(1).to(self.code.device), noise.to(self.code.device))
        return self.generate(shapes, self.code.lerp(drawn, variety))

    def draw(self, frames: Tensor, points: Tensor) -> None:
        """Paste the faces generated for (count, 478, 3) landmarks into uint8 frames, in place."""
        matrices, shapes = self._mapper.place(points)
        boundaries, hulls = self._mapper.boundaries(shapes), self._mapper.hulls(shapes, inset=True)
        window = Rect.covering(matrices, torch.tensor([[[0.0, 0], boundaries.shape[2:]]]), frames)
        self._paint(frames, window, matrices, boundaries, hulls)

    @step
    def _paint(self, frames: Tensor, window: Rect, matrices: Tensor, boundaries: Tensor, hulls: Tensor) -> None:
        faces = self._decode(boundaries, self.code)
        # A card that overflows in half precision leaves the warp, never a black face.
        finite = faces.isfinite().all(1, keepdim=True)
        hulls = to_device(hulls, faces.device) / 255 * finite
        colours = ((faces + 1) * self._gain).nan_to_num() * 127.5
        paste(frames, torch.cat([hulls, colours], 1), matrices, window)
