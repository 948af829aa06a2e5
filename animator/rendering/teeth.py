"""What a source shows of its teeth, and where teeth lie in a mouth of any shape."""

import functools
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.cues import GAP, LIGHT, ROWS, TEETH, TONES, TRUST
from animator.face.openings import Opening
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import crop, sample
from animator.rendering import mouth_patch
from animator.rendering.mouth_patch import HEIGHT, WIDTH

_SHOWN_FROM = 0.035  # the gap between the lips, in eye spans
_MOST_ZOOM = 4
_CAVITY, _TONGUE = -1.2, -0.5  # tones
_WHITE = -0.1  # the logarithm of the lightest teeth
_LIP_ROWS = 3  # the tracker's opening takes in this much of the lower lip
_SPEECH_SHARE = 0.5  # of the opening, at most, for the upper teeth
_LONGEST_TEETH = 13


def cued_tones(cues: Tensor, lips: Tensor) -> tuple[Tensor, Tensor]:
    """The driver's tones, spread between these lips, and how far to believe them."""
    top, bottom = (lips[:, 0, middle, 1].mean(1, keepdim=True) for middle in (slice(4, 7), slice(14, 17)))
    rows = (torch.arange(HEIGHT) + 0.5 - top) / (bottom - top).clamp(min=0.5) * ROWS
    tones = sample(cues[:, None, TONES, None], torch.stack([torch.zeros_like(rows), rows], 2)[:, :, None])
    # Another person's video is seldom as sharp as the photo.
    detail = tones - functional.avg_pool2d(tones, (5, 1), 1, (2, 0), count_include_pad=False)
    tones = tones + detail.clamp(-0.5, 0.15) * (cues[:, TEETH, None, None, None] > 0)
    # Sliders and strengths can open a mouth much more or less than the driver's, and teeth would stretch with it.
    unlike = ((mouth_patch.gaps(lips)[:, 4] + 0.02) / (cues[:, GAP] + 0.02)).log().abs()
    return tones, (cues[:, TRUST] * smoothstep(unlike, 0.6, 0.3))[:, None, None, None]


