"""Teaches the label-to-face transformer: first on drafts whose true picture is known, then by the paper's cycle."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models import store
from animator.models.genes import MAP_CLASSES
from animator.models.registry import read_model
from animator.models.transformer import Transformer
from animator.ops.tensors import channels_last, make_grid
from animator.remixing import shapes
from animator.remixing.classes import PALETTE, PARTS
from animator.remixing.networks import RemixNetworks
from animator.training.data.remix_cycles import SIZE, RemixCycles, apply_warp
from animator.training.loop import Task
from animator.training.losses import PatchDiscriminator, PerceptualLoss, adversarial_losses

_GENERATOR_WEIGHTS = {
    "image_generator_loss": 0.08,
    "label_generator_loss": 0.01,
}  # the adversarial terms, which wait for the warm-up
WEIGHTS = {"pairs": 1, "image_cycle": 0.5, "label_cycle": 0.2, "identity": 1} | _GENERATOR_WEIGHTS
_BATCH, _PATCH = 8, 96
_PERCEPTUAL_WEIGHT = 0.5  # against L1
_DISCRIMINATOR_WARM_UP = 200  # steps before the generator heeds the discriminators
_HELD_OUT = 64  # development cycles that are evaluated
_FACES, _MAPS = range(2)  # the discriminators


def planes_of(pictures: Tensor) -> Tensor:
    """Convert (count, H, W, channels) uint8 to (count, channels, H, W) from -1 to 1."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1


