"""Perceptual and adversarial losses."""

from itertools import pairwise
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from animator.runtime.downloads import hub_file

_RESNET, _VGG = "timm/resnet18.a1_in1k", "timm/vgg16.tv_in1k"
_PROJECTION_SIZE = 16  # channels in which a patch is compared with the condition


def download_resnet() -> Path:
    """Return the path of ResNet-18's weights, which are fetched from Hugging Face once."""
    return hub_file(_RESNET, "model.safetensors")


def download_vgg() -> Path:
    """Return the path of VGG-16's weights, which are fetched from Hugging Face once."""
    return hub_file(_VGG, "model.safetensors")


class PerceptualLoss(nn.Module):
    """L1 between the early features of ResNet-18, for pictures from -1 to 1."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        stored = safetensors.torch.load_file(weights)

        def folded(convolution: str, norm: str, stride: int = 1) -> nn.Conv2d:
            weight = stored[f"{convolution}.weight"]
            gain = stored[f"{norm}.weight"] / (stored[f"{norm}.running_var"] + 1e-5).sqrt()
            layer = nn.Conv2d(weight.shape[1], weight.shape[0], weight.shape[2], stride, weight.shape[2] // 2)
            bias = stored[f"{norm}.bias"] - stored[f"{norm}.running_mean"] * gain
            layer.load_state_dict({"weight": weight * gain[:, None, None, None], "bias": bias})
            return layer

        def block(name: str, stride: int = 1) -> nn.Module:
            first, second = folded(f"{name}.conv1", f"{name}.bn1", stride), folded(f"{name}.conv2", f"{name}.bn2")
            return nn.Sequential(first, nn.ReLU(), second)

        self.stem = folded("conv1", "bn1", 2)
        self.blocks = nn.ModuleList([block("layer1.0"), block("layer1.1"), block("layer2.0", 2)])
        downsample = folded("layer2.0.downsample.0", "layer2.0.downsample.1", 2)
        self.shortcuts = nn.ModuleList([nn.Identity(), nn.Identity(), downsample])
        self.requires_grad_(False)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """Return three levels of features, at a half, a quarter and an eighth of the pictures' size."""
        levels = [self.stem(pictures * 2.2 + 0.2).relu()]  # close to ImageNet's normalisation
        planes = functional.max_pool2d(levels[0], 3, 2, 1)
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            planes = (block(planes) + shortcut(planes)).relu()
            levels.append(planes)
        return [levels[0], *levels[2:]]

    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        """Return the scalar loss between two batches of (count, 3, H, W) pictures."""
        return self.between(self.features(fake), self.features(real))

    @staticmethod
    def between(fake: list[Tensor], real: list[Tensor]) -> Tensor:
        """Return the mean L1 distance between two lists of features, relative to each real level's mean."""
        pairs = zip(fake, real, strict=True)
        return torch.stack([(ours - theirs).abs().mean() / theirs.mean() for ours, theirs in pairs]).float().mean()


class VggLoss(nn.Module):
    """L1 between the features of VGG-16 up to conv3_1, for pictures from -1 to 1."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        with safetensors.safe_open(weights, "pt") as stored:

            def layer(number: int) -> list[nn.Module]:
                tensors = {name: stored.get_tensor(f"features.{number}.{name}") for name in ("weight", "bias")}
                outputs, inputs = tensors["weight"].shape[:2]
                convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
                convolution.load_state_dict(tensors)
                return [convolution, nn.ReLU(inplace=True)]

            levels = [*layer(0), *layer(2)], [nn.MaxPool2d(2), *layer(5), *layer(7)], [nn.MaxPool2d(2), *layer(10)]
        self.levels = nn.ModuleList(nn.Sequential(*each) for each in levels).requires_grad_(False)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """Return three levels of features, at the whole, a half and a quarter of the pictures' size."""
        levels = [pictures * 2.2 + 0.2]  # close to ImageNet's normalisation
        for level in self.levels:
            levels.append(level(levels[-1]))
        return levels[1:]

    def forward(self, made: Tensor, real: Tensor) -> Tensor:
        """Return the scalar loss between two batches of (count, 3, H, W) pictures."""
        return self.between(self.features(made), self.features(real))

    @staticmethod
    def between(made: list[Tensor], real: list[Tensor]) -> Tensor:
        """Return the mean over three levels of the features' relative error."""
        errors = []
        for ours, theirs, cell in zip(made, real, (8, 4, 2), strict=True):
            # Averaged over a cell, features ask for lines between teeth even where their place cannot be known.
            difference = ours - theirs
            error = difference.abs().mean() / 2 + functional.avg_pool2d(difference, cell).abs().mean() * 1.5
            errors.append(error / theirs.mean())
        return torch.stack(errors).float().mean()


class PatchDiscriminator(nn.Module):
    """Scores overlapping patches as real or generated."""

    def __init__(self, channels: int, widths: tuple[int, ...] = (32, 64, 96)) -> None:
        super().__init__()
        self.levels = nn.ModuleList(weight_norm(nn.Conv2d(*sizes, 4, 2, 1)) for sizes in pairwise((channels, *widths)))
        self.score = nn.Conv2d(widths[-1], 1, 3, 1, 1)

    def features(self, planes: Tensor) -> Tensor:
        """Return the last hidden layer, which is halved in size once for each width."""
        for level in self.levels:
            planes = functional.leaky_relu(level(planes) * 2, 0.2)
        return planes

    def forward(self, planes: Tensor) -> Tensor:
        """Return (count, 1, h, w) patch scores, trained towards 1 for real and 0 for generated."""
        scores: Tensor = self.score(self.features(planes)).float()
        return scores


class ConditionalDiscriminator(nn.Module):
    """A projection discriminator: scores each patch of an aligned square by its place and a condition."""

    def __init__(self, channels: int, condition_size: int, side: int) -> None:
        super().__init__()
        self.patches = PatchDiscriminator(channels)
        self.found = nn.Conv2d(self.patches.score.in_channels, _PROJECTION_SIZE, 3, 1, 1)
        self.expected = nn.Linear(condition_size, _PROJECTION_SIZE * (side >> len(self.patches.levels)) ** 2)

    def forward(self, planes: Tensor, condition: Tensor) -> Tensor:
        """Return (count, 1, side / 8, side / 8) scores, given (count, condition_size) vectors."""
        features = self.patches.features(planes)
        found = self.found(features).float()
        scores: Tensor = self.patches.score(features).float()
        return scores + (found * self.expected(condition).view(found.shape)).mean(1, keepdim=True) * 2


def adversarial_losses(network: nn.Module, fake: Tensor, real: Tensor, *condition: Tensor) -> tuple[Tensor, Tensor]:
    """Return the generator's and the discriminator's least-squares losses. Each has gradients only for its own side.

    The last channel of each picture is the mask inside which scores count.
    """

    def error(scores: Tensor, wanted: float, pictures: Tensor) -> Tensor:
        weights = functional.adaptive_max_pool2d(pictures[:, -1:].detach(), scores.shape[2:])
        return ((scores - wanted).square() * weights).sum() / weights.sum()

    frozen = {name: value.detach() for name, value in network.named_parameters()}
    on_fake, on_real = error(network(fake.detach(), *condition), 0, fake), error(network(real, *condition), 1, real)
    return error(functional_call(network, frozen, (fake, *condition)), 1, fake), (on_fake + on_real) / 2
