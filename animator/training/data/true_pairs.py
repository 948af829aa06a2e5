"""True pairs: a portrait under a stranger's hair, drafted back to its own. The portrait itself is the truth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.models.parser import STRIDE
from animator.models.transformer import background_draft
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes, surfaces, uncovering
from animator.remixing.classes import Label
from animator.remixing.surfaces import FEATURES
from animator.training.data.parsed_heads import StoredHead

SIZE = 224  # the side of a pair, in canvas pixels
_WIG_SHARE = 0.25  # of the heads, those with the most hair lend it
_BARE, _BEHIND = 0.1, 0.15  # the chances of a draft with no stranger's hair, and of one with the whole person gone
_WIDE = 0.35  # the least share of background that the latter needs
_HINTED, _NO_NEW_HAIR = 0.5, 0.15  # the chances that a label map has the genes' hints, and that it lacks the new hair
_INTEREST = torch.tensor([0.15, 0.25, 0.8, 0.8, 3, 3])  # of each surface; a background or a pattern cannot be guessed
_GENE_HINTS = 5  # planes


@dataclass(frozen=True)
class LabelPairs(Batch):
    """The completion network's inputs, with the surfaces that it should find."""

    planes: Tensor
    truth: Tensor  # (count, 6, h, w) weights
    weights: Tensor  # (count, h, w): where they are hidden and yet known


@dataclass(frozen=True)
class PicturePairs(Batch):
    """The transformer's inputs, with the pictures that it should paint, all from -1 to 1."""

    real: Tensor
    drafts: Tensor  # colours, labels, doubt and mask
    interest: Tensor  # from 0 up: where there is most to learn


