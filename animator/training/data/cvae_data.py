"""Whole pictures to learn from, in any landmark scheme."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from animator.core.batches import Batch
from animator.rendering.boundary import BoundaryMapper
from animator.training.data.takes import Take, group_by_setting

_FRAMES_PER_CLIP = 16
_SOFT_WEIGHT = 0.5  # of a clip's frame or a soft photo, against a sharp photo, as they teach blur
_POSED_WEIGHT = 3.0  # of a sharp photo among others of its person: few people show how a face turns


@dataclass(frozen=True)
class AlignedPictures(Batch):
    """The C-VAE's data set: aligned uint8 pictures with their boundary maps, masks and appearance inputs."""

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
    """A batch for the C-VAE, with pictures from -1 to 1 and masks from 0 to 1."""

    truth: Tensor
    boundary: Tensor
    hull: Tensor
    appearance: Tensor
    shape: Tensor


def gather(takes: list[Take], mapper: BoundaryMapper) -> AlignedPictures:
    """Align the takes' photos, and some frames of each clip, into one data set."""
    return AlignedPictures.join([_from_setting(setting, mapper) for setting in group_by_setting(takes)])


def _from_setting(takes: list[Take], mapper: BoundaryMapper) -> AlignedPictures:
    patches, shapes, weights = [], [], []
    sharp_weight = _POSED_WEIGHT if len(takes) > 1 else 1.0
    for take in takes:
        chosen = take.spaced_indices(_FRAMES_PER_CLIP)
        matrices, placed = mapper.place(take.points[chosen])
        patches.append(mapper.patches(take.pictures(chosen), matrices))
        shapes.append(placed)
        weights.append(torch.full((len(chosen),), sharp_weight if take.is_sharp_photo else _SOFT_WEIGHT))
    truth, shape, weight = map(torch.cat, (patches, shapes, weights))
    pictures = _bytes(truth), mapper.boundaries(shape), mapper.hulls(shape), _bytes(mapper.appearances(truth, shape))
    return AlignedPictures(*pictures, shape, torch.full((len(shape),), len(shape)), torch.arange(len(shape)), weight)


def _bytes(planes: Tensor) -> Tensor:
    return ((planes + 1) * 127.5).round().byte()


def draw(data: AlignedPictures, device: torch.device, count: int) -> CVAEExamples:
    """Return random examples, each with its appearance from any picture of the same setting."""
    chosen = torch.multinomial(data.weight, count, replacement=True)
    drawn = data[chosen]
    other = chosen - drawn.place_in_setting + (torch.rand_like(drawn.weight) * drawn.setting_size).long()
    drawn = replace(drawn, appearance=data.appearance[other]).map(lambda tensor: tensor.to(device))
    truth, appearance = drawn.truth / 127.5 - 1, drawn.appearance / 127.5 - 1
    return CVAEExamples(truth, drawn.boundary / 255, drawn.hull / 255, appearance, drawn.shape)


def varied_faces(examples: CVAEExamples, template: Tensor) -> CVAEExamples:
    """Augment faces: mirror half of them, jitter their colours, and turn a few grey."""
    with template.device:
        count, flip, shift = len(examples), torch.tensor([-1, 1]), torch.tensor([1, 0])
        opposite = torch.cdist(template * flip + shift, template).argmin(1)
        mirrored = torch.rand(count, 1, 1, 1) < 0.5
        saturation = torch.where(torch.rand(count, 1, 1, 1) < 0.05, 0, 1 + 0.12 * torch.randn(count, 1, 1, 1))
        gain = 1 + 0.08 * torch.randn(count, 1, 1, 1) + 0.04 * torch.randn(count, 3, 1, 1)
    truth, boundary, hull, appearance = (torch.where(mirrored, each.flip(3), each) for each in examples.tensors()[:4])
    toned = (each.mean(1, keepdim=True).lerp(each, saturation) for each in (truth, appearance))
    truth, appearance = ((each * gain).clamp(-1, 1) for each in toned)
    shape = torch.where(mirrored[..., 0], examples.shape[:, opposite] * flip + shift, examples.shape)
    return CVAEExamples(truth, boundary, hull, appearance, shape)