class TransformerTask(Task):
    """Trains the transformer on pairs, and from step `cycle_from` on cycles too. `terms` picks the losses."""

    network: Transformer
    discriminator: nn.ModuleList  # of faces, and of label maps
    learning_rate = 1e-3
    betas = (0.5, 0.99)

    def __init__(
        self,
        network: Transformer,
        others: RemixNetworks,
        perceptual: PerceptualLoss,
        training: RemixCycles,
        development: RemixCycles,
        *,
        cycle_from: int,
        terms: Collection[str] = WEIGHTS,
    ) -> None:
        self.network, self._perceptual, device = network, perceptual, others.device
        self.genes: Any = read_model(others.paths["genes"])
        self._parser = read_model(others.paths["parser"])
        networks = network, self.genes, self._parser, perceptual
        faces = PatchDiscriminator(64 + 128 + 1, (64,))  # two levels of ResNet features, and the mask
        self.discriminator = nn.ModuleList([faces, PatchDiscriminator(4, (16, 32, 48))])
        self.settings, self.device = {"kind": "transformer", "config": asdict(self.network.config)}, device
        self.training, self.development = training, development[:_HELD_OUT]
        self._cycle_from, self._terms, self._colours = cycle_from, terms, PALETTE[:MAP_CLASSES].to(device) / 127.5 - 1
        for module in (*networks, self.discriminator):
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for fixed in networks[1:]:
            fixed.eval().requires_grad_(False)
        self.companion = self.genes.get_submodule("overall").requires_grad_(True)

    def other_weights(self) -> dict[str, bytes]:
        settings = {"kind": "genes", "config": asdict(self.genes.config)}
        return {"genes": store.serialise(self.genes.state_dict(), settings)}

    def retouch(self, network: Transformer, face: Tensor, labels: Tensor, marks: Tensor) -> Tensor:
        """Return the retouched face, unmasked. All run from -1 to 1; `marks` holds the doubt and the mask."""
        return face + network.forward(face, labels, *((marks + 1) / 2).split(1, 1))

    def losses(self, step: int) -> dict[str, Tensor]:
        is_cyclic, is_warm = step >= self._cycle_from, step >= _DISCRIMINATOR_WARM_UP
        self.network.train(not (is_cyclic and is_warm))  # whole pictures, one at a time, suit no batch norm
        losses = self._pairs() if "pairs" in self._terms else {}
        losses |= self._cycle() if is_cyclic else {}
        scale = WEIGHTS | {name: weight * is_warm for name, weight in _GENERATOR_WEIGHTS.items()}
        unused = WEIGHTS.keys() - self._terms
        return {name: loss * scale.get(name, 1) for name, loss in losses.items() if name not in unused}

    def reconstruction_loss(self, made: Tensor, real: Tensor) -> Tensor:
        """Return the reconstruction loss: L1 plus weighted perceptual loss."""
        return (made - real).abs().mean() + _PERCEPTUAL_WEIGHT * self._perceptual(*map(channels_last, (made, real)))

    def adversarial_terms(self, kind: int, made: Tensor, real: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the generator's and the discriminator's loss, for faces or label maps as `kind` says."""
        if kind == _FACES:
            ours, theirs = (self._perceptual.features(channels_last(each)) for each in (made, real))
            return self._feature_adversarial(ours, theirs, mask)
        made, real = (channels_last(torch.cat([each, mask], 1)) for each in (made, real))
        return adversarial_losses(self.discriminator[kind], made, real)

    def _feature_adversarial(self, made: list[Tensor], real: list[Tensor], mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return adversarial losses on ResNet features. On pixels they take hours to help."""
        size = made[1].shape[2], made[1].shape[3]
        mask = functional.adaptive_avg_pool2d(mask, size)
        planes = ([each[1], functional.interpolate(each[2], size), mask.to(each[1].dtype)] for each in (made, real))
        return adversarial_losses(self.discriminator[_FACES], *(channels_last(torch.cat(each, 1)) for each in planes))

    def _patches(self, drafts: Tensor) -> Tensor:
        """Return random patches of the original's colours and a draft, mostly where the draft is in doubt."""
        patches = []
        for index in torch.randint(len(drafts), (_BATCH // 2,)).tolist():
            draft = drafts[index]
            odds = draft[4::8, 4::8, 6] + 0.2 * draft[4::8, 4::8, 7] + 1e-3
            cell = torch.tensor(divmod(int(torch.multinomial(odds.flatten(), 1)), len(odds)))
            top, left = (cell * 8 + torch.randint(-24, 32, (2,)) - _PATCH // 2).clamp(0, SIZE - _PATCH).tolist()
            window = slice(top, top + _PATCH), slice(left, left + _PATCH)
            both = [self.training.original[index, ..., :3][window], draft[window]]
            patches.append(torch.cat(both, 2).flip([1] * int(torch.rand(()) < 0.5)))
        return planes_of(torch.stack(patches).to(self.device))

    def _pairs(self) -> dict[str, Tensor]:
        """Return the patch losses: reversed drafts must match the original, and remixed ones only look real."""
        both = torch.cat([self._patches(self.training.back), self._patches(self.training.there)])
        real, draft, labels, marks = both.split([3, 3, 3, 2], 1)
        mask, back, there = (marks[:, 1:] + 1) / 2, slice(_BATCH // 2), slice(_BATCH // 2, None)
        draft = real.lerp(draft, mask.sign())
        face = draft + _fringe(draft, labels) * mask
        made = face.lerp(self.retouch(self.network, face, labels, marks), mask)
        ours, theirs = (self._perceptual.features(channels_last(each)) for each in (made, real))
        generator_loss, discriminator_loss = self._feature_adversarial(ours, theirs, mask)
        perceptual = self._perceptual.between(*([level[back] for level in each] for each in (ours, theirs)))
        likeness = (made - real)[back].abs().mean() + _PERCEPTUAL_WEIGHT * perceptual
        drift = ((made - draft).abs() * (1 - 0.35 * (marks[:, :1] + 1)))[there].mean()
        return {"pairs": likeness + drift, "image_generator_loss": generator_loss, "image_critic": discriminator_loss}

    def _cycle(self) -> dict[str, Tensor]:
        cycles = self.training[torch.randint(len(self.training), (1,))].map(lambda each: each.to(self.device))
        original, there, back = map(planes_of, (cycles.original, cycles.there, cycles.back))
        real, chosen = original[:, :3], functional.one_hot(cycles.part, len(PARTS)).bool()[..., None]
        masks = [(each[:, 7:] + 1) / 2 for each in (there, back)]

        remixed_map = self._decoded(torch.where(chosen, cycles.donated, cycles.genes), cycles)
        remixed = self.retouch(self.network, there[:, :3], self._posed(remixed_map, there, cycles), there[:, 6:])
        read_back = self._genes_of(remixed, original, cycles)
        returned_map = self._decoded(torch.where(chosen, cycles.genes, read_back), cycles)
        # Where the way back kept its picture, what was painted on the way there is still in it.
        kept = (back[:, :3] - there[:, :3]).abs().amax(1, keepdim=True) < 0.05
        face = back[:, :3] + (remixed - there[:, :3]) * kept
        returned = self.retouch(self.network, face, self._posed(returned_map, back, cycles), back[:, 6:])

        labels = shapes.unflagged(cycles.codes)[:, None].long()
        known = (labels < MAP_CLASSES).float()
        true_map = self._colours[labels[:, 0].clamp(max=MAP_CLASSES - 1)].permute(0, 3, 1, 2) * known
        faces = self.adversarial_terms(
            _FACES, torch.cat([remixed, returned]), real.expand(2, -1, -1, -1), torch.cat(masks)
        )
        both = torch.cat([remixed_map, returned_map]) * known
        maps = self.adversarial_terms(_MAPS, both, true_map.expand_as(both), known.expand(2, -1, -1, -1))
        drifts = [(remixed - real) * (masks[0] == 0), (returned - remixed) * (masks[1] == 0)]
        return {
            "image_cycle": self.reconstruction_loss(returned, real),
            "label_cycle": self.reconstruction_loss(returned_map * known, true_map),
            "identity": drifts[0].abs().mean() + drifts[1].abs().mean(),
            "image_generator_loss": faces[0],
            "cycle_critics": faces[1] + maps[1],
            "label_generator_loss": maps[0],
        }

    def _decoded(self, genes: Tensor, cycles: RemixCycles) -> Tensor:
        odds = self.genes.decode(genes, self.genes.decode_parts(genes).softmax(2)[:, :, 1:], cycles.windows).softmax(1)
        return torch.einsum("nchw,ck->nkhw", odds, self._colours).float()

    def _posed(self, frontal: Tensor, draft: Tensor, cycles: RemixCycles) -> Tensor:
        """Warp a decoded frontal map to the picture, but keep the draft's more exact labels for new hair."""
        is_hair = (cycles.part == PARTS.index("hair"))[:, None, None, None]
        return apply_warp(cycles.gene_coordinates, frontal, SIZE).lerp(draft[:, 3:6], is_hair * (draft[:, 7:] + 1) / 2)

    def _genes_of(self, face: Tensor, original: Tensor, cycles: RemixCycles) -> Tensor:
        side = self.genes.config.side
        if not self.genes.config.compact:
            seen = apply_warp(cycles.frontal, (face + 1) / 2, side)
            return self.genes.encode(seen[:, None].expand(-1, len(PARTS), -1, -1, -1))
        logits = self._parser(channels_last(torch.cat([face, original[:, 3:]], 1))).float()
        odds = apply_warp(cycles.frontal, logits, cycles.codes.shape[-1]).mul(3).softmax(1)
        return self.genes.encode(shapes.soft_layers(odds, cycles.codes, cycles.windows, side).float())

    def evaluate(self, network: Transformer) -> tuple[dict[str, float], Tensor]:
        cycles = self.development.map(lambda each: each.to(self.device))
        real, there, back = planes_of(cycles.original)[:, :3], planes_of(cycles.there[:12]), planes_of(cycles.back)
        remixed, returned = (
            each[:, :3].lerp(self.retouch(network, each[:, :3], each[:, 3:6], each[:, 6:]), (each[:, 7:] + 1) / 2)
            for each in (there, back)
        )
        figures = {
            "development_draft": self.reconstruction_loss(back[:, :3], real).item(),
            "development_painted": self.reconstruction_loss(returned, real).item(),
        }
        return figures, make_grid(torch.stack([there[:, :3], remixed], 1).flatten(0, 1), 6).cpu()


def _fringe(face: Tensor, labels: Tensor) -> Tensor:
    """Return a change that stains the hair's edge with a random colour, as a donor's background does."""
    hair = (1 - (labels - labels.new_tensor([-1, -1, 1])[:, None, None]).abs().amax(1, keepdim=True) / 2).clamp(0, 1)
    near = functional.avg_pool2d(hair, 7, 1, 3, count_include_pad=False)
    patches = functional.interpolate(torch.randn_like(hair[..., ::16, ::16]), hair.shape[2:], mode="bicubic")
    colour = torch.rand_like(face[:, :1, :1, :1]) * 2 - 1 + 0.3 * torch.randn_like(face[:, :, :1, :1])
    return (colour.clamp(-1, 1) - face) * (hair * (1 - near) * 3 * (patches - 0.2)).clamp(0, 0.7)
