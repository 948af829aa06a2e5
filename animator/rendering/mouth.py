"""Paints the inside of the mouth with the C-VAE."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.curves import smoothstep
from animator.models.cvae import CVAE
from animator.rendering import mouth_patch
from animator.rendering.compositing import paste
from animator.rendering.mouth_patch import HEIGHT, WIDTH
from animator.rendering.openings import Opening
from animator.sampling import crop, sample

_CAVITY_SHADE = 0.55


class Mouth:
    def __init__(self, network: CVAE, picture: Tensor, points: Tensor) -> None:
        self._network, self._dtype = network, next(network.parameters()).dtype
        points = points[None].to(picture.device)
        matrix = mouth_patch.patch_matrices(points)
        patch = crop(picture[None], matrix, HEIGHT, WIDTH)[:, :3]
        lips = mouth_patch.lips_in_patch(points, matrix)
        self._gaps = mouth_patch.gaps(lips)
        self._reference = mouth_patch.reference(patch, mouth_patch.interior(lips))
        self._code = network.encode(mouth_patch.appearance(patch).to(self._dtype))[0].to(self._dtype)

    def draw(self, frames: Tensor, points: Tensor) -> None:
        matrices = mouth_patch.patch_matrices(points)
        lips = mouth_patch.lips_in_patch(points, matrices)
        # Near the source's own opening, its own pixels are better than any painted ones.
        change = (mouth_patch.gaps(lips) - self._gaps).abs().amax(1) / (1 + 8 * self._gaps.max())
        strength = smoothstep(change, 0.002, 0.01)
        if not strength.any():
            return
        guides = crop(frames, matrices, HEIGHT, WIDTH)[:, :3]
        structure, mask = mouth_patch.structure(guides, lips, self._reference)
        painted = self._network.decode(structure.to(self._dtype), self._code)
        # A card that overflows in half precision leaves the warp, never a black mouth.
        painted = torch.where(painted.isfinite(), (painted + 1) / 2, guides)
        painted = painted * (1 - _cavity_shade(painted, guides, lips) * (1 - mouth_patch.trust_in(structure)))
        reach = torch.stack([lips[:, 0].amin(1) - 4, lips[:, 0].amax(1) + 4], 1)
        paste(frames, painted * 255, mask * strength[:, None, None, None], matrices, reach)


def _cavity_shade(painted: Tensor, guides: Tensor, lips: Tensor) -> Tensor:
    """How much to darken a guessed mouth below the upper teeth. What is much paler than the lips is teeth too.

    Most open mouths in photos are laughs and yawns with a lit tongue, which in speech reads as a second lower lip.
    """
    opening = Opening.of(lips[:, 0], WIDTH)
    deep = smoothstep(opening.inside(HEIGHT), -0.5, 2) * smoothstep(opening.depths(HEIGHT)[0], 6, 15)
    lip_green = sample(guides[:, 1:2], lips[:, 0].lerp(lips[:, 1], 0.65)[:, None]).mean(3, keepdim=True)
    # Judged over a few teeth at once, or their edges would turn ragged.
    green = functional.avg_pool2d(painted[:, 1:2], (3, 13), 1, (1, 6))
    return _CAVITY_SHADE * deep * smoothstep(green / (lip_green + 0.02), 1.5, 0.8)
