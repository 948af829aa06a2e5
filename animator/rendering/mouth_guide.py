"""What tells the mouth's C-VAE where teeth and tongue lie: the driver's mouth, or the source's, or a usual one."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from animator.face import mouth_map, mouth_patch
from animator.face.mouth_patch import HEIGHT, WIDTH
from animator.face.openings import Opening
from animator.ops.curves import smoothstep
from animator.ops.filters import box_blur
from animator.ops.sampling import crop
from animator.rendering.mouth_planes import row_tones

_MOST_ZOOM = 4
_SHORTEST_TEETH, _LONGEST_TEETH = 5, 14  # rows of the patch
# A tone is the logarithm of how much lighter something is than the skin around the mouth.
_DARKEST_TEETH, _DULLEST_TEETH = -0.1, 0.3  # that count as seen, and that are painted
_DARK_FROM, _DEPTH = -0.5, 0.5  # tones below the first are deepened, as haze and blur lighten a driver's cavity
# The share of a driver's mirror image, by rows. It evens out side light and crooked teeth, and spares the tongue.
_MIRRORED = 0.5, 0.0
_TURNED = 6, 2  # columns from the patch's middle to the upper lip's
_SHARPENING = 0.9  # a driver is seldom as sharp as a photo
_EXCESS = 0.5  # of a driver's extra lightness is taken off; the network, which sees the lips, allows for the rest
_UPPER_BELIEF = 0.35  # the upper teeth stay the same from frame to frame if they follow little but the rows' tones


@dataclass(frozen=True)
class OwnMouth:
    """A source's mouth in its patch, from 0 to 1, and what it shows of its upper teeth."""

    patch: Tensor
    fine: Tensor  # the same, about as fine as the photo
    lips: Tensor  # on the CPU
    map: Tensor
    teeth: Tensor  # their mask, which is empty if they are hidden, or shaded as in mid-word
    teeth_gap: float  # the middle gap, or 0 with no teeth
    teeth_tone: float  # or that which teeth may reach against such a skin

    @classmethod
    def of(cls, picture: Tensor, points: Tensor) -> Self:
        """Cut the mouth out of a uint8 picture with (478, 3) landmarks."""
        matrix = mouth_patch.patch_matrices(points[None])
        zoom = int(matrix[0, :, 0].norm().round().clamp(1, _MOST_ZOOM))
        patch, fine = (
            crop(picture[None], matrix / matrix.new_tensor([each, each, 1]), HEIGHT * each, WIDTH * each)[:, :3]
            for each in (1, zoom)
        )
        lines = mouth_patch.lips_in_patch(points[None], matrix)
        gaps, lips = mouth_patch.gaps(lines), lines.to(picture.device)
        own, interior = mouth_map.from_patches(patch, lips, lips.new_ones(1)), mouth_patch.interior(lips)
        tones = row_tones(mouth_map.spread(own, lips), lips)[0, 0, interior[0, 0, :, WIDTH // 2] > 0.5, 0]
        if length := _teeth_length(tones):
            teeth = interior * smoothstep(length - Opening.of(lips[:, 0], WIDTH).depths(HEIGHT)[0], -0.5, 1)
            return cls(patch, fine, lines, own, teeth, float(gaps[0, 4]), max(float(tones.max()), _DULLEST_TEETH))
        light = float(mouth_patch.surrounding_light(patch[:, 1:2], lips))  # teeth stand out more against dark skin
        return cls(patch, fine, lines, own, interior * 0, 0, 0.2 - 0.45 * light)

    def guidance(self, maps: Tensor, lips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the guides for these lips, their row tones and the belief in them, from a driver's mouth maps."""
        depths = Opening.of(lips[:, 0], WIDTH).depths(HEIGHT)
        mirrored = torch.linspace(*_MIRRORED, maps.shape[2], device=maps.device)[:, None]
        turn = (lips[:, 0, 5, 0] - WIDTH / 2).abs()  # a turned mouth is not its own mirror image
        mirrored = mirrored * smoothstep(turn, *_TURNED)[:, None, None, None]
        guides = mouth_map.spread(maps.float().lerp(maps.flip(3).float(), mirrored), lips)
        # Against a beard or dark skin, all of a driver's mouth looks light. No teeth are lighter than this person's.
        excess = (row_tones(guides, lips).amax(2, keepdim=True) - self.teeth_tone).clamp(min=0)
        guides[:, :1] -= excess * _EXCESS
        guides[:, :1] += (guides[:, :1] - _DARK_FROM).clamp(-0.7, 0) * _DEPTH * mouth_patch.interior(lips)
        most = 0.15 * smoothstep(torch.minimum(*depths), 1, 3)  # lightening beside the lips would draw a rim
        detail = (guides - box_blur(guides, 7, 1)).clamp(min=-0.5).minimum(most)
        guides, driver = guides + detail * _SHARPENING, mouth_map.belief(maps, lips)
        upper = smoothstep(depths[0], -2, 0) * smoothstep(depths[0], _LONGEST_TEETH, _SHORTEST_TEETH)
        upper = upper * smoothstep(depths[1] - depths[0], -4, 0)  # and only in the upper half
        tones = _usual_tones(lips, self.teeth_tone, *depths)
        if self.teeth_gap:
            tones = tones.lerp(row_tones(mouth_map.spread(self.map, lips), lips), likeness(lips, self.teeth_gap))
        return guides, tones.lerp(row_tones(guides, lips), driver), driver * (1 - upper * (1 - _UPPER_BELIEF))


def likeness(lips: Tensor, teeth_gap: Tensor | float) -> Tensor:
    """Return how far, from 0 to 1, lips are about as open as a source's, and so best guessed to look the same."""
    return smoothstep((mouth_patch.gaps(lips)[:, 4] - teeth_gap).abs(), 0.07, 0.02)[:, None, None, None]


def _teeth_length(tones: Tensor) -> int:
    """Return how many of an opening's rows the upper teeth reach down, or 0 if they are not seen clearly."""
    if len(tones) < _SHORTEST_TEETH:
        return 0
    lightest, row = tones[:9].max(0)
    length = int(row + (tones[row:_LONGEST_TEETH] > lightest - 0.35).cumprod(0).sum())
    return length if lightest > _DARKEST_TEETH and length >= _SHORTEST_TEETH else 0


def _usual_tones(lips: Tensor, lightest: float, below_top: Tensor, above_bottom: Tensor) -> Tensor:
    """Return row tones for when no picture gives them: upper teeth, cavity, tongue, lower teeth and lip."""
    down, up = (depth[..., mouth_patch.MIDDLE].mean(3, keepdim=True) for depth in (below_top, above_bottom))
    height, smile = down + up, smoothstep(lips[:, 1, 10, 0] - lips[:, 1, 0, 0], 52, 74)[:, None, None, None]
    teeth = lightest - 0.25 * (1 - smile) - smoothstep(height, 10, 2)  # lips that hardly part shade them
    length, lip = (7.5 + 4 * smile).minimum(height * (1 + smile) / 2), (height / 5).clamp(max=3)
    tongue = smoothstep(height - length, 10, 20) * smoothstep(
        (down - length) / (height - length).clamp(min=1), 0.3, 0.7
    )
    lower = lip + ((height - length - lip - 2) * 0.45).clamp(0, 5)
    tones = (0.7 * tongue - 1.4).lerp(teeth - 0.15, smoothstep(up - lower, 0.8, -0.8))
    tones = tones.lerp(teeth - 0.45 * smoothstep(down, 3.5, 0), smoothstep(down - length, 0.8, -0.8))
    return tones.lerp(teeth.clamp(max=-0.05), smoothstep(up - lip, 0.5, -2))
