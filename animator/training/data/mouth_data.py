"""Mouth patches to learn from, and the batches drawn from them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.face.openings import Opening
from animator.ops.affine import pixel_centres, transform_pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import remap, sample
from animator.rendering import mouth_patch
from animator.rendering.mouth_patch import HEIGHT, PIXELS_PER_SPAN, WIDTH
from animator.training.data.pairs import Pairs, warped_pairs
from animator.training.data.takes import Take

_SHARP_PIXELS_PER_SPAN = 130
_TEETH = 0.3  # their usual tone
_CLOSED_SOURCES = 0.75  # of the pretended ones: most real sources have closed lips, so teeth must be invented


@dataclass(frozen=True)
class Mouths(Batch):
    """Pictures are (count, 3, HEIGHT, WIDTH) uint8. For a lone photo, all three are the same."""

    truth: Tensor
    guide: Tensor  # the source, warped to the truth's landmarks
    source: Tensor
    lips: Tensor  # (count, 2, 20, 2)
    source_lips: Tensor
    alone: Tensor  # (count,) bool
    from_clip: Tensor  # (count,) bool
    weight: Tensor  # (count,) how often to draw it


@dataclass(frozen=True)
class MouthExamples(Batch):
    """Pictures run from 0 to 1."""

    truth: Tensor
    guide: Tensor
    source: Tensor
    visible: Tensor  # what the source shows of its interior
    lips: Tensor
    tones: Tensor


def gather(takes: list[Take]) -> Mouths:
    """Return the mouth patches of the takes' photos, and of their warped pairs."""
    photos = (take for take in takes if not take.is_clip)
    return Mouths.join([*map(_from_photo, photos), *map(_from_pairs, warped_pairs(takes))])


def _from_photo(take: Take) -> Mouths:
    pixels, lips = _patches(take.pictures(), take.points)
    alone = torch.tensor([True])
    return Mouths(pixels, pixels, pixels, lips, lips, alone, ~alone, _interest(lips) * _sharpness(take.points))


def _from_pairs(pairs: Pairs) -> Mouths:
    (truth, lips), (guide, _) = _patches(pairs.truth, pairs.points), _patches(pairs.warped, pairs.points)
    source, source_lips = (
        each.expand_as(like)
        for each, like in zip(_patches(pairs.source[None], pairs.source_points[None]), (truth, lips), strict=True)
    )
    alone, from_clip = torch.full((len(lips),), False), torch.full((len(lips),), pairs.from_clip)
    return Mouths(truth, guide, source, lips, source_lips, alone, from_clip, _interest(lips) ** 0.5)


