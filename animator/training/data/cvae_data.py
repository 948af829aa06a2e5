"""Whole pictures to learn from, in any landmark scheme."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from animator.core.batches import Batch
from animator.rendering.boundary import BoundaryMapper
from animator.training.data.takes import Take, group_by_setting

_FRAMES_PER_CLIP = 16
_CLIP_WEIGHT = 0.5  # of a frame, against a photo: clips are soft, and show few people


@dataclass(frozen=True)
class AlignedPictures(Batch):
    """Pictures are uint8."""

    truth: Tensor
    boundary: Tensor
    hull: Tensor
    appearance: Tensor
    shape: Tensor  # (count, points, 2)
    setting_size: Tensor  # (count,) pictures of the same subject in the same setting, which lie side by side
    place_in_setting: Tensor
    weight: Tensor  # (count,) how often to draw it


@dataclass(frozen=True)
class CVAEExamples(Batch):
    """Pictures run from -1 to 1, and masks from 0 to 1."""

    truth: Tensor
    boundary: Tensor
    hull: Tensor
    appearance: Tensor
    shape: Tensor


def gather(takes: list[Take], canvas: BoundaryMapper) -> AlignedPictures:
    return AlignedPictures.join([_from_setting(setting, canvas) for setting in group_by_setting(takes)])


def _from_setting(takes: Iterable[Take], canvas: BoundaryMapper) -> AlignedPictures:
    patches, shapes, weights = [], [], []
    for take in takes:
        chosen = take.spread(_FRAMES_PER_CLIP)
        matrices, placed = canvas.place(take.points[chosen])
        patches.append(canvas.patches(take.pictures(chosen), matrices))
        shapes.append(placed)
        weights.append(torch.full((len(chosen),), _CLIP_WEIGHT if take.is_clip else 1.0))
    truth, shape, weight = map(torch.cat, (patches, shapes, weights))
    pictures = _bytes(truth), canvas.boundaries(shape), canvas.hulls(shape), _bytes(canvas.appearances(truth, shape))
    return AlignedPictures(*pictures, shape, torch.full((len(shape),), len(shape)), torch.arange(len(shape)), weight)


def _bytes(planes: Tensor) -> Tensor:
    return ((planes + 1) * 127.5).round().byte()


def draw(squares: AlignedPictures, device: torch.device, count: int) -> CVAEExamples:
    """Random examples. The appearance comes from any picture of the same setting."""
    chosen = torch.multinomial(squares.weight, count, replacement=True)
    drawn = squares[chosen]
    other = chosen - drawn.place_in_setting + (torch.rand_like(drawn.weight) * drawn.setting_size).long()
    drawn = replace(drawn, appearance=squares.appearance[other]).map(lambda tensor: tensor.to(device))
    truth, appearance = drawn.truth / 127.5 - 1, drawn.appearance / 127.5 - 1
    return CVAEExamples(truth, drawn.boundary / 255, drawn.hull / 255, appearance, drawn.shape)


def varied_faces(examples: CVAEExamples, template: Tensor) -> CVAEExamples:
    """Half of them mirrored, and all in slightly other colours; some in none."""
    with template.device:
        count, flip, shift = len(examples), torch.tensor([-1, 1]), torch.tensor([1, 0])
        opposite = torch.cdist(template * flip + shift, template).argmin(1)
        mirrored = torch.rand(count, 1, 1, 1) < 0.5
        saturation = torch.where(torch.rand(count, 1, 1, 1) < 0.05, 0, 1 + 0.12 * torch.randn(count, 1, 1, 1))
        gain = 1 + 0.08 * torch.randn(count, 1, 1, 1) + 0.04 * torch.randn(count, 3, 1, 1)
    truth, boundary, hull, appearance = (torch.where(mirrored, each.flip(3), each) for each in examples.tensors()[:4])
    truth, appearance = (
        (each.mean(1, keepdim=True).lerp(each, saturation) * gain).clamp(-1, 1) for each in (truth, appearance)
    )
    shape = torch.where(mirrored[..., 0], examples.shape[:, opposite] * flip + shift, examples.shape)
    return CVAEExamples(truth, boundary, hull, appearance, shape)
