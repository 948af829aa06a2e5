"""From the sound of speech to the movement of the lips and the jaw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.face import openness
from animator.models import store
from animator.models.face import load_face_model
from animator.models.registry import load_network
from animator.models.speech import SHAPES, SpeechNetwork
from animator.models.whisper import STEP, load_speech_encoder
from animator.ops.curves import smoothstep

SHIPPED_WEIGHTS = store.SHIPPED / "speech.safetensors"
LIVE_STEPS = 40  # that are heard for each frame of a live run
_BODY, _MARGIN = 200, 25  # steps that are read at once, and that are heard on either side of them
_DOUBT = 0.15, 0.75  # odds of speech at which the lips start to move, and move fully


@dataclass(frozen=True)
class Articulation(Batch):
    """What a speaker's mouth does in each step of a sound. It is shut and at rest where nobody speaks."""

    gaps: Tensor  # (steps, 9) between the lips, in eye spans
    expression: Tensor  # (steps, SHAPES) the face model's first coefficients
    speaking: Tensor  # (steps,) from 0 to 1
    loudness: Tensor  # (steps,) the root mean square of the samples

    def shapes(self) -> Tensor:
        """Return the average face with this mouth, as (steps, 478, 3)."""
        model = load_face_model()
        offsets = model.offsets(functional.pad(self.expression, (0, len(model.basis) - SHAPES)))
        return openness.with_lip_gaps(model.mean + offsets, self.gaps, model.jaw)


class Listener:
    """Reads the mouth's movement from sound. It runs on the CPU, where it costs far less than drawing the frames."""

    def __init__(self, weights: Path = SHIPPED_WEIGHTS) -> None:
        self._network: SpeechNetwork = load_network(weights, torch.device("cpu"), torch.float32)
        self._encoder = load_speech_encoder()
        self._shut = openness.lip_gaps(load_face_model().mean[None])

    def __call__(self, samples: Tensor) -> Articulation:
        """Read a few seconds of sound, in whole steps."""
        read = self._network.read(self._encoder(samples))
        speaking = smoothstep(read.speaking.sigmoid(), *_DOUBT)
        gaps = (read.opening[:, None] * (openness.LIP_PROFILE + read.profile).clamp(min=0)).maximum(self._shut)
        gaps, expression = self._shut.lerp(gaps, speaking[:, None]), read.expression * speaking[:, None]
        return Articulation(gaps, expression, speaking, samples.view(-1, STEP).std(1))

    def follow(self, pieces: Iterable[Tensor]) -> Iterator[Articulation]:
        """Read a sound of any length, in flat memory. All batches but the last have an even number of steps."""
        margin, window = torch.zeros(_MARGIN * STEP), (_BODY + 2 * _MARGIN) * STEP
        waiting, count = [], 0
        for piece in chain([margin], pieces, [margin]):
            waiting.append(piece)
            count += len(piece)
            while count >= window:
                samples = torch.cat(waiting)
                yield self(samples[:window])[_MARGIN:-_MARGIN]
                waiting, count = [samples[_BODY * STEP :]], count - _BODY * STEP
        if count > 2 * len(margin):
            yield self(functional.pad(torch.cat(waiting), (0, -count % STEP)))[_MARGIN:-_MARGIN]
