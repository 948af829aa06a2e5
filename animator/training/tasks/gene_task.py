"""Teaches the genes' encoders and decoders, by regression to colour maps."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from animator.models.genes import LAYERS, MAP_CLASSES, GeneNetwork
from animator.ops.affine import compose
from animator.ops.tensors import channels_last, make_grid
from animator.remixing import shapes
from animator.remixing.classes import (
    LABELS_OF,
    PALETTE,
    PARTS,
    UNKNOWN,
    Label,
    colourise,
    intersections_and_unions,
    labels_at,
)
from animator.remixing.frontal import FrontalView
from animator.training.data.parsing import ParsedPortrait
from animator.training.loop import Task
from animator.training.losses import PatchDiscriminator, PerceptualLoss, adversarial_losses

# Cross-entropy is our addition: under L1 alone a small class that the softmax has dropped never comes back.
WEIGHTS = {"l1": 1, "perceptual": 0.1, "adversarial": 0.01, "classes": 1}
_BATCH, _WHOLE_BATCH = 16, 4
_NOISE = 0.05  # on genes, so that those between two faces' decode well too
_HELD_OUT = 160  # development portraits that are evaluated
# The label whose colour stands for each class of each part's decoder.
_LAYER_LABELS = [
    [Label.BACKGROUND, *labels, *[Label.BACKGROUND] * (LAYERS - len(labels))]
    for labels in {**LABELS_OF, "hair": [Label.HAIR, Label.SKIN]}.values()
]


@dataclass(frozen=True)
class FrontalLabels:
    """A portrait's label map and part windows, in the frontal view."""

    codes: Tensor  # its flagged label map
    points: Tensor  # (478, 2) landmarks in that view
    windows: Tensor
    portrait: ParsedPortrait


def frontal_view(portrait: ParsedPortrait) -> FrontalLabels:
    """Warp a portrait's label map to the frontal view, and place a window around each part."""
    frontal = FrontalView(portrait.points)
    codes = shapes.flagged(labels_at(portrait.labels, shapes.frontal_places(frontal)), frontal.points)
    return FrontalLabels(codes, frontal.points, shapes.windows(frontal.points), portrait)