@dataclass(frozen=True)
class _Window:
    """A part of a stored head, as float planes."""

    colours: Tensor
    hair: Tensor
    on_photo: Tensor
    cover: Tensor  # the stranger's hair that the hints were read under
    probabilities: Tensor
    hints: Tensor
    grid: Tensor

    @staticmethod
    def of(head: StoredHead, side: int) -> "_Window":
        ends = (int(head.masks[..., 0].any(axis).nonzero().max()) + 1 for axis in (1, 0))
        top, left = (int(torch.rand(()) ** 0.7 * max(end - side + STRIDE, 0)) // STRIDE for end in ends)

        def cut(stored: Tensor, scale: int, outside: str = "replicate") -> Tensor:
            length = side // STRIDE * scale
            part = stored[top * scale :, left * scale :][:length, :length].permute(2, 0, 1).contiguous()[None] / 255
            part = functional.pad(part, (0, length - part.shape[3], 0, length - part.shape[2]), outside)
            return (part if length == side else functional.interpolate(part, side, mode="bilinear"))[0]

        pixels, (on_photo, cover), grid = cut(head.pixels, STRIDE), cut(head.masks, STRIDE, "constant"), head.grid
        corner = grid @ torch.tensor([left * STRIDE, top * STRIDE, 1.0])
        moved = torch.cat([grid[:, :2], corner[:, None]], 1)
        return _Window(pixels[:3], pixels[3], on_photo, cover, cut(head.probabilities, 1), cut(head.hints, 1), moved)

    def under(self, cover: Tensor) -> tuple[Tensor, Tensor]:
        """Return the classes' probabilities under a stranger's hair, and the area that goes when all hair does."""
        probabilities = self.probabilities * (1 - (solid := smoothstep(cover, 0.3, 0.7)))
        probabilities[Label.HAIR] += solid
        return probabilities, uncovering.removed_with(self.hair.maximum(cover), probabilities)

    def true_surfaces(self) -> Tensor:
        seen = surfaces.seen_surfaces(self.probabilities)
        return surfaces.nearest_surfaces(seen, 1 - self.on_photo)


def _chance(share: float) -> bool:
    return bool(torch.rand(()) < share)


def _noise(size: int, cell: int) -> Tensor:
    return functional.interpolate(torch.randn(1, 1, size // cell, size // cell), size, mode="bicubic")[0, 0]


class TruePairs:
    """Draws pairs at random. The less hair or hat a head has, the more it can teach, and the more it is drawn."""

    def __init__(self, heads: list[StoredHead]) -> None:
        areas = torch.tensor([head.hair_area for head in heads])
        self._heads, self._odds = heads, 1 / areas.clamp(min=float(areas.median()) * 0.6 + 1)
        self._odds *= 1e-3 + torch.tensor([head.probabilities[..., Label.HAT].float().mean() < 2 for head in heads])
        self._wigs = [heads[index].wig for index in areas.topk(int(len(heads) * _WIG_SHARE) + 1)[1]]

    def _window(self, side: int) -> _Window:
        return _Window.of(self._heads[int(torch.multinomial(self._odds, 1))], side)

    def _wig(self, window: _Window) -> tuple[Tensor, Tensor]:
        worn = self._wigs[torch.randint(len(self._wigs), ())].on(window.grid, *window.hair.shape)
        return worn[:3], worn[3] * (1 - window.probabilities[FEATURES].sum(0))

    def labels(self, count: int, side: int) -> LabelPairs:
        """Return label maps to complete, half as wide as `side`."""
        return LabelPairs.join([self._label_pair(self._window(side)) for _ in range(count)])

    def _label_pair(self, window: _Window) -> LabelPairs:
        cover, hints = window.cover, window.hints
        if not _chance(_HINTED):  # the hints hold for one stranger only, and the network should meet many
            cover, hints[:_GENE_HINTS] = self._wig(window)[1], 0
        probabilities, removed = window.under(cover)
        hidden, hair = removed.maximum(1 - window.on_photo), window.hair * window.on_photo * (not _chance(_NO_NEW_HAIR))
        shown = surfaces.completion_planes(surfaces.seen_surfaces(probabilities), hidden, hair, hints)
        known = surfaces.seen_surfaces(window.probabilities).sum(0).clamp(min=0.03) * window.on_photo
        truth = torch.cat([window.true_surfaces(), (known * (hidden + 0.1))[None]])
        both = [each[None].flip([3] * is_mirrored) for is_mirrored in [_chance(0.5)] for each in (shown, truth)]
        truth = functional.avg_pool2d(both[1], STRIDE)
        return LabelPairs(both[0], truth[:, :-1], truth[:, -1])

    def pictures(self, count: int) -> PicturePairs:
        """Return drafts to paint."""
        both = torch.stack([_varied(self._drafted(self._window(SIZE))) for _ in range(count)])
        return PicturePairs(both[:, :3] * 2 - 1, both[:, 3:-1] * 2 - 1, both[:, -1:])

    def _drafted(self, window: _Window) -> Tensor:
        if _chance(_BEHIND) and (window.probabilities[Label.BACKGROUND] * window.on_photo).mean() > _WIDE:
            return _behind(window)
        colours, cover = self._wig(window)
        cover = cover * (not _chance(_BARE))
        probabilities, removed = window.under(cover)
        photo, shares = window.colours.lerp(colours, cover), surfaces.sharpen_shares(window.true_surfaces())
        clear = uncovering.clear_surfaces(probabilities, removed) * window.on_photo
        hair, opacity = _damaged_hair(window)
        draft = photo.lerp(uncovering.spread_colours(photo, clear, shares), removed).lerp(hair, opacity)
        labels = uncovering.label_colours(probabilities, shares, removed, opacity)
        mask = planes.dilate(removed > 0.1, 0.02, 0.05) * window.on_photo
        doubt = uncovering.doubt(removed, opacity)
        interest = (doubt * torch.tensordot(_INTEREST, shares, 1)).maximum(4 * opacity * (1 - opacity)) * mask
        return torch.cat([window.colours, draft, labels, torch.stack([doubt, mask, interest])])


def _behind(window: _Window) -> Tensor:
    """Return a pair that takes the person and a band around them out of their background."""
    distance = planes.distance_to((window.probabilities[Label.BACKGROUND] < 0.7) | (window.hair > 0.1))
    seen, hole = smoothstep(distance, 0.04, 0.1), distance < 0.15 + 0.3 * torch.rand(()) + 0.04 * _noise(SIZE, 32)
    real = push_pull_inpaint(window.colours, seen * window.on_photo).lerp(window.colours, seen)
    draft = background_draft(real, (hole | (window.on_photo == 0)).float())
    return torch.cat([real, draft[:-1], mask := draft[-1:] * window.on_photo, mask * seen * 0.5])


def _damaged_hair(window: _Window) -> tuple[Tensor, Tensor]:
    """Return the colours and opacity of a head's own hair, as a transfer would leave them."""
    hair, (hardness, raggedness, stain) = window.hair, torch.rand(3)
    edge = 4 * (near := planes.blur(hair, 0.03)) * (1 - near)
    rough = hair + edge * raggedness * (0.25 * _noise(SIZE, 4) + 0.3 * _noise(SIZE, 16))
    opacity = rough.clamp(0, 1).lerp(smoothstep(rough, 0.4, 0.7), hardness)
    tone = push_pull_inpaint(window.colours, smoothstep(hair, 0.8, 1) * window.on_photo)
    colours = tone.lerp(window.colours, smoothstep(hair, 0.4, 0.95))
    # The donor's wall and skin stain the edge, and its light is not the receptor's.
    wall = (torch.rand(()) + 0.15 * torch.randn(3, 1, 1)).clamp(0, 1)
    colours = colours.lerp(wall, (edge * stain * (_noise(SIZE, 16) - 0.2)).clamp(0, 0.6))
    return (colours * (0.05 * _noise(SIZE, 112) + 0.015 * torch.randn(3, 1, 1)).exp()).clamp(0, 1), opacity


def _varied(pair: Tensor) -> Tensor:
    """Return a pair's planes, perhaps mirrored, in other light."""
    pair[:6] = (pair[:6] * (0.12 * torch.randn(()) + 0.03 * torch.randn(3, 1, 1)).exp().repeat(2, 1, 1)).clamp(max=1)
    return pair.flip([2] * _chance(0.5))
