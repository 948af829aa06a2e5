"""Mouth patches to learn from, and the batches drawn from them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.face import mouth_map, mouth_patch
from animator.face.mouth_patch import HEIGHT, PIXELS_PER_SPAN, WIDTH
from animator.face.openings import Opening
from animator.ops.affine import pixel_centres, transform_pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import remap, sample
from animator.rendering import mouth_planes
from animator.training.data.pairs import Pairs, warped_pairs
from animator.training.data.takes import Take

_SHARP_PIXELS_PER_SPAN, _FINE_PIXELS_PER_SPAN = 130, 150
_CLOSED_SOURCES = 0.65  # of the pretended ones: most real sources have closed lips, so teeth must be invented
_UNGUIDED, _MISREAD = 0.2, 0.3  # shares of examples: with row tones alone, and with too small a gap
FINE, PHOTO, CLIP = range(3)  # kinds of truth; a fine photo has about twice the patch's detail


@dataclass(frozen=True)
class Mouths(Batch):
    """Pictures are (count, 3, HEIGHT, WIDTH) uint8. For a lone photo, all three are the same."""

    truth: Tensor
    warped: Tensor  # the source, warped to the truth's landmarks
    source: Tensor
    fine: Tensor  # int8 at twice the size: what the enlarged truth lacks, in 1/128 of its brightness
    lips: Tensor  # (count, 2, 20, 2)
    source_lips: Tensor
    alone: Tensor  # (count,) bool
    kind: Tensor  # (count,)
    weight: Tensor  # (count,) how often to draw it


@dataclass(frozen=True)
class MouthExamples(Batch):
    """Pictures run from 0 to 1."""

    truth: Tensor
    warped: Tensor
    source: Tensor
    visible: Tensor  # what the source shows of its interior
    fine: Tensor  # gains for the truth, at twice the size
    lips: Tensor


@dataclass(frozen=True)
class Lessons(Batch):
    """What the network is given, and what it should make of it."""

    structure: Tensor
    source: Tensor
    warped: Tensor
    lips: Tensor
    truth: Tensor
    opacity: Tensor
    fine: Tensor


def gather(takes: list[Take]) -> Mouths:
    """Cut out the mouth of every photo, and of pairs of pictures of one person."""
    photos = (take for take in takes if not take.is_clip)
    return Mouths.join([*map(_from_photo, photos), *map(_from_pairs, warped_pairs(takes))])


def _from_photo(take: Take) -> Mouths:
    pixels, fine, lips = _patches(take.pictures(), take.points)
    span = mouth_patch.patch_matrices(take.points)[:, :, 0].norm(dim=1) * PIXELS_PER_SPAN
    weight = _interest(lips) * (span / _SHARP_PIXELS_PER_SPAN).clamp(0.4, 1.2) ** 2
    kind = torch.where(span > _FINE_PIXELS_PER_SPAN, FINE, PHOTO)
    return Mouths(pixels, pixels, pixels, fine, lips, lips, torch.tensor([True]), kind, weight)


def _from_pairs(pairs: Pairs) -> Mouths:
    (truth, fine, lips), warped = _patches(pairs.truth, pairs.points), _patches(pairs.warped, pairs.points)[0]
    source, _, source_lips = _patches(pairs.source[None], pairs.source_points[None])
    sources = source.expand_as(truth), fine, lips, source_lips.expand_as(lips)
    alone, kind = torch.full((len(lips),), False), torch.full((len(lips),), CLIP if pairs.from_clip else PHOTO)
    return Mouths(truth, warped, *sources, alone, kind, _interest(lips) ** 0.5)


def _patches(pictures: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    matrices = mouth_patch.patch_matrices(points)
    # Bicubic at twice the size, then averaged: as sharp as the picture allows, without aliasing.
    places = transform_pixel_centres(matrices / torch.tensor([2, 2, 1]), 2 * HEIGHT, 2 * WIDTH)
    large = torch.cat([remap(picture, place[None]) for picture, place in zip(pictures, places, strict=True)])
    large = large.permute(0, 3, 1, 2).float()
    pixels, grey = functional.avg_pool2d(large, 2), large.mean(1, keepdim=True) + 8
    gains = grey / functional.interpolate(functional.avg_pool2d(grey, 2), scale_factor=2, mode="bilinear")
    fine = ((gains - 1) * 128).round().clamp(-127, 127).char()
    return pixels.round().byte(), fine, mouth_patch.lips_in_patch(points, matrices)


def _interest(lips: Tensor) -> Tensor:
    """Closed mouths teach little, and wide ones are rare."""
    gap = mouth_patch.gaps(lips)[:, 4]
    return 0.15 + smoothstep(gap, 0.015, 0.07) + 1.5 * smoothstep(gap, 0.17, 0.3)


def draw(mouths: Mouths, device: torch.device, count: int, *, kind: int) -> Lessons:
    """Random lessons. Where the data has none of a kind, the others stand in."""
    odds = mouths.weight * ((mouths.kind == kind) + 1e-9)
    chosen = mouths[torch.multinomial(odds, count, replacement=True)].map(lambda tensor: tensor.to(device))
    with device:
        pictures = chosen.truth / 255, chosen.warped / 255, chosen.source / 255
        examples = MouthExamples(
            *pictures, mouth_patch.interior(chosen.source_lips), chosen.fine / 128 + 1, chosen.lips
        )
        if chosen.alone.any():
            examples = _either(chosen.alone, _pretend(examples), examples)
        examples = _mirror_some(examples)
        driver = _as_a_stranger(examples, blur={FINE: 2.4, PHOTO: 2.0, CLIP: 0.8}[kind])
        examples, belief = _recolour(examples), (_between(0, 1, count) - _UNGUIDED).mul(20).clamp(0, 1)
        warped, lips = _misread(examples, (_between(0, 1, count) < _MISREAD) & (belief == 1))
        guides = mouth_map.spread(mouth_map.from_patches(driver, lips, torch.ones(count)), lips)
        tones = mouth_planes.row_tones(guides, lips)
        structure = mouth_planes.structure(warped, lips, examples.source, examples.visible, guides, tones, belief)
        opacity = mouth_planes.cover(lips).maximum(smoothstep(_inside(examples.lips), -2, -0.5))
        return Lessons(structure, examples.source, warped, lips, examples.truth, opacity, examples.fine)


def _between(low: float, high: float, count: int) -> Tensor:
    return low + (high - low) * torch.rand(count, 1, 1, 1)


def _inside(lips: Tensor, line: int = 0) -> Tensor:
    return Opening.of(lips[:, line], WIDTH).inside(HEIGHT)


def _either(chosen: Tensor, first: MouthExamples, second: MouthExamples) -> MouthExamples:
    pairs = zip(first.tensors(), second.tensors(), strict=True)
    return MouthExamples(*(torch.where(chosen.view(-1, *[1] * (one.ndim - 1)), one, other) for one, other in pairs))


def _as_a_stranger(examples: MouthExamples, blur: float) -> Tensor:
    """The truth as a driver would show it: with another skin, lipstick or beard, through a worse camera."""
    count, picture = len(examples), examples.truth
    opening, face = smoothstep(_inside(examples.lips), -1, 1), smoothstep(_inside(examples.lips, 1), 1, -2)

    def sometimes(chance: float, gains: Tensor) -> Tensor:
        return gains.where(_between(0, 1, count) < chance, 1)

    red, green = picture[:, :1], picture[:, 1:2]
    teeth = opening * smoothstep((red - green) / (red + green + 0.05), 0.22, 0.12)
    light = mouth_patch.surrounding_light(green, examples.lips).exp()
    picture = picture * sometimes(0.6, (_between(-1.7, -0.4, count).exp() / light).clamp(0.35, 2)) ** (1 - teeth)
    lipstick = _between(0.45, 1.2, count) * _between(0.35, 1.3, count) ** torch.tensor([0, 1, 1])[:, None, None]
    picture = picture * sometimes(0.35, lipstick) ** ((1 - opening) * (1 - face))
    picture = picture * sometimes(0.25, _between(0.3, 1.3, count) * (0.7 + 0.6 * torch.rand_like(face))) ** face

    picture = picture.mean(1, keepdim=True).lerp(picture, _between(0.5, 1.3, count) * (_between(0, 1, count) > 0.05))
    shadows = functional.interpolate(0.14 * torch.randn(count, 1, 3, 6), (HEIGHT, WIDTH), mode="bilinear").exp()
    picture = (picture * shadows * _between(0.65, 1.25, count)).clamp(1e-4, 1) ** _between(-0.3, 0.25, count).exp()
    picture = picture + 0.12 * _between(0, 1, count) ** 3 + _between(0, 0.03, count) * torch.randn_like(green)
    reach = _between(0.3, blur, count)
    down, across = (
        (-(((torch.arange(side) - torch.arange(side)[:, None]) / reach) ** 2) / 2).clamp(min=-30).softmax(3)
        for side in (HEIGHT, WIDTH)
    )
    return (down @ picture @ across.mT).clamp(0, 1)


def _misread(examples: MouthExamples, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The warp and the lips that a tracker would give if it read too small a gap."""
    count, lips, opening = len(examples), examples.lips.clone(), Opening.of(examples.lips[:, 0], WIDTH)
    gap = (opening.bottom - opening.top).amax(3, keepdim=True).clamp(min=1)
    upper, lower = ((_between(0, most, count) / gap).clamp(max=0.4) * chosen for most in (2.5, 4.5))
    gaps = mouth_patch.gaps(lips) * PIXELS_PER_SPAN
    lips[:, 0, 1:10, 1] += gaps * upper[:, 0, 0]
    lips[:, 0, 11:, 1] -= gaps.flip(1) * lower[:, 0, 0]
    below_top, above_bottom = Opening.of(lips[:, 0], WIDTH).depths(HEIGHT)
    share = torch.where(below_top < above_bottom, -upper, lower) * (1 + below_top.minimum(above_bottom) / 12).clamp(
        0, 1
    )
    shift = share * (opening.bottom - opening.top)
    return sample(examples.warped, pixel_centres(HEIGHT, WIDTH) + torch.stack([0 * shift, shift], -1)[:, 0]), lips


