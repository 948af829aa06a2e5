"""Paints the inside of the mouth with the C-VAE."""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import mouth_patch
from animator.face.mouth_patch import HEIGHT, LIP_REACH, WIDTH
from animator.models.cvae import CVAE
from animator.ops.compositing import Rect, paste
from animator.ops.curves import smoothstep
from animator.ops.drawing import step
from animator.ops.filters import box_blur, dilated
from animator.ops.inference import compiled
from animator.ops.palette import Palette
from animator.ops.sampling import crop
from animator.ops.tensors import needed_runs, to_device
from animator.rendering import mouth_planes
from animator.rendering.mouth_guide import OwnMouth, likeness

_GOOD_GAP = 0.12  # between the lips, in eye spans; a wider mouth shows its teeth no better
_LEAST_GAP = 0.04  # a narrower mouth shows none
_CLEARLY_WIDER = 1.2  # a smaller gain would swap a video's teeth so often that they flicker
_CHANGED_GAP = 0.004, 0.012  # in eye spans, over which painting takes over; shut lips jitter by less
_USUAL_WIDTH = 52  # of a mouth, in the patch
_STEEPENING = 0.6  # of edges in a photo that is finer than the patch


class MouthPainter:
    """Paints between the lips of warped frames, with whatever the source shows of its teeth."""

    def __init__(
        self, network: CVAE, picture: Tensor, points: Tensor, decode: Callable[..., Tensor] | None = None
    ) -> None:
        """`decode` may stand in for the network's own."""
        self._decode, self._dtype = decode or compiled(network, "decode"), network.embedding.weight.dtype
        self._best = own = OwnMouth.of(picture, points)
        self._own: Callable[[int], OwnMouth] = lambda frame: own
        self._gaps, self._palette = _openings(own.lips), Palette(own.patch)
        self._code = network.encode(mouth_planes.appearance(own.patch).to(self._dtype))[0].to(self._dtype)

    def __len__(self) -> int:
        return len(self._gaps)

    def next_frames(self, pictures: Tensor, points: Tensor) -> Self:
        """Return a copy with the best teeth seen so far, for a video's next frames up to one that shows better."""
        painter = copy(self)
        painter._own = cache(lambda frame: OwnMouth.of(pictures[frame], points[frame]))  # most frames never need it
        painter._gaps = _openings(mouth_patch.lips_in_patch(points, mouth_patch.patch_matrices(points)))
        for frame, gap in enumerate(painter._gaps[:, 4].tolist()):
            wanted = max(_CLEARLY_WIDER * painter._best.teeth_gap, _LEAST_GAP)
            if min(gap, _GOOD_GAP) >= wanted and painter._own(frame).teeth_gap:
                if frame:
                    painter._gaps = painter._gaps[:frame]
                    break
                painter._best = painter._own(frame)
        return painter

    def draw(self, frames: Tensor, points: Tensor, maps: Tensor) -> None:
        """Paint the mouth into uint8 frames, in place, for (count, 478, 3) landmarks and mouth maps, or zeros."""
        matrices = mouth_patch.patch_matrices(points)
        lips, own_gaps = mouth_patch.lips_in_patch(points, matrices), self._gaps
        # Near the source's own opening, its own pixels are better than any painted ones.
        change = (_openings(lips) - own_gaps).abs().amax(1) / (1 + 8 * own_gaps.amax(1))
        strength = smoothstep(change, *_CHANGED_GAP)
        for run in needed_runs(strength > 0, frames):
            reach = torch.stack([lips[run, 0].amin(1) - LIP_REACH, lips[run, 0].amax(1) + LIP_REACH], 1)
            window = Rect.covering(matrices[run], reach, frames)
            geometry = matrices[run], lips[run], strength[run, None, None, None], maps[run]
            self._paint(frames[run], window, *geometry, self._likeness(lips, run))

    def _likeness(self, lips: Tensor, run: slice) -> Tensor | None:
        """Return how much each frame's own mouth is like the one to paint, if its fine pixels are of any use."""
        if self._best.fine.shape[3] == WIDTH:
            return None
        return likeness(lips[run], torch.tensor([self._own(frame).teeth_gap for frame in range(len(lips))[run]]))

    @step
    def _paint(
        self,
        frames: Tensor,
        window: Rect,
        matrices: Tensor,
        lips: Tensor,
        strength: Tensor,
        maps: Tensor,
        own: Tensor | None,
    ) -> None:
        best = self._best
        lips, strength, maps = (to_device(each, frames.device) for each in (lips, strength, maps))
        warped = crop(frames, matrices, HEIGHT, WIDTH)[:, :3]
        structure = mouth_planes.structure(warped, lips, best.patch, best.teeth, *best.guidance(maps, lips))
        output = self._decode(structure.to(self._dtype), self._code)
        # A card that overflows in half precision leaves the warp, never a black mouth.
        strength = strength * output.sum((1, 2, 3), keepdim=True).isfinite()
        painted, opacity, gains = mouth_planes.unpacked(output.nan_to_num(0, 0, 0), structure)
        painted, opacity, zoom = self._palette.limit(painted), opacity * strength, best.fine.shape[3] // WIDTH
        if own is not None:
            # The photo is finer than the patch, so where the two agree its own pixels stay, unless stretched.
            interior = mouth_patch.interior(lips)
            agreed = smoothstep((painted - warped).abs().amax(1, keepdim=True), 0.12, 0.03)
            opacity = _enlarged(opacity * (1 - agreed * (1 - interior * (1 - to_device(own, frames.device)))), zoom)
            # Upper teeth hold still in the patch, so the source's can cover painted ones that resemble them.
            unlike = box_blur((painted - best.patch).abs().mean(1, keepdim=True), 5, 5, black_outside=True)
            alike = smoothstep(unlike, 0.16, 0.08) * best.teeth * interior
            painted = _crisp(functional.interpolate(painted, scale_factor=2, mode="bilinear") * gains)
            painted = _enlarged(painted, zoom / 2).lerp(best.fine, _enlarged(alike, zoom))
        finer = torch.cat([matrices[..., :2] / zoom, matrices[..., 2:]], 2)
        paste(frames, torch.cat([opacity, painted * 255], 1), finer, window)


def _openings(lips: Tensor) -> Tensor:
    """Return the (count, 9) gaps between the lips, and then the middle one times the mouth's width."""
    gaps, widths = mouth_patch.gaps(lips), (lips[:, 0, 10, :1] - lips[:, 0, 0, :1]) / _USUAL_WIDTH
    return torch.cat([gaps, gaps[:, 4:5] * widths], 1)


def _enlarged(planes: Tensor, zoom: float) -> Tensor:
    return (planes if zoom == 1 else functional.interpolate(planes, scale_factor=zoom, mode="bicubic")).clamp(0, 1)


def _crisp(painted: Tensor) -> Tensor:
    """Draw each edge towards the nearer of the tones on its two sides."""
    grey = painted.mean(1, keepdim=True)
    light, dark = box_blur(dilated(torch.cat([grey, -grey], 1), 5), 3, 3).split(1, 1)
    share = ((grey + dark) / (light + dark + 1e-3)).clamp(0, 1)
    return painted * (1 + (smoothstep(share, 0.1, 0.9) - share) * (light + dark) * _STEEPENING / (grey.abs() + 0.02))