def _patches(pictures: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    matrices = mouth_patch.patch_matrices(points)
    # Bicubic at twice the size, then averaged: as sharp as the picture allows, without aliasing.
    places = transform_pixel_centres(matrices / torch.tensor([2, 2, 1]), 2 * HEIGHT, 2 * WIDTH)
    fine = torch.cat([remap(picture, place[None]) for picture, place in zip(pictures, places, strict=True)])
    pixels = functional.avg_pool2d(fine.permute(0, 3, 1, 2).float(), 2).round().byte()
    return pixels, mouth_patch.lips_in_patch(points, matrices)


def _interest(lips: Tensor) -> Tensor:
    """Closed mouths teach little, and wide ones are rare."""
    gap = mouth_patch.gaps(lips)[:, 4]
    return 0.15 + smoothstep(gap, 0.015, 0.07) + 1.5 * smoothstep(gap, 0.17, 0.3)


def _sharpness(points: Tensor) -> Tensor:
    span: Tensor = mouth_patch.patch_matrices(points)[:, :, 0].norm(dim=1) * PIXELS_PER_SPAN
    return (span / _SHARP_PIXELS_PER_SPAN).clamp(0.4, 1.2) ** 2


def draw(mouths: Mouths, device: torch.device, count: int, *, from_clips: bool) -> MouthExamples:
    """Random examples. Where the data has only photos or only clips, those stand in for the other."""
    odds = mouths.weight * ((mouths.from_clip == from_clips) + 1e-9)
    chosen = mouths[torch.multinomial(odds, count, replacement=True)].map(lambda tensor: tensor.to(device))
    with device:
        pictures = chosen.truth / 255, chosen.guide / 255, chosen.source / 255
        examples = MouthExamples(*pictures, mouth_patch.interior(chosen.source_lips), chosen.lips, torch.zeros(count))
        if not from_clips:
            examples = _stretch_some(examples)
        if chosen.alone.any():
            examples = _either(chosen.alone, _pretend(examples), examples)
        examples = _recolour(_mirror_some(examples))
        return replace(examples, tones=_as_tracked(examples, blurs=not from_clips))


def _either(chosen: Tensor, first: MouthExamples, second: MouthExamples) -> MouthExamples:
    pairs = zip(first.tensors(), second.tensors(), strict=True)
    return MouthExamples(*(torch.where(chosen.view(-1, *[1] * (one.ndim - 1)), one, other) for one, other in pairs))


def _stretch_some(examples: MouthExamples) -> MouthExamples:
    """Other mouths' proportions. There are too few photos for a long run, which would learn them by heart."""
    count, pivot = len(examples), torch.tensor([WIDTH / 2, mouth_patch.UPPER_LIP_ROW])
    scale = (torch.rand(count, 1, 1, 2) - 0.5).mul(0.2).exp()
    places = (pixel_centres(HEIGHT, WIDTH) - pivot) / scale + pivot
    planes = (sample(each, places, cubic=True).clamp(0, 1) for each in examples.tensors()[:4])
    stretched = MouthExamples(*[*planes, (examples.lips - pivot) * scale + pivot, examples.tones])
    return _either(torch.rand(count) < 0.6, stretched, examples)


def _as_tracked(examples: MouthExamples, *, blurs: bool) -> Tensor:
    """The truth's tones as a driver would give them: from a softer picture, in another light."""
    count, rows = len(examples), torch.arange(HEIGHT)
    tones = mouth_patch.measured_tones(examples.truth, examples.lips)
    reach = 0.2 + blurs * (torch.rand(count, 1, 1, 1) * 2.6 - 0.4).clamp(min=0)
    blur = (-(((rows - rows[:, None]) / reach) ** 2) / 2).softmax(3)
    tones = (blur @ tones.exp()).log()
    contrast = 1.1 - (0.2 + 0.4 * blurs) * torch.rand(count, 1, 1, 1) ** 1.5
    return (tones - _TEETH) * contrast + _TEETH + 0.06 * torch.randn(count, 1, 1, 1)


def _pretend(photos: MouthExamples) -> MouthExamples:
    """Makes a source and a warp for lone photos: the source shows none of the interior, or only its upper part."""
    count, truth = len(photos), photos.truth
    opening = Opening.of(photos.lips[:, 0], WIDTH)
    below_top = opening.depths(HEIGHT)[0]
    share = torch.rand(count, 1, 1, 1).add(0.25).clamp(max=1) * (torch.rand(count, 1, 1, 1) > _CLOSED_SOURCES)
    shown = photos.visible * smoothstep(share * (opening.bottom - opening.top) - below_top, 0, 1.5)
    around = smoothstep(opening.inside(HEIGHT), -4, -2)
    lip_colour = sample(truth, photos.lips.mean(1)[:, None]).mean(3, keepdim=True)
    source = truth.lerp(lip_colour, around * (1 - shown))

    scale = 1 + torch.randn(count, 1) * 0.04
    shift = torch.randn(count, 2) + (1 - scale) * torch.tensor([WIDTH / 2, HEIGHT / 3])
    places = transform_pixel_centres(torch.cat([torch.eye(2) * scale[..., None], shift[..., None]], 2), HEIGHT, WIDTH)
    squeezed = places - torch.stack([0 * below_top, below_top.clamp(min=0) * (1 - share)], -1)[:, 0]
    guide = sample(truth, pixel_centres(HEIGHT, WIDTH).lerp(squeezed, around[:, 0, ..., None]), cubic=True)
    lips = photos.lips + torch.randn(count, 1, 1, 2) * 0.3 + torch.randn_like(photos.lips) * 0.2
    guide = truth.lerp(guide, smoothstep(opening.inside(HEIGHT), -1.5, -0.5))
    return MouthExamples(truth, guide, sample(source, places, cubic=True), sample(shown, places), lips, photos.tones)


def _mirror_some(examples: MouthExamples) -> MouthExamples:
    lips = (examples.lips * torch.tensor([-1, 1]) + torch.tensor([WIDTH, 0]))[:, :, (10 - torch.arange(20)) % 20]
    opposites = [*(planes.flip(3) for planes in examples.tensors()[:4]), lips, examples.tones]
    return _either(torch.rand(len(examples)) < 0.5, MouthExamples(*opposites), examples)


def _recolour(examples: MouthExamples) -> MouthExamples:
    """Other lights, monochrome or toned prints, and the flat colours and hard contrast of paint and pencil."""
    count = len(examples)
    saturation = torch.where(torch.rand(count, 1, 1, 1) < 0.08, 0, 1 + 0.12 * torch.randn(count, 1, 1, 1))
    gain = 1 + 0.08 * torch.randn(count, 1, 1, 1) + 0.03 * torch.randn(count, 3, 1, 1)
    gamma = (0.12 * torch.randn(count, 1, 1, 1)).exp()
    is_art = torch.rand(count, 1, 1, 1) < 0.08
    gamma = torch.where(is_art, gamma * (0.4 + torch.rand(count, 1, 1, 1)), gamma)
    levels = (3 + 4 * torch.rand(count, 1, 1, 1)) * 2 * torch.pi

    def recoloured(pixels: Tensor) -> Tensor:
        pixels = (pixels.mean(1, keepdim=True).lerp(pixels, saturation) * gain).clamp(1e-4, 1) ** gamma
        return (pixels - is_art * (pixels.mean(1, keepdim=True) * levels).sin() / levels).clamp(0, 1)

    truth, guide, source = map(recoloured, examples.tensors()[:3])
    return replace(examples, truth=truth, guide=guide, source=source)