def _pretend(photos: MouthExamples) -> MouthExamples:
    """Makes a source for lone photos. It shows none of the interior, or its upper part, shaded as in mid-word."""
    count, truth = len(photos), photos.truth
    opening = Opening.of(photos.lips[:, 0], WIDTH)
    share = _between(0.3, 1.5, count).clamp(max=1) * (_between(0, 1, count) > _CLOSED_SOURCES)
    shown = photos.visible * smoothstep(share * (opening.bottom - opening.top) - opening.depths(HEIGHT)[0], 0, 1.5)
    around = smoothstep(opening.inside(HEIGHT), -4, -2)
    lip_colour = sample(truth, photos.lips.mean(1)[:, None]).mean(3, keepdim=True)
    shade = 1 - _between(0, 1, count) * (1 - share) * shown
    # Some show teeth where the truth has none, so that the guide decides where they lie.
    light = mouth_patch.surrounding_light(truth, photos.lips).exp()
    is_foreign = _between(0, 1, count) < 0.12
    shown, teeth = (
        shown.roll(1, 0).where(is_foreign, shown),
        ((truth / light).roll(1, 0) * light).where(is_foreign, truth),
    )
    source = truth.lerp(lip_colour, around).lerp(teeth.clamp(max=1) * shade, shown)

    scale = 1 + torch.randn(count, 2) * torch.tensor([0.01, 0.1])
    shift = torch.randn(count, 2) * torch.tensor([0.25, 1.2]) + (1 - scale) * torch.tensor([WIDTH / 2, HEIGHT / 3])
    places = transform_pixel_centres(torch.cat([torch.eye(2) * scale[..., None], shift[..., None]], 2), HEIGHT, WIDTH)
    lips = photos.lips + torch.randn(count, 1, 1, 2) * 0.3 + torch.randn_like(photos.lips) * 0.2
    return replace(photos, source=sample(source, places), visible=sample(shown, places), lips=lips)


def _mirror_some(examples: MouthExamples) -> MouthExamples:
    lips = (examples.lips * torch.tensor([-1, 1]) + torch.tensor([WIDTH, 0]))[:, :, (10 - torch.arange(20)) % 20]
    opposites = [*(planes.flip(3) for planes in examples.tensors()[:-1]), lips]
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

    truth, warped, source = map(recoloured, examples.tensors()[:3])
    return replace(examples, truth=truth, warped=warped, source=source)
