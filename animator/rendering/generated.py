"""The whole face drawn by the C-VAE, from the source's appearance code and a boundary map."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.cvae import CVAE
from animator.ops.affine import invert, transform
from animator.ops.compositing import Rect, paste
from animator.ops.curves import smoothstep
from animator.ops.drawing import step
from animator.ops.raster import rasterise
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, to_device
from animator.rendering.boundary import BoundaryMapper
from animator.rendering.rig import Rig

_DETAIL = 1 / 16  # of the square's side; shading that is broader than this is the network's alone
_SAME, _CHANGED = 0.1, 0.3  # the log ratio of two drawings of one place, up to which it keeps its detail, and loses it
_STRETCHED, _TORN = 0.3, 0.7  # the same for the log of the mesh's stretch, which is large where lips part or lids close
_BLACK = 20  # added to colours from 0 to 255, so that the ratio of two dark ones is steady


class GeneratedFace:
    """Generates the face in a picture with any landmarks, from its appearance code."""

    def __init__(self, network: CVAE, picture: Tensor, points: Tensor) -> None:
        self._network, self.mapper = network, BoundaryMapper(network)
        self.matrix, self.shape = self.mapper.place(points[None])
        self.patch = self.mapper.patches(picture[None], self.matrix)
        appearance = channels_last(self.mapper.appearances(self.patch, self.shape))
        self.code = network.encode(appearance.to(network.embedding.weight))[0]

    def decode(self, boundaries: Tensor, codes: Tensor) -> Tensor:
        """Decode uint8 boundary maps and appearance codes to (count, 3, size, size) faces from -1 to 1."""
        boundaries = to_device(boundaries, codes.device).to(self._network.embedding.weight) / 255
        return self._network.decode(channels_last(boundaries), codes.to(boundaries)).clamp(-1, 1)

    def sample(self, points: Tensor, noise: Tensor, variety: float) -> Tensor:
        """Generate a face with these landmarks for each row of noise: the source at `variety` 0, the prior's at 1."""
        shapes = self.mapper.place(points[None])[1].expand(len(noise), -1, -1)
        drawn = self._network.prior.sample(shapes.flatten(1).to(self.code.device), noise.to(self.code.device))
        return self.decode(self.mapper.boundaries(shapes), self.code.lerp(drawn, variety))


class FacePainter:
    """Paints the generated face into frames, with the detail of the photo that the code is too small to hold.

    That detail follows the mesh. It is left out wherever the network draws something new, such as teeth or a shut lid.
    """

    def __init__(self, network: CVAE, picture: Tensor, points: Tensor, rig: Rig) -> None:
        self._face = face = GeneratedFace(network, picture, points)
        self._triangles = rig.triangles
        self._rest = to_device(transform(invert(face.matrix[0]), rig.rest), picture.device)
        real, made = _levels(face.patch), _levels(face.decode(face.mapper.boundaries(face.shape), face.code))
        inside = face.mapper.hulls(face.shape, inset=True).to(real) / 255
        # The code gets the skin's colour only roughly, and the face must not stand out from its neck as a mask.
        self._gain = (real * inside).sum((2, 3), True) / (made * inside).sum((2, 3), True)
        made, self._width = made * self._gain, round(_DETAIL * face.mapper.size) | 1
        smooth = made * _blur(real * inside + 1, self._width) / _blur(made * inside + 1, self._width)
        self._known = torch.cat([inside, made, smooth], 1)  # `smooth` is the photo without its detail
        window = self._window(face.matrix, picture)
        self._photo = window.of(picture)[None, ..., :3].permute(0, 3, 1, 2).float().contiguous()
        self._to_photo = to_device(face.matrix - functional.pad(window.corner[:, None], (2, 0)), picture.device)

    def _window(self, matrices: Tensor, pictures: Tensor) -> Rect:
        return Rect.covering(matrices, torch.tensor([[[0.0, 0], [self._face.mapper.size] * 2]]), pictures)

    def draw(self, frames: Tensor, points: Tensor, vertices: Tensor) -> None:
        """Paste the faces for (count, 478, 3) landmarks into uint8 frames that the rig's `vertices` have warped."""
        mapper = self._face.mapper
        matrices, shapes = mapper.place(points)
        maps = mapper.boundaries(shapes), mapper.hulls(shapes, inset=True)
        self._paint(frames, self._window(matrices, frames), matrices, vertices, *maps)

    @step
    def _paint(
        self, frames: Tensor, window: Rect, matrices: Tensor, vertices: Tensor, boundaries: Tensor, hulls: Tensor
    ) -> None:
        faces = _levels(self._face.decode(boundaries, self._face.code)) * self._gain
        meshes = torch.cat(
            [transform(invert(to_device(matrices, vertices.device)), vertices[..., :2]), vertices[..., 2:]], 2
        )
        origins = rasterise(meshes, self._rest, self._triangles, *faces.shape[2:])
        inside, before, smooth = sample(self._known, origins).split([1, 3, 3], 1)
        kept = smoothstep(_blur((faces / before).log().abs().mean(1, keepdim=True), 3), _CHANGED, _SAME)
        stretch = torch.gradient(origins, dim=1)[0].norm(dim=3)[:, None].clamp(min=0.1).log().abs()
        kept = kept * smoothstep(_blur(stretch, 3), _TORN, _STRETCHED)
        gains = kept * faces / smooth
        places = transform(self._to_photo[:, None], origins).permute(0, 3, 1, 2)
        # The network may put the face's edge a little inside the warp's, and its background must not show there.
        outline = (inside > 0.5) & (to_device(hulls, faces.device) > 127)
        opacity = smoothstep(_blur(outline.float(), self._width), 0.7, 1)
        planes = torch.cat([opacity, places, gains, (1 - kept) * faces + (gains - 1) * _BLACK], 1)
        # A card that overflows in half precision leaves the warp, never a black face.
        paste(frames, torch.where(planes.isfinite().all(1, keepdim=True), planes, 0), matrices, window, self._photo)


def _levels(pictures: Tensor) -> Tensor:
    return (pictures + 1) * 127.5 + _BLACK


def _blur(planes: Tensor, width: int) -> Tensor:
    for _ in range(2):
        planes = functional.avg_pool2d(planes, width, 1, width // 2, count_include_pad=False)
    return planes
