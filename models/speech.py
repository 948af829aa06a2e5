"""The network that reads lip movement from the speech encoder's features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from animator.models.whisper import FEATURES

SHAPES = 21  # the face model's coefficients for the jaw and the lower face
USUAL_GAP, GAP_UNIT = 0.07, 0.04  # in eye spans: the mean in speech, and one unit of the network's output
_MEMBERS, _CHANNELS = 3, 96
_DILATIONS = 1, 2, 4
_SIDE_GAPS = [0, 1, 2, 3, 4, 3, 2, 1, 0]  # the output for each gap along the mouth, which is symmetric


class LipReading(NamedTuple):
    """What the lips do in each step of a sound."""

    opening: Tensor  # the middle gap in eye spans; below 0 the lips press together
    profile: Tensor  # (..., 9) the gaps along the mouth, less the usual share of the middle one, over the middle one
    expression: Tensor  # (..., SHAPES) what the mouth does besides opening
    speaking: Tensor  # the logit that someone is speaking, or about to


class SpeechNetwork(nn.Module):
    """A few small convolutional networks side by side, each of which sees 0.3 s either way."""

    centre: Tensor
    spread: Tensor
    gain: Tensor  # makes the lips vary as much as real speakers' do, which a mean of guesses would not

    def __init__(self) -> None:
        super().__init__()
        width = _MEMBERS * _CHANNELS
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("gain", torch.ones(()))
        self.inlet = nn.Linear(FEATURES, width)
        self.blocks = nn.ModuleList(
            nn.Conv1d(width, width, 5, padding=2 * each, dilation=each, groups=_MEMBERS) for each in _DILATIONS
        )
        self.outlet = nn.Conv1d(width, _MEMBERS * (6 + SHAPES), 1, groups=_MEMBERS)

    def forward(self, features: Tensor) -> LipReading:
        """Read (batch, steps, FEATURES) from the encoder into (batch, members, steps, ...) tensors."""
        # Whole channels are dropped, so that no trait of a voice can be relied on.
        kept = functional.dropout(torch.ones_like(features[:, :1]), 0.35, self.training)
        hidden = self.inlet((features - self.centre.to(features)) * (kept / self.spread.to(features))).mT
        for block in self.blocks:
            hidden = hidden + block(functional.dropout1d(functional.gelu(hidden), 0.2, self.training))
        outputs = self.outlet(functional.gelu(hidden)).float().unflatten(1, (_MEMBERS, -1)).mT
        opening, sides, expression, speaking = outputs.split([1, 4, SHAPES, 1], 3)
        profile = functional.pad(sides, (0, 1))[..., _SIDE_GAPS] / 4
        return LipReading(opening[..., 0] * GAP_UNIT + USUAL_GAP, profile, expression, speaking[..., 0])

    def read(self, features: Tensor) -> LipReading:
        """Return the members' joint reading of (steps, FEATURES)."""
        mean = LipReading(*(each[0].mean(0) for each in self(features[None])))
        return mean._replace(opening=USUAL_GAP + (mean.opening - USUAL_GAP) * self.gain)