class GeneTask(Task):
    """Trains the gene network to reconstruct label maps. `terms` picks the losses, for ablations."""

    network: GeneNetwork
    discriminator: PatchDiscriminator
    learning_rate = 3e-3
    betas = (0.8, 0.99)
    weight_decay = 0.05

    def __init__(
        self,
        network: GeneNetwork,
        perceptual: PerceptualLoss,
        training: list[FrontalLabels],
        development: list[FrontalLabels],
        device: torch.device,
        terms: Collection[str] = WEIGHTS,
    ) -> None:
        self.network, self.perceptual = network, perceptual
        self.discriminator = PatchDiscriminator(4, (16, 32, 48))
        self.settings, self.device = {"kind": "genes", "config": asdict(network.config)}, device
        self.training, self.development, self._terms = training, development[:_HELD_OUT], terms
        for module in (self.network, self.discriminator, self.perceptual):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._colours = PALETTE.to(device) / 127.5 - 1
        self._part_colours = self._colours[torch.tensor(_LAYER_LABELS)]

    def _example(self, labels: FrontalLabels, change: Tensor, over: FrontalLabels | None = None) -> tuple[Tensor, ...]:
        """Return the encoders' input, each part's layers, the whole map and the windows, after affine `change`."""
        config = self.network.config
        windows = labels.windows if config.compact else shapes.WHOLE.expand(len(PARTS), 2, 3)
        flipped = change[0, 0].sign()
        placed = windows.clone()
        placed[:, 0, 2] *= flipped
        looking = compose(change, placed)
        read = layers = shapes.layers_of(labels.codes, looking, config.side)
        if not config.compact:
            frontal = FrontalView(labels.portrait.points)
            read = shapes.photo_views(labels.portrait.picture, frontal, looking[0], config.side)
        elif over is not None:  # so that genes hold what hair hides
            plain = torch.where(shapes.unflagged(over.codes) == Label.HAIR, Label.HAIR, shapes.unflagged(labels.codes))
            read = shapes.layers_of(shapes.flagged(plain, labels.points), looking, config.side)
            read[0] = layers[0]
        return read, layers, shapes.unflagged(shapes.crop_labels(labels.codes, change, config.map_side)), placed

    def _augmented(self) -> tuple[Tensor, ...]:
        labels, other = (self.training[index] for index in torch.randint(len(self.training), (2,)))
        change = shapes.WHOLE + torch.randn(2, 3) * torch.tensor([[0.04, 0.02, 0.006], [0.02, 0.04, 0.006]])
        change[0] *= 1 - 2 * (torch.rand(()) < 0.5)
        return self._example(labels, change, other if torch.rand(()) < 0.3 else None)

    def losses(self, step: int) -> dict[str, Tensor]:
        with torch.autocast("cpu", enabled=False):
            examples = zip(*(self._augmented() for _ in range(_BATCH)), strict=True)
            read, layers, whole, windows = (torch.stack(each).to(self.device) for each in examples)
        genes = self.network.encode(read)
        genes = genes + _NOISE * torch.randn_like(genes)
        parts = self.network.decode_parts(genes).float().log_softmax(2)
        seen, own = 1 - layers[:, :, LAYERS:], layers[:, :, :LAYERS]
        wanted = torch.cat([seen - own.sum(2, keepdim=True), own], 2)

        # As in the paper, the overall decoder does not change the genes.
        count = _WHOLE_BATCH if self.network.config.compact else _BATCH
        maps = self.network.decode(genes[:count].detach(), parts[:count, :, 1:].detach().exp(), windows[:count])
        known = whole[:count, None] < MAP_CLASSES
        wanted_maps = (whole[:count, None] == torch.arange(MAP_CLASSES, device=self.device)[:, None, None]).float()
        of_parts = self._map_losses(parts, wanted, seen, self._part_colours)
        logs, colours = maps.log_softmax(1)[:, None], self._colours[None, :MAP_CLASSES]
        of_maps = self._map_losses(logs, wanted_maps[:, None], known[:, None].float(), colours)
        return {name: of_parts[name] * 4 + of_maps[name] for name in of_parts}

    def _map_losses(self, logs: Tensor, wanted: Tensor, seen: Tensor, colours: Tensor) -> dict[str, Tensor]:
        """Return weighted terms for (count, maps, classes, h, w) log probabilities and (maps, classes, 3) colours."""
        with torch.autocast(self.device.type, enabled=False):
            flat = (colours.mT @ each.flatten(3) for each in (logs.exp() * seen, wanted))
            made, real = (each.unflatten(3, logs.shape[3:]) for each in flat)
        terms = {"l1": (made - real).abs().mean(), "classes": -(logs * wanted).mean() * logs.shape[2]}
        if "perceptual" in self._terms:  # the costly terms judge one example
            terms["perceptual"] = self.perceptual(channels_last(made[0]), channels_last(real[0]))
        losses = {name: term * WEIGHTS[name] for name, term in terms.items() if name in self._terms}
        if "adversarial" in self._terms:
            made, real = (channels_last(torch.cat([each[0], seen[0]], 1)) for each in (made, real))
            generator_loss, discriminator_loss = adversarial_losses(self.discriminator, made, real)
            losses |= {"generator_loss": generator_loss * WEIGHTS["adversarial"], "critic": discriminator_loss}
        return losses

    def evaluate(self, network: GeneNetwork) -> tuple[dict[str, float], Tensor]:
        examples = zip(*(self._example(each, shapes.WHOLE) for each in self.development), strict=True)
        read, _, whole, windows = (torch.stack(each).to(self.device) for each in examples)
        genes = network.encode(read)
        maps = network.decode(genes, network.decode_parts(genes).softmax(2)[:, :, 1:], windows)
        found, whole = maps.max(1)[1].cpu(), whole.cpu()
        counts = intersections_and_unions(found, torch.where(whole < MAP_CLASSES, whole, UNKNOWN))
        ious = counts[0] / counts[1].clamp(min=1)
        figures = {"development_iou": ious.mean().item()} | dict(zip(PARTS, ious.tolist(), strict=True))
        made = torch.einsum("nchw,ck->nkhw", maps[:16].softmax(1), self._colours[:MAP_CLASSES]).cpu()
        real = colourise(whole[:16]).permute(0, 3, 1, 2) / 127.5 - 1
        return figures, make_grid(torch.stack([real, made], 1).flatten(0, 1), 8)