@dataclass(frozen=True)
class Teeth:
    """A mouth in its patch, from 0 to 1."""

    patch: Tensor
    fine: Tensor  # the same, about as fine as the photo
    lips: Tensor

    @classmethod
    def of(cls, picture: Tensor, points: Tensor) -> Self:
        """Crop the mouth from a uint8 picture with (478, 3) landmarks."""
        matrix = mouth_patch.patch_matrices(points[None])
        zoom = int(matrix[0, :, 0].norm().round().clamp(1, _MOST_ZOOM))
        patch, fine = (
            crop(picture[None], matrix / matrix.new_tensor([each, each, 1]), HEIGHT * each, WIDTH * each)[:, :3]
            for each in (1, zoom)
        )
        return cls(patch, fine, mouth_patch.lips_in_patch(points[None], matrix).to(picture.device))

    @property
    def zoom(self) -> int:
        """How many times finer `fine` is than `patch`."""
        return self.fine.shape[3] // WIDTH

    @functools.cached_property
    def gap(self) -> float:
        """The gap at the middle of the lips, in eye spans."""
        return float(mouth_patch.gaps(self.lips)[0, 4])

    @property
    def are_shown(self) -> bool:
        """Whether the lips are far enough apart to show teeth."""
        return self.gap > _SHOWN_FROM

    def tones(self, lips: Tensor, light: Tensor) -> Tensor:
        """`mouth_patch.measured_tones` as a model has them: upper teeth, cavity, tongue, lower teeth, lip."""
        opening = Opening.of(lips[:, 0], WIDTH)
        below_top, above_bottom = (
            depth[..., mouth_patch.MIDDLE].mean(3, keepdim=True) for depth in opening.depths(HEIGHT)
        )
        height = below_top + above_bottom
        smile = smoothstep((lips[:, 1, 10, 0] - lips[:, 1, 0, 0])[:, None, None, None], 52, 74)
        # Teeth stand out more against dark skin.
        teeth, length = 0.05 + 0.4 * smile - 0.15 * (light + 0.9).clamp(-1.2, 0.6), 7.5 + 4 * smile
        if own := self._own_teeth:
            teeth, length = teeth + 0.55 * (own[0] - teeth), length.clamp(min=own[1]).lerp(length, 0.3)
        length = length.minimum(height * (_SPEECH_SHARE + (1 - _SPEECH_SHARE) * smile))  # in speech the jaws part too
        teeth = teeth - smoothstep(height, 10, 2)  # lips that hardly part shade them
        tongue = smoothstep(height - length, 10, 20) * smoothstep(
            (below_top - length) / (height - length).clamp(min=1), 0.3, 0.7
        )
        tones = _CAVITY + (_TONGUE - _CAVITY) * tongue
        lip = (height / 5).clamp(max=_LIP_ROWS)
        lower_length = lip + ((height - length - lip - 2) * 0.45).clamp(0, 5)
        tones = tones.lerp(teeth - 0.25, smoothstep(above_bottom - lower_length, 0.8, -0.8))
        tones = tones.lerp(teeth - 0.45 * smoothstep(below_top, 3.5, 0), smoothstep(below_top - length, 0.8, -0.8))
        return tones.lerp(teeth.clamp(max=-0.05), smoothstep(above_bottom - lip, 0.5, -2))

    def adapted(self, tones: Tensor, modelled: Tensor, cues: Tensor, light: Tensor) -> Tensor:
        """A driver's tones, to suit this mouth. Those of the same person stay as they are."""
        theirs, their_light = (cues[:, each, None, None, None] for each in (TEETH, LIGHT))
        # Teeth stand out more against dark skin. The driver's may lie in shade, so a guess counts too.
        ours = (theirs - 0.5 * (light - their_light)).lerp(0.1 - 0.35 * light, 0.4).minimum(_WHITE - light)
        if own := self._own_teeth:
            ours = ours + 0.8 * (own[0] - ours)
        relit = tones + (ours - theirs) * smoothstep(tones - theirs, -0.6, -0.1)
        # A middling tone may be a lip, a tongue or blur, and would be painted flat. There the model's depth is better.
        deepened = relit.lerp(relit.minimum(modelled), 0.7 * smoothstep(theirs - tones, 0.08, 0.4))
        return torch.where(theirs > 0, deepened, tones)

    @functools.cached_property
    def _own_teeth(self) -> tuple[float, float] | None:
        """The tone and the length in rows of the upper teeth, if they show."""
        if not self.are_shown:
            return None
        rows = mouth_patch.interior(self.lips)[0, 0, :, WIDTH // 2] > 0.5
        tones = mouth_patch.measured_tones(self.patch, self.lips)[0, 0, rows, 0][:_LONGEST_TEETH]
        lightest, row = tones[:9].max(0)
        length = row + (tones[row:] > lightest - 0.4).cumprod(0).sum()
        return (float(lightest), float(length) + 0.5) if lightest > -0.15 else None

    def between(self, lips: Tensor) -> Tensor:
        """Stretched to other (count, 2, 20, 2) lips, as the warp would a source's own."""
        opening, (x, y) = Opening.of(lips[:, 0], WIDTH), pixel_centres(HEIGHT, WIDTH, lips.device).unbind(2)
        widths = [each[:, 0, :, 0].amax(1) - each[:, 0, :, 0].amin(1) for each in (self.lips, lips)]
        columns = (x[:1] - WIDTH / 2) * (widths[0] / widths[1])[:, None] + WIDTH / 2
        own = Opening.at_columns(self.lips[:, 0], columns)
        share = ((y - opening.top) / (opening.bottom - opening.top).clamp(min=0.5)).clamp(0, 1)
        rows = own.top.lerp(own.bottom, share)[:, 0]
        return sample(self.patch, torch.stack([columns[:, None].expand_as(rows), rows], 3))
