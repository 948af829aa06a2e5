"""Teaches the skin network to change a face's expression.

Pairs of pictures show how, but of few people. So a discriminator also judges lone portraits that imitate each other.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.face import atlas
from animator.models.skin import SIZE, SkinNetwork, log_brightness
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, make_grid
from animator.training.data import skin_data
from animator.training.data.prefetch import batch_scale, endless_batches
from animator.training.data.skin_data import Atlases, PairSampler, PortraitAtlases, SkinExamples, UnpairedExamples
from animator.training.loop import Task
from animator.training.losses import ConditionalDiscriminator, adversarial_losses

_SOURCES, _IMITATIONS, _HELD_OUT, _SHOWN = 6, 10, 160, 12
_DISCRIMINATOR_WARM_UP = 200  # steps before the generator heeds the discriminator
_WEIGHTS = {"pixels": 10.0, "folds": 15.0, "contrast": 30.0, "edge": 1.0, "generator_loss": 1.5, "restraint": 0.3}


class SkinTask(Task):
    """Trains the skin network on pairs of atlases, and adversarially on `portraits` if there are any."""

    network: SkinNetwork
    learning_rate = 1e-3
    betas = (0.6, 0.99)
    weight_decay = 0.1

    def __init__(
        self,
        network: SkinNetwork,
        training: list[Atlases],
        development: list[Atlases],
        portraits: PortraitAtlases | None,
        device: torch.device,
    ) -> None:
        self.network, self.settings, self.device = network, {"kind": "skin"}, device
        self.mask, self._shading = atlas.skin_mask().to(device), atlas.shading_mask().to(device)
        self._inside, self._edge = atlas.inside(atlas.BROAD_FADE).to(device), 1 - atlas.inside(22).to(device)
        # Hide from the discriminator teeth and eyeballs, which the skin cannot change, and lips, which it would stain.
        self._gan_mask = smoothstep(-functional.max_pool2d(-atlas.around_lips()[None], 3, 1, 1), 0.1, 0.9).to(device)
        torch.manual_seed(0)
        self.held_out, scale = PairSampler(development, device).draw(_HELD_OUT), batch_scale(device)
        self._pairs, self._shown = endless_batches(PairSampler(training, device).draw, _SOURCES * scale, device), None
        if portraits is not None:
            draw = partial(skin_data.draw_imitations, portraits, device)
            self._imitations, self._shown = endless_batches(draw, _IMITATIONS * scale, device), draw(_HELD_OUT)
            self.discriminator = ConditionalDiscriminator(5, self._shown.wanted.shape[1], SIZE)
        for module in filter(None, (network, self.discriminator)):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        losses = self._paired_losses(next(self._pairs))
        if self.discriminator:
            losses |= self._unpaired_losses(self.discriminator, next(self._imitations), step)
        return {name: loss * _WEIGHTS.get(name, 1) for name, loss in losses.items()}

    def _paired_losses(self, examples: SkinExamples) -> dict[str, Tensor]:
        shaded, change = self._shaded(self.network, examples)
        made = sample(shaded.flatten(0, 1), self._places(self.network, examples))
        truth = examples.pictures[:, 1:].flatten(0, 1)
        counted = self._loss_mask(examples).flatten(0, 1)
        ours, theirs = _folds(made), _folds(truth)
        # Where a fold will lie is unsure, and the safest guess would wash the face out.
        contrasts = [functional.avg_pool2d(folds.abs() * counted, 8) for folds in (ours, theirs)]
        errors = {
            "pixels": ((made - truth) * counted, 0.05),
            "folds": ((ours - theirs) * counted, 0.03),
            "contrast": (contrasts[0] - contrasts[1], 0.005),
            "edge": (change * self._edge, 0.02),  # the skin beyond does not change, so this would show as a mask
        }
        return {
            name: functional.smooth_l1_loss(error, torch.zeros_like(error), beta=softness)
            for name, (error, softness) in errors.items()
        }

    def _unpaired_losses(self, discriminator: nn.Module, examples: UnpairedExamples, step: int) -> dict[str, Tensor]:
        shaded, change = self._shaded(self.network, examples)
        with torch.no_grad():
            places = self._places(self.network, examples)
            # The real ones are resampled as much, or the discriminator would only learn to see blur.
            real = sample(examples.pictures[:, 1], places.lerp(places.roll(1, 0), 0.5))
        mask = self._gan_mask * examples.seen.amin(1)
        made, real = (_for_discriminator(each, mask) for each in (sample(shaded[:, 0], places), real))
        generator_loss, discriminator_loss = adversarial_losses(discriminator, made, real, examples.wanted)
        return {
            "critic": discriminator_loss,
            "generator_loss": generator_loss * (step >= _DISCRIMINATOR_WARM_UP),
            "restraint": change.abs().mean(),
        }

    def _loss_mask(self, examples: SkinExamples) -> Tensor:
        return self.mask * examples.seen[:, 1:] * examples.seen[:, :1].clamp(min=0.3)

    def _shaded(self, network: SkinNetwork, examples: SkinExamples) -> tuple[Tensor, Tensor]:
        sources, states = examples.pictures[:, 0], examples.states
        maps, colours = network.maps(channels_last(sources), self._inside)
        with torch.autocast(self.device.type, enabled=False):
            change = (network.shares(states[:, :1], states[:, 1:]) @ maps.flatten(2)).view(len(maps), -1, 1, SIZE, SIZE)
        change = change * self._shading
        return (sources[:, None] * (change.clamp(*network.limits) * colours[:, None]).exp()).clamp(max=1), change

    def _places(self, network: SkinNetwork, examples: SkinExamples) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            slides = network.slides(examples.states[:, :1], examples.states[:, 1:])
        slides = functional.interpolate(slides, SIZE, mode="bilinear") * self.mask
        return pixel_centres(SIZE, SIZE, self.device) + slides.permute(0, 2, 3, 1)

    def _moved(self, network: SkinNetwork, examples: SkinExamples) -> Tensor:
        shaded = self._shaded(network, examples)[0]
        return sample(shaded.flatten(0, 1), self._places(network, examples)).view_as(shaded)

    def evaluate(self, network: SkinNetwork) -> tuple[dict[str, float], Tensor]:
        pictures, counted = self.held_out.pictures, self._loss_mask(self.held_out)
        made = self._moved(network, self.held_out)
        before, after = (
            ((each - pictures[:, 1:]).square() * counted).mean((1, 2, 3, 4)) + 1e-9 for each in (pictures[:, :1], made)
        )
        ours, theirs = ((_folds(each[:, 0]).abs() * counted[:, 0]).mean() for each in (made, pictures))
        figures = {"development_gain_db": 10 * (before / after).log10().mean(), "development_contrast": ours / theirs}
        rows = [self._most_changed(network, each) for each in (self.held_out, self._shown) if each]
        return {name: value.item() for name, value in figures.items()}, make_grid(torch.cat(rows) * 2 - 1, _SHOWN).cpu()

    def _most_changed(self, network: SkinNetwork, examples: SkinExamples) -> Tensor:
        shown = examples[(examples.states[:, 1, -6] - examples.states[:, 0, -6]).abs().topk(_SHOWN)[1]]
        return torch.cat([shown.pictures[:, 0], self._moved(network, shown)[:, 0], shown.pictures[:, 1]])


def _folds(pictures: Tensor) -> Tensor:
    """Return the high-pass grey picture. Broad light is left out, as it drifts for reasons other than expression."""
    grey = pictures.mean(1, keepdim=True)
    return grey - functional.interpolate(functional.avg_pool2d(grey, 8), scale_factor=8, mode="bilinear")


def _for_discriminator(pictures: Tensor, mask: Tensor) -> Tensor:
    """Return five masked planes: log colour relative to the skin's own, amplified folds, and the mask."""
    light = log_brightness(pictures)
    light = light - (light * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1)
    planes = torch.cat([light * 2, (_folds(light) * 4).tanh() * 3], 1)
    return channels_last(torch.cat([planes * mask, mask], 1))
