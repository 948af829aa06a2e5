"""Teaches a small network to outline glasses, from portraits that have label maps."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.face import atlas
from animator.face.pose import fit_pose
from animator.models.glasses import CELL, ROWS, GlassesNetwork
from animator.ops.affine import transform_pixel_centres
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, make_grid
from animator.remixing.classes import Label
from animator.training.data import parsing
from animator.training.data.takes import Take
from animator.training.loop import Task

_WITH, _WITHOUT = 12, 20  # faces with and without glasses in a batch
_LEAST_AREA = 0.03  # the share of cells above which glasses count as found


def gather(root: Path, takes: list[Take]) -> Tensor:
    """Return (count, 4, SIZE, SIZE) uint8 examples: each portrait's atlas, and its mask of glasses."""
    examples = []
    for portrait in parsing.gather(root, takes):
        glasses, head = portrait.labels == Label.GLASSES, fit_pose(portrait.points)
        worn = glasses | ((portrait.labels == Label.EYES) & glasses.any())  # eyes behind a lens keep their own class
        flat_worn = atlas.flatten((worn.byte() * 255)[..., None].repeat(1, 1, 3), head)
        examples.append(torch.cat([atlas.flatten(portrait.picture, head)[:3], flat_worn[:1]]))
    if len({bool(each[3].any()) for each in examples}) < 2:
        raise AnimatorError(f"{root} needs portraits with and without glasses, each with its KEY.labels.png.")
    return torch.stack(examples)


class GlassesTask(Task):
    """Trains the glasses network by binary cross-entropy, with a fixed share of wearers in each batch."""

    network: GlassesNetwork
    learning_rate = 3e-3
    betas = (0.9, 0.99)
    weight_decay = 0.1

    def __init__(self, network: GlassesNetwork, training: Tensor, development: Tensor, device: torch.device) -> None:
        self.network, self.settings, self.device = network, {"kind": "glasses"}, device
        self.training, self.development = training, development
        self.wears = training[:, 3].flatten(1).any(1).float()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        chosen = [torch.multinomial(self.wears, _WITH, True), torch.multinomial(1 - self.wears, _WITHOUT, True)]
        with torch.autocast("cpu", enabled=False):
            planes = _augmented(self.training[torch.cat(chosen)] / 255).to(self.device)
        logits = self.network(channels_last(planes[:, :3]))
        return {"outline": functional.binary_cross_entropy_with_logits(logits, _cells(planes))}

    def evaluate(self, network: GlassesNetwork) -> tuple[dict[str, float], Tensor]:
        planes = self.development.to(self.device) / 255
        found, truth = network(planes[:, :3]) > 0, _cells(planes) > 0.5
        wears, detected = truth.flatten(1).any(1), found.float().mean((1, 2, 3)) > _LEAST_AREA
        figures = {
            "development_iou": (found & truth).sum() / (found | truth).sum(),
            "development_found": detected[wears].float().mean(),
            "development_false_alarms": detected[~wears].float().mean(),
        }
        shown = wears.float().argsort(descending=True, stable=True)[:24]
        tinted = planes[shown, :3, :ROWS] * (1 - functional.interpolate(found[shown].float(), scale_factor=CELL) / 2)
        return {name: value.item() for name, value in figures.items()}, make_grid(tinted * 2 - 1, 6).cpu()


def _cells(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes[:, 3:, :ROWS], CELL)


def _augmented(planes: Tensor) -> Tensor:
    count, size = len(planes), planes.shape[3]
    planes = torch.where(torch.rand(count, 1, 1, 1) < 0.5, planes.flip(3), planes)
    matrices = torch.eye(2, 3) + torch.randn(count, 2, 3) * torch.tensor([0.03, 0.02, 2])
    colours, worn = sample(planes, transform_pixel_centres(matrices, ROWS, size)).split(3, 1)
    colours = colours.mean(1, keepdim=True).lerp(colours, torch.rand(count, 1, 1, 1).mul(2).clamp(max=1.2))
    colours = (colours * (0.1 * torch.randn(count, 3, 1, 1)).exp()).clamp(1e-3, 1)
    gamma = (0.3 * torch.randn(count, 1, 1, 1)).exp()
    return torch.cat([colours**gamma, worn], 1)
