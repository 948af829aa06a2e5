"""Brings mouth weights from before there were mouth maps into today's form."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.cvae import CVAE, PRESETS

_OLD_CHANNELS = 17
_KEPT = [*range(12), 16]  # the four input planes between these held the warped teeth
_GUIDE_PLANES, _NEW_OUTPUTS = 3, 20


def with_guide(network: nn.Module) -> nn.Module:
    """Return an old mouth network as a guided one that follows only the rows' tones, and any other as it is."""
    if not isinstance(network, CVAE) or network.config.size or network.config.structure_channels != _OLD_CHANNELS:
        return network
    new = CVAE(replace(network.config, structure_channels=PRESETS["mouth"].structure_channels, guided=True))
    tensors = new.state_dict() | network.state_dict()

    def weight_of(name: str) -> Tensor:
        length, direction = (tensors[f"{name}.parametrizations.weight.original{each}"] for each in (0, 1))
        return length * functional.normalize(direction, dim=(1, 2, 3))  # type: ignore[arg-type]

    weights = {
        "structure.0.0": functional.pad(weight_of("structure.0.0")[:, _KEPT], (0, 0, 0, 0, 0, _GUIDE_PLANES)),
        "colour.0": functional.pad(weight_of("colour.0"), (0, 0, 0, 0, 0, 0, 0, _NEW_OUTPUTS)),
        "finish.branch.0": weight_of("finish.branch.0") * 0,
    }
    for name, weight in weights.items():
        length = weight.flatten(1).norm(dim=1)[:, None, None, None]
        tensors[f"{name}.parametrizations.weight.original0"] = length
        # A filter of no length still needs a direction, in which fine-tuning can grow it.
        tensors[f"{name}.parametrizations.weight.original1"] = weight.where(length > 0, torch.randn_like(weight) / 24)
    tensors["colour.0.bias"] = functional.pad(tensors["colour.0.bias"], (0, _NEW_OUTPUTS))
    tensors["finish.branch.0.bias"].zero_()
    new.load_state_dict(tensors)
    return new
