"""Teaches the skin network to turn one picture of a person into another, both laid flat on the average face."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from animator.batches import Batch
from animator.models.face import load_face_model
from animator.models.skin import MOST_DARKENING, MOST_LIGHTENING, SIZE, SkinNetwork
from animator.motion.puppet import Puppet
from animator.rendering import atlas
from animator.sampling import dense, pixel_centres, sample, tiled
from animator.training.loop import Task
from animator.training.tracked import Take, settings_of

_FRAMES_PER_CLIP = 64
_SOURCES, _TARGETS, _HELD_OUT = 10, 3, 160  # in a batch; for each source; sources
_MOST_YAW, _MOST_TURN = 0.85 * 6, 0.8 * 6  # in the states' units: of any picture, and between the two of a pair
_PHOTO_WEIGHT = 1.5  # against a clip: photos are sharp, and differ more
_WEIGHTS = {"pixels": 10.0, "folds": 15.0, "contrast": 30.0}


@dataclass(frozen=True)
class Atlases(Batch):
    """One person in one setting."""

    pixels: Tensor  # (count, 4, SIZE, SIZE) uint8
    states: Tensor  # (count, 2, STATE_SIZE): as it is, and mirrored


def gather(takes: list[Take]) -> list[Atlases]:
    settings = (setting for setting in settings_of(takes) if sum(len(take.points) for take in setting) > 1)
    found = (Atlases.join(list(map(_atlases, setting))) for setting in settings)
    seen_well = (each[each.states[:, 0, -3].abs() < _MOST_YAW] for each in found)
    return [each for each in seen_well if len(each) > 1]


def _atlases(take: Take) -> Atlases:
    chosen = take.spread(_FRAMES_PER_CLIP)
    return with_states(
        torch.stack(list(map(atlas.flatten, take.pictures(chosen), take.points[chosen]))), take.points[chosen]
    )


def with_states(pixels: Tensor, points: Tensor) -> Atlases:
    mean, flip = load_face_model().mean, torch.tensor([-1, 1, 1])
    mirrored = points[:, torch.cdist(mean * flip, mean, compute_mode="donot_use_mm_for_euclid_dist").argmin(1)] * flip
    return Atlases(pixels, torch.stack([atlas.states(Puppet(each)) for each in (points, mirrored)], 1))


def draw(people: list[Atlases], count: int) -> tuple[Tensor, Tensor]:
    """Pictures from 0 to 1 and their states, both (count, 1 + targets, ...), with the source first."""
    odds = torch.tensor([_PHOTO_WEIGHT if len(each) < 12 else 1 for each in people], dtype=torch.float32)
    pictures, states = [], []
    for index in torch.multinomial(odds, count, replacement=True).tolist():
        person, mirrored = people[index], int(torch.randint(2, ()))
        order = torch.randperm(len(person))
        yaws = person.states[order, 0, -3]
        near = order[(yaws - yaws[0]).abs() < _MOST_TURN]
        drawn = person[torch.cat([near[:1], near.roll(-1)[torch.arange(_TARGETS) % max(len(near) - 1, 1)]])]
        pictures.append(drawn.pixels.flip(3) if mirrored else drawn.pixels)
        states.append(drawn.states[:, mirrored])
    return torch.stack(pictures) / 255, torch.stack(states)


def _relit(pictures: Tensor) -> Tensor:
    """Other skins and lights, and monochrome."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(len(pictures), 1, *shape, 1, 1, device=pictures.device)

    saturation = torch.where(normal(1) > 1.4, 0, 1 + 0.15 * normal(1))
    gain = (0.2 * normal(1) + 0.04 * normal(3) - 0.1).exp()
    return (pictures.mean(2, keepdim=True).lerp(pictures, saturation) * gain).clamp(0, 1)


class SkinTask(Task):
    network: SkinNetwork
    learning_rate = 2e-3
    betas = (0.9, 0.99)
    weight_decay = 0.15

    def __init__(
        self, network: SkinNetwork, training: list[Atlases], development: list[Atlases], device: torch.device
    ) -> None:
        self.network, self.settings, self.training, self.device = network, {"kind": "skin"}, training, device
        torch.manual_seed(0)
        self.held_out = [tensor.to(device) for tensor in draw(development, _HELD_OUT)]
        self.mask = atlas.skin_mask().to(device)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        planes, states = (tensor.to(self.device) for tensor in draw(self.training, _SOURCES))
        pictures = _relit(planes[:, :, :3])
        made, truth = self._moved(self.network, pictures, states).flatten(0, 1), pictures[:, 1:].flatten(0, 1)
        counted = self._counted(planes).flatten(0, 1)
        ours, theirs = _folds(made), _folds(truth)
        # Where a fold will lie is unsure, and the safest guess would wash the face out.
        contrasts = [functional.avg_pool2d(folds.abs() * counted, 8) for folds in (ours, theirs)]
        errors = {
            "pixels": (made - truth) * counted,
            "folds": (ours - theirs) * counted,
            "contrast": contrasts[0] - contrasts[1],
        }
        softness = {"pixels": 0.05, "folds": 0.03, "contrast": 0.005}
        return {
            name: _WEIGHTS[name] * functional.smooth_l1_loss(error, torch.zeros_like(error), beta=softness[name])
            for name, error in errors.items()
        }

    def _counted(self, planes: Tensor) -> Tensor:
        return self.mask * planes[:, 1:, 3:] * planes[:, :1, 3:].clamp(min=0.3)

    def _moved(self, network: SkinNetwork, pictures: Tensor, states: Tensor) -> Tensor:
        maps = network.maps(dense(pictures[:, 0]), atlas.inside(atlas.BROAD_FADE).to(self.device))
        with torch.autocast(self.device.type, enabled=False):
            change = (network.shares(states[:, :1], states[:, 1:]) @ maps.flatten(2)).view(len(maps), -1, 1, SIZE, SIZE)
            slides = functional.interpolate(network.slides(states[:, :1], states[:, 1:]), SIZE, mode="bilinear")
        change = (change * atlas.shading_mask().to(self.device)).clamp(-MOST_DARKENING, MOST_LIGHTENING)
        shaded = pictures[:, :1] * (change * network.colours()).exp()
        places = pixel_centres(SIZE, SIZE, self.device) + (slides * self.mask).permute(0, 2, 3, 1)
        return sample(shaded.flatten(0, 1), places).view_as(shaded)

    def evaluate(self, network: SkinNetwork) -> tuple[dict[str, float], Tensor]:
        planes, states = self.held_out
        pictures, counted = planes[:, :, :3], self._counted(planes)
        made = self._moved(network, pictures, states)
        before, after = (
            ((each - pictures[:, 1:]).square() * counted).mean((1, 2, 3, 4)) + 1e-9 for each in (pictures[:, :1], made)
        )
        ours, theirs = ((_folds(each[:, 0]).abs() * counted[:, 0]).mean() for each in (made, pictures))
        figures = {"development_gain_db": 10 * (before / after).log10().mean(), "development_contrast": ours / theirs}
        shown = (states[:, 1, -6] - states[:, 0, -6]).abs().argsort(descending=True)[:12]
        rows = torch.cat([pictures[shown, 0], made[shown, 0], pictures[shown, 1]])
        return {name: value.item() for name, value in figures.items()}, tiled(rows * 2 - 1, len(shown)).cpu()


def _folds(pictures: Tensor) -> Tensor:
    """Without the broad light, which drifts for reasons that no expression explains."""
    grey = pictures.mean(1, keepdim=True)
    return grey - functional.interpolate(functional.avg_pool2d(grey, 8), scale_factor=8, mode="bilinear")
