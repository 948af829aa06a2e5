"""Paints the inside of the mouth with the C-VAE."""

from copy import copy
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.cvae import CVAE
from animator.ops.compositing import paste
from animator.ops.cuda_graphs import graphed
from animator.ops.curves import smoothstep
from animator.ops.palette import Palette
from animator.ops.sampling import crop
from animator.ops.tensors import to_device
from animator.rendering import mouth_patch
from animator.rendering.mouth_patch import HEIGHT, WIDTH
from animator.rendering.teeth import Teeth, cued_tones

_GOOD_GAP = 0.12  # between the lips, in eye spans; a wider mouth shows its teeth no better
_CLEARLY_WIDER = 1.2  # a smaller gain would swap a video's teeth so often that they flicker


class MouthPainter:
    """Paints between the lips of warped frames, with whatever the source shows of its teeth."""

    def __init__(self, network: CVAE, picture: Tensor, points: Tensor) -> None:
        self._decode, self._dtype = graphed(network, "decode"), network.embedding.weight.dtype
        self._teeth = self._own = Teeth.of(picture, points)
        self._palette, self._own_gaps = Palette(self._own.patch), mouth_patch.gaps(self._own.lips).cpu()
        self._code = network.encode(mouth_patch.appearance(self._own.patch).to(self._dtype))[0].to(self._dtype)
        self._best_teeth: Teeth | None = None

    def next_frame(self, picture: Tensor, points: Tensor) -> Self:
        """Return a copy for a video's next frame, with the teeth of the frame that has shown them best."""
        painter, own, best = copy(self), Teeth.of(picture, points), self._best_teeth
        if own.are_shown and min(own.gap, _GOOD_GAP) > _CLEARLY_WIDER * (best.gap if best else 0):
            best = own
        painter._own, painter._own_gaps, painter._teeth = own, mouth_patch.gaps(own.lips).cpu(), best or own
        painter._best_teeth = best
        return painter

    def draw(self, frames: Tensor, points: Tensor, cues: Tensor) -> None:
        """Paint the mouth for (count, 478, 3) landmarks and their cues into uint8 frames, in place."""
        matrices = mouth_patch.patch_matrices(points)
        lips, own_gaps = mouth_patch.lips_in_patch(points, matrices), self._own_gaps
        # Near the source's own opening, its own pixels are better than any painted ones.
        change = (mouth_patch.gaps(lips) - own_gaps).abs().amax(1) / (1 + 8 * own_gaps.max())
        strength = smoothstep(change, 0.002, 0.01)[:, None, None, None]
        if not strength.any():
            return
        reach = torch.stack([lips[:, 0].amin(1) - 4, lips[:, 0].amax(1) + 4], 1)
        cued, belief = (to_device(each, frames.device) for each in cued_tones(cues, lips))
        lips, strength = to_device(lips, frames.device), to_device(strength, frames.device)
        warped = guides = crop(frames, matrices, HEIGHT, WIDTH)[:, :3]
        interior, teeth = mouth_patch.interior(lips), self._teeth
        if teeth is not self._own:
            guides = warped.lerp(teeth.between(lips), interior)
        visible = mouth_patch.interior(teeth.lips)
        # A mouth about as open as the one that showed its teeth is best guessed to look the same.
        same = 0.8 * smoothstep((mouth_patch.gaps(lips)[:, 4] - teeth.gap).abs(), 0.09, 0)[:, None, None, None]
        light = mouth_patch.surrounding_light(guides, lips)
        modelled = teeth.tones(lips, light)
        tones = modelled.lerp(mouth_patch.measured_tones(guides, lips), same * teeth.are_shown)
        tones = tones.lerp(teeth.adapted(cued, modelled, to_device(cues, frames.device), light), belief)
        structure, mask = mouth_patch.structure(guides, lips, mouth_patch.reference(teeth.patch, visible), tones)
        painted = self._decode(structure.to(self._dtype), self._code)
        # A card that overflows in half precision leaves the warp, never a black mouth.
        painted = torch.where(painted.isfinite(), self._palette.limit((painted + 1) / 2), warped)
        trust = mouth_patch.trust_in(structure)
        opacity, zoom = mask * strength, teeth.zoom
        if zoom > 1:
            # The photo is finer than the patch, so where the two agree its own pixels stay.
            agreed = smoothstep((painted - warped).abs().amax(1, keepdim=True), 0.12, 0.03)
            usable = 1 - interior + trust * (teeth is self._own)
            opacity = _enlarged(opacity * (1 - agreed * smoothstep(usable, 0.5, 1)), zoom)
            # Upper teeth hold still in the patch, so the source's can cover painted ones that resemble them.
            unlike = functional.avg_pool2d((painted - teeth.patch).abs().mean(1, keepdim=True), 5, 1, 2)
            alike = smoothstep(unlike, 0.16, 0.08) * visible * interior
            painted = _crisp(painted, zoom).lerp(teeth.fine, _enlarged(alike, zoom))
        paste(frames, painted * 255, opacity, matrices / matrices.new_tensor([zoom, zoom, 1]), reach * zoom)


def _enlarged(planes: Tensor, zoom: int) -> Tensor:
    return functional.interpolate(planes, scale_factor=zoom, mode="bicubic").clamp(0, 1)


def _crisp(painted: Tensor, zoom: int) -> Tensor:
    """Enlarged, with each edge drawn towards the nearer of the tones on its two sides."""
    grey = painted.mean(1, keepdim=True)
    extremes = torch.cat([functional.max_pool2d(grey, 3, 1, 1), 1 - functional.max_pool2d(1 - grey, 3, 1, 1)], 1)
    light, dark = _enlarged(functional.avg_pool2d(extremes, 3, 1, 1, count_include_pad=False), zoom).split(1, 1)
    painted = _enlarged(painted, zoom)
    grey = painted.mean(1, keepdim=True)
    share = ((grey - dark) / (light - dark + 1e-3)).clamp(0, 1)
    steeper = smoothstep(share, 0.15, 0.85) - share
    return painted * (1 + steeper * (light - dark) * (1 - 1 / zoom) / (grey + 0.02))
