"""Teaches the label-to-face transformer: first on true pairs, then by the paper's cycle too."""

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
from animator.training.data.parsed_heads import StoredHead
from animator.training.data.prefetch import batch_scale, endless_batches
from animator.training.data.remix_cycles import RemixCycles, apply_warp
from animator.training.data.true_pairs import SIZE, TruePairs
from animator.training.loop import Task
from animator.training.losses import PatchDiscriminator, VggLoss, adversarial_losses
from animator.training.optimisers import OrthogonalAdamW

STEPS = 11000
_GENERATOR_WEIGHTS = {"image_generator_loss": 0.12, "label_generator_loss": 0.01}  # these wait for the warm-up
WEIGHTS = {"pairs": 1, "image_cycle": 0.25, "label_cycle": 0.1, "identity": 1} | _GENERATOR_WEIGHTS
_BATCH, _PATCH = 4, 64
_PIXEL_WEIGHT, _PERCEPTUAL_WEIGHT = 3, 0.5
_DISCRIMINATOR_WARM_UP = 200  # steps before the generator heeds the discriminators
_UNSETTLED_SHARE = 0.9  # of the steps before the cycle
_IGNORED = 0.6  # of the perceptual error in what cannot be guessed
_FEATURE_SIZE = 3  # about the spread of VGG's deepest features
_HELD_OUT = 48  # development pairs that are evaluated
_FACES, _MAPS = range(2)  # the discriminators


def planes_of(pictures: Tensor) -> Tensor:
    """Convert (count, H, W, channels) uint8 to (count, channels, H, W) from -1 to 1."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1


class TransformerTask(Task):
    """Trains the transformer on pairs, and from step `cycle_from` on cycles too. `terms` picks the losses."""

    network: Transformer
    discriminator: nn.ModuleList  # of faces, and of label maps
    optimiser = OrthogonalAdamW
    learning_rate = 2e-3
    betas = (0.9, 0.99)

    def __init__(
        self,
        network: Transformer,
        others: RemixNetworks,
        perceptual: VggLoss,
        heads: tuple[list[StoredHead], list[StoredHead]],
        cycles: RemixCycles,
        *,
        cycle_from: int,
        terms: Collection[str] = WEIGHTS,
    ) -> None:
        """`heads` are for training and for development."""
        self.network, self._perceptual, device = network, perceptual, others.device
        self.genes: Any = read_model(others.paths["genes"])
        self._parser = read_model(others.paths["parser"])
        networks = network, self.genes, self._parser, perceptual
        faces = PatchDiscriminator(256 + 1, (48,))  # VGG's features, and the mask
        self.discriminator = nn.ModuleList([faces, PatchDiscriminator(4, (16, 32, 48))])
        self.settings, self.device = {"kind": "transformer", "config": asdict(self.network.config)}, device
        self._pairs = endless_batches(TruePairs(heads[0]).pictures, _BATCH * batch_scale(device), device)
        self._cycles, self._development = cycles, TruePairs(heads[1]).pictures(_HELD_OUT)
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
        # The last steps use the batch norm's settled figures, as a remix does.
        self.network.train(not is_warm or step < _UNSETTLED_SHARE * self._cycle_from)
        losses = self._pair_losses() if "pairs" in self._terms else {}
        losses |= self._cycle() if is_cyclic else {}
        scale = WEIGHTS | {name: weight * is_warm for name, weight in _GENERATOR_WEIGHTS.items()}
        unused = WEIGHTS.keys() - self._terms
        return {name: loss * scale.get(name, 1) for name, loss in losses.items() if name not in unused}

    def reconstruction_loss(self, made: Tensor, real: Tensor) -> Tensor:
        """Return the reconstruction loss of whole pictures: L1 plus weighted perceptual loss."""
        return (made - real).abs().mean() + _PERCEPTUAL_WEIGHT * self._perceptual(_halved(made), _halved(real))

    def adversarial_terms(self, kind: int, made: Tensor, real: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the generator's and the discriminator's loss, for faces or label maps as `kind` says."""
        if kind == _FACES:
            ours, theirs = (self._perceptual.features(_halved(each)) for each in (made, real))
            return self._feature_adversarial(ours, theirs, mask)
        made, real = (channels_last(torch.cat([each, mask], 1)) for each in (made, real))
        return adversarial_losses(self.discriminator[kind], made, real)

    def _feature_adversarial(self, made: list[Tensor], real: list[Tensor], mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return adversarial losses on VGG's features. On pixels they take hours to help."""
        mask = functional.adaptive_avg_pool2d(mask, (made[-1].shape[2], made[-1].shape[3])).to(made[-1].dtype)
        planes = (channels_last(torch.cat([each[-1] / _FEATURE_SIZE, mask], 1)) for each in (made, real))
        return adversarial_losses(self.discriminator[_FACES], *planes)

    def _painted(self, network: Transformer, real: Tensor, drafts: Tensor) -> Tensor:
        return real.lerp(self.retouch(network, *drafts.split([3, 3, 2], 1)), (drafts[:, 7:] + 1) / 2)

    def _pair_losses(self) -> dict[str, Tensor]:
        pairs = next(self._pairs).map(lambda each: each.to(self.device))
        made, interest = self._painted(self.network, pairs.real, pairs.drafts), pairs.interest
        unsure = (pairs.drafts[:, 6:7] + 1) / 2
        heeded = 1 - _IGNORED * (unsure - interest).clamp(min=0)
        shown = torch.cat([pairs.real.lerp(made, heeded), pairs.real, unsure], 1)
        close, wide = _patches(shown, interest), _patches(_halved(shown), _halved(interest))
        *both, doubt = torch.cat([close, wide]).split(3, 1)
        ours, theirs = (self._perceptual.features(channels_last(each)) for each in (both[0], both[1].detach()))
        generator_loss, discriminator_loss = self._feature_adversarial(ours, theirs, doubt + 1e-3)
        pixels = ((made - pairs.real).abs() * (interest + 0.4)).mean()
        likeness = _PIXEL_WEIGHT * pixels + _PERCEPTUAL_WEIGHT * self._perceptual.between(ours, theirs)
        return {"pairs": likeness, "image_generator_loss": generator_loss, "image_critic": discriminator_loss}

    def _cycle(self) -> dict[str, Tensor]:
        cycles = self._cycles[torch.randint(len(self._cycles), (1,))].map(lambda each: each.to(self.device))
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
        real, drafts = self._development.real.to(self.device), self._development.drafts.to(self.device)
        plain, painted = real.lerp(drafts[:, :3], (drafts[:, 7:] + 1) / 2), self._painted(network, real, drafts)
        figures = {
            "development_draft": self.reconstruction_loss(plain, real).item(),
            "development_painted": self.reconstruction_loss(painted, real).item(),
        }
        return figures, make_grid(torch.stack([plain, painted, real], 1)[:12].flatten(0, 1), 9).cpu()


def _halved(planes: Tensor) -> Tensor:
    return channels_last(functional.avg_pool2d(planes, 2))


def _patches(planes: Tensor, interest: Tensor) -> Tensor:
    """Return a random patch of each picture, mostly where its (count, 1, H, W) `interest` is high."""
    odds = functional.avg_pool2d(interest.float(), _PATCH, 4)[:, 0].square() + 1e-6
    cells = (divmod(cell, odds.shape[2]) for cell in torch.multinomial(odds.flatten(1), 1)[:, 0].tolist())
    corners = zip(planes, cells, strict=True)
    return torch.stack([each[:, 4 * top :, 4 * left :][:, :_PATCH, :_PATCH] for each, (top, left) in corners])
