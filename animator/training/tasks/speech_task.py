"""Teaches the speech network to move the lips as filmed speakers do."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.face.openness import LIP_PROFILE
from animator.models.face import load_face_model
from animator.models.speech import GAP_UNIT, SHAPES, LipReading, SpeechNetwork
from animator.training.data import speech_data
from animator.training.data.speech_data import CLOSED, OPEN, Utterance
from animator.training.data.speech_sync import synchronised
from animator.training.data.speech_views import SpeechView, ViewPool
from animator.training.data.takes import Take
from animator.training.loop import Task

STEPS = 700  # of the shipped weights

_CROPS = 7, 17, 4, 3  # in a batch: filmed and heard live, filmed, with known phonemes, and with no speech
_WEIGHTS = {"opening": 1.0, "profile": 1.0, "expression": 0.4, "speaking": 0.5, "phonemes": 0.3}
_TOUCHING = 0.008  # a filmed gap in eye spans, below which the lips may be pressed together by any amount
_PRESSED, _WIDE = -0.005, 0.1  # the gaps that a p, b or m and an open vowel must reach
_LEVEL_SHARE = 0.3  # how much a crop's mean gap counts, as that is mostly the speaker's habit
_MOST_LAG = 6  # steps
_MOST_GAIN = 1.6


def speech_task(
    root: Path, takes: tuple[list[Take], list[Take]], network: SpeechNetwork | None, device: torch.device
) -> Task:
    """Read the sound of training and development takes, and return the task for a network, or for a new one."""
    training, development = map(speech_data.filmed, takes)
    if not (training := synchronised(training)):
        raise AnimatorError(f"{root} has no clips with sound to train on. Put clips of people speaking in it.")
    pools = [ViewPool.of(training, live=True), ViewPool.of(training), ViewPool.of(speech_data.transcribed(root))]
    pools.append(ViewPool.without_speech(len(pools[1].views) // 4 + 2))
    return SpeechTask(network, pools, development or training, device)


class SpeechTask(Task):
    """Each member of the ensemble learns alone, for agreement with the truth in both shape and size."""

    network: SpeechNetwork
    learning_rate = 1.5e-3
    betas = (0.9, 0.98)
    weight_decay = 0.5

    def __init__(
        self, network: SpeechNetwork | None, pools: list[ViewPool], development: list[Utterance], device: torch.device
    ) -> None:
        self.network, self.settings = network or SpeechNetwork(), {"kind": "speech"}
        self.pools, self.device = pools, device
        if network is None:
            sample = SpeechView.join(pools[1].draw(200)).features.float()
            self.network.centre.copy_(sample.mean(0))
            self.network.spread.copy_(sample.std(0))
        self.network.to(device)
        self.development = [(speech_data.encoded(each.samples), each.labels.gaps[:, 4]) for each in development]
        self.sizes = load_face_model().basis[:SHAPES].flatten(1).norm(dim=1).to(device)

    def losses(self, step: int) -> dict[str, Tensor]:
        crops = [crop for pool, count in zip(self.pools, _CROPS, strict=True) for crop in pool.draw(count)]
        truth = SpeechView.join(crops).map(lambda each: each.unflatten(0, (len(crops), 1, -1)).to(self.device))
        read = self._read(truth.features[:, 0].to(_working_type(self.device)))
        weight, gap = truth.is_filmed * truth.speaking, truth.gaps[..., 4]
        opening = torch.where(gap < _TOUCHING, read.opening.relu(), read.opening)
        sides = gap[..., None] * (LIP_PROFILE.to(gap) + read.profile) - truth.gaps
        given, wanted = (each * self.sizes * weight[..., None] for each in (read.expression, truth.expression))
        terms = {
            "opening": _discordance(*(each[: _CROPS[0] + _CROPS[1]] for each in (opening, gap, weight))),
            "profile": (weight[..., None] * (sides / GAP_UNIT).square()).mean(),
            "expression": (given - wanted).square().mean() / (wanted.square().mean() + given.square().mean() / 2),
            "speaking": functional.binary_cross_entropy_with_logits(read.speaking, truth.speaking.expand_as(opening)),
            "phonemes": _shortfall(_PRESSED - read.opening, truth.phonemes == CLOSED)
            + _shortfall(read.opening - _WIDE, truth.phonemes == OPEN),
        }
        return {name: _WEIGHTS[name] * term for name, term in terms.items()}

    def _read(self, features: Tensor) -> LipReading:
        """Read a batch whose first crops are each two pieces of live sound, which must not see each other."""
        pieces = self.network(features[: _CROPS[0]].unflatten(1, (2, -1)).flatten(0, 1))
        live = (torch.cat([each[::2], each[1::2]], 2) for each in pieces)
        return LipReading(*map(torch.cat, zip(live, self.network(features[_CROPS[0] :]), strict=True)))

    def evaluate(self, network: SpeechNetwork) -> tuple[dict[str, float], None]:
        """Return the gap's correlation at each clip's best offset, and refit the gain."""
        correlations, ratios = [], []
        for features, gap in self.development:
            opening = network.read(features.to(self.device)).opening.relu().cpu()
            shifted = functional.pad(gap - gap.mean(), (_MOST_LAG, _MOST_LAG)).unfold(0, len(gap), 1)
            correlations.append(functional.cosine_similarity(shifted, (opening - opening.mean())[None]).max())
            ratios.append(gap.std() / opening.std().clamp(min=1e-6))
        gain = (network.gain * torch.stack(ratios).median()).clamp(1, _MOST_GAIN)
        self.network.gain.copy_(network.gain.copy_(gain))
        scores = torch.stack(correlations)
        return {"correlation": float(scores.median()), "mean": float(scores.mean()), "gain": float(gain)}, None


def _working_type(device: torch.device) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


def _discordance(given: Tensor, wanted: Tensor, weight: Tensor) -> Tensor:
    """Return 1 less the concordance correlation over each crop. Unlike a squared error, it does not favour mumbling."""
    shares = weight / weight.sum(2, keepdim=True).clamp(min=1)
    means = [(each * shares).sum(2, keepdim=True) for each in (given, wanted)]
    given, wanted = given - means[0], wanted - means[1]
    apart = _LEVEL_SHARE * (means[0] - means[1]).square()
    error, size = ((given - wanted).square() + apart), (given.square() + wanted.square() + apart)
    each = (error * shares).sum(2) / ((size * shares).sum(2) + (GAP_UNIT / 4) ** 2)
    return (each * weight.mean(2)).mean() / weight.mean().clamp(min=0.1)


def _shortfall(margin: Tensor, during: Tensor) -> Tensor:
    """Return how far a margin stays below 0 at its best in each phoneme. Their times are only roughly known."""
    best = functional.max_pool1d(margin.where(during, -1), 7, 1, 3)
    return ((-best).relu() * during).mean(1).sum() / during.sum().clamp(min=1) / GAP_UNIT
