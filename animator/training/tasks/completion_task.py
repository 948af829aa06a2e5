"""Teaches the network that completes label maps under hair."""

import torch
from torch import Tensor

from animator.models.completion import SURFACE_COUNT, CompletionNetwork
from animator.ops.tensors import channels_last, make_grid
from animator.remixing.classes import PALETTE
from animator.remixing.surfaces import SURFACES
from animator.training.data.parsed_heads import StoredHead
from animator.training.data.prefetch import batch_scale, endless_batches
from animator.training.data.true_pairs import TruePairs
from animator.training.loop import Task

STEPS = 2600
_BATCH, _SIDE, _HELD_OUT = 8, 256, 96
# When in doubt: a slim neck and small ears suit anyone, and brows must not be left out.
_CLASS_WEIGHTS = torch.tensor([1, 1, 0.6, 1, 0.7, 2])


class CompletionTask(Task):
    """Trains the completion network by cross-entropy, on portraits under strangers' hair."""

    network: CompletionNetwork
    learning_rate = 4e-3
    betas = (0.9, 0.99)
    weight_decay = 0.05

    def __init__(
        self,
        network: CompletionNetwork,
        training: list[StoredHead],
        development: list[StoredHead],
        device: torch.device,
    ) -> None:
        self.network, self.settings, self.device = network, {"kind": "completion"}, device
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        pairs = TruePairs(training)
        self._batches = endless_batches(lambda count: pairs.labels(count, _SIDE), _BATCH * batch_scale(device), device)
        self._development = TruePairs(development).labels(_HELD_OUT, _SIDE).map(lambda each: each.to(device))

    def losses(self, step: int) -> dict[str, Tensor]:
        pairs = next(self._batches).map(lambda each: each.to(self.device))
        wanted = pairs.truth * _CLASS_WEIGHTS.to(self.device)[:, None, None]
        errors = -(self.network(channels_last(pairs.planes)).log_softmax(1) * wanted).sum(1)
        return {"labels": (errors * pairs.weights).sum() / pairs.weights.sum()}

    def evaluate(self, network: CompletionNetwork) -> tuple[dict[str, float], Tensor]:
        pairs = self._development
        maps = [each.argmax(1) for each in (pairs.planes[:, :SURFACE_COUNT], network(pairs.planes), pairs.truth)]
        figures, (found, truth) = {}, (each[pairs.weights > 0.5] for each in maps[1:])
        for surface, labels in enumerate(SURFACES):
            ours, theirs = found == surface, truth == surface
            figures[labels[0].name.lower()] = float((ours & theirs).sum() / (ours | theirs).sum().clamp(min=1))
        colours = PALETTE[[labels[0] for labels in SURFACES]] / 127.5 - 1
        shown = colours[torch.stack(maps, 1)[:16].flatten(0, 1).cpu()].permute(0, 3, 1, 2)
        return {"development_iou": sum(figures.values()) / len(figures)} | figures, make_grid(shown, 12)
