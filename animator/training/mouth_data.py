"""Mouth patches to learn from, and the batches drawn from them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from animator.batches import Batch
from animator.curves import smoothstep
from animator.rendering import mouth_patch
from animator.rendering.mouth_patch import HEIGHT, PIXELS_PER_SPAN, WIDTH
from animator.rendering.openings import Opening
from animator.sampling import map_pixels, remap, sample
from animator.training.tracked import Take

_CLIP_SHARE = 0.3  # of the samples; clips are softer than photos, and show few people
_SHARP_PIXELS_PER_SPAN = 130


@dataclass(frozen=True)
class Mouths(Batch):
    pixels: Tensor  # (count, 3, HEIGHT, WIDTH) uint8
    lips: Tensor  # (count, 2, 20, 2)
    person: Tensor  # (count,) equal for pictures of one person in one setting; equal values are adjacent
    weight: Tensor  # (count,) how often to draw it


@dataclass(frozen=True)
class Examples(Batch):
    truth: Tensor  # (count, 3, HEIGHT, WIDTH) from 0 to 1
    lips: Tensor
    source: Tensor  # the mouth of the photo that is being animated
    visible: Tensor  # what the source shows of its interior


def gather(takes: list[Take]) -> Mouths:
    settings = [take.name if take.is_clip else take.identity for take in takes]
    numbers = {setting: number for number, setting in enumerate(dict.fromkeys(settings))}
    order = sorted(range(len(takes)), key=lambda index: numbers[settings[index]])
    mouths = Mouths.join([_mouths(takes[index], numbers[settings[index]]) for index in order])
    from_clip = torch.cat([torch.full((len(takes[index].points),), takes[index].is_clip) for index in order])
    for chosen, share in ((from_clip, _CLIP_SHARE), (~from_clip, 1 - _CLIP_SHARE)):
        mouths.weight[chosen] *= share / mouths.weight[chosen].sum()
    return mouths


def _mouths(take: Take, person: int) -> Mouths:
    matrices = mouth_patch.patch_matrices(take.points)
    lips = mouth_patch.lips_in_patch(take.points, matrices)
    # Bicubic at twice the size, then averaged: as sharp as the picture allows, without aliasing.
    places = map_pixels(matrices / torch.tensor([2, 2, 1]), 2 * HEIGHT, 2 * WIDTH)
    fine = torch.cat([remap(picture, place[None]) for picture, place in zip(take.pictures(), places, strict=True)])
    pixels = torch.nn.functional.avg_pool2d(fine.permute(0, 3, 1, 2).float(), 2).round().byte()
    gap = (lips[:, 0, 15] - lips[:, 0, 5]).norm(dim=1) / PIXELS_PER_SPAN
    span = matrices[:, :, 0].norm(dim=1) * PIXELS_PER_SPAN
    weight = 0.15 + smoothstep(gap, 0.015, 0.07) + 1.5 * smoothstep(gap, 0.17, 0.3)
    weight *= (span / _SHARP_PIXELS_PER_SPAN).clamp(0.4, 1.2) ** 2 / len(gap) ** 0.7
    return Mouths(pixels, lips, torch.full((len(gap),), person), weight)


def draw(mouths: Mouths, count: int) -> Examples:
    """Random examples. The source is another picture of the person where there is one."""
    chosen = torch.multinomial(mouths.weight, count, replacement=True)
    person = mouths.person[chosen]
    first, end = torch.searchsorted(mouths.person, person), torch.searchsorted(mouths.person, person, right=True)
    other = first + (torch.rand(count) * (end - first)).long()
    target, source = mouths[chosen], mouths[other]
    truth, source_pixels = target.pixels / 255, source.pixels / 255
    visible = mouth_patch.interior(source.lips)
    alone = (other == chosen)[:, None, None, None]
    pretended, shown = _pretend_source(truth, target.lips)
    # Most real sources have closed lips, so teeth must usually be invented.
    hidden = torch.rand(count, 1, 1, 1) < torch.where(alone, 0.75, 0.2)
    visible, interior = torch.where(alone, shown, visible) * ~hidden, torch.where(alone, shown, visible)
    source_pixels = torch.where(alone, pretended, source_pixels)
    covered = torch.where(alone, _generous_interior(target.lips), interior) * (1 - visible)
    source_pixels = source_pixels.lerp(_lip_colour(source_pixels, source.lips), covered)
    lips = target.lips + torch.randn(count, 1, 1, 2) * 0.4 + torch.randn_like(target.lips) * 0.2
    return _recolour(_mirror_some(Examples(truth, lips, source_pixels, visible)))


def _generous_interior(lips: Tensor) -> Tensor:
    return smoothstep(Opening.of(lips[:, 0], WIDTH).inside(HEIGHT), -4, -2)


def _lip_colour(pixels: Tensor, lips: Tensor) -> Tensor:
    return sample(pixels, lips.mean(1)[:, None]).mean(3, keepdim=True)


def _pretend_source(truth: Tensor, lips: Tensor) -> tuple[Tensor, Tensor]:
    """The same photo, a little displaced and with only its upper interior showing."""
    count = len(truth)
    scale = 1 + torch.randn(count, 1) * 0.04
    shift = torch.randn(count, 2) + (1 - scale) * torch.tensor([WIDTH / 2, HEIGHT / 3])
    places = map_pixels(torch.cat([torch.eye(2) * scale[..., None], shift[..., None]], 2), HEIGHT, WIDTH)
    opening = Opening.of(lips[:, 0], WIDTH)
    kept = (opening.bottom - opening.top) * torch.rand(count, 1, 1, 1).mul(1.2).add(0.3)
    shown = mouth_patch.interior(lips) * smoothstep(kept - opening.depths(HEIGHT)[0], 0, 1.5)
    return sample(truth, places, cubic=True), sample(shown, places)


def _mirror_some(examples: Examples) -> Examples:
    half = examples[::2]
    lips = (half.lips * torch.tensor([-1, 1]) + torch.tensor([WIDTH, 0]))[:, :, (10 - torch.arange(20)) % 20]
    return Examples.join(
        [Examples(half.truth.flip(3), lips, half.source.flip(3), half.visible.flip(3)), examples[1::2]]
    )


def _recolour(examples: Examples) -> Examples:
    """Other lights, and monochrome or toned prints."""
    count = len(examples)
    saturation = torch.where(torch.rand(count, 1, 1, 1) < 0.08, 0, 1 + 0.12 * torch.randn(count, 1, 1, 1))
    gain = 1 + 0.08 * torch.randn(count, 1, 1, 1) + 0.03 * torch.randn(count, 3, 1, 1)
    gamma = (0.12 * torch.randn(count, 1, 1, 1)).exp()

    def recoloured(pixels: Tensor) -> Tensor:
        return (pixels.mean(1, keepdim=True).lerp(pixels, saturation) * gain).clamp(1e-4, 1) ** gamma

    return Examples(recoloured(examples.truth), examples.lips, recoloured(examples.source), examples.visible)
