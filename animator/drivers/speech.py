"""A voice as the driver."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor

from animator.core.batches import Observations, rebatch
from animator.core.limits import SAMPLE_RATE
from animator.core.streams import BatchStream
from animator.drivers.base import FileDriver
from animator.media.sound_reader import SoundReader, is_sound
from animator.models.whisper import STEP_RATE
from animator.motion.articulation import SHIPPED_WEIGHTS, Listener
from animator.motion.performance import Performance
from animator.motion.speaker import Speaker, still_speaker
from animator.runtime.pipeline import Pipeline

FRAME_RATE = 25
_BATCH = 32  # frames


@dataclass(frozen=True)
class SpeechDriver(FileDriver):
    """Gives the face of someone saying what a sound file holds."""

    weights: Path = SHIPPED_WEIGHTS
    dubs: bool = False  # it gives the mouth alone, often enough for a video of any rate

    accepts = staticmethod(is_sound)

    @property
    def sound(self) -> Path:
        return self.path

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        reader, rate = pipeline.keep(SoundReader(self.path)), STEP_RATE if self.dubs else FRAME_RATE
        count = self.excerpt.frame_count(math.ceil(reader.seconds * rate) if reader.seconds else None, Fraction(rate))
        faces = pipeline.stage("listen", self._faces(reader, Listener(self.weights), rate))
        return replace(self._stream(rebatch(faces, _BATCH), Fraction(rate), count), is_voice=True, dubs=self.dubs)

    def _faces(self, reader: SoundReader, listener: Listener, rate: int) -> Iterator[Observations]:
        speaker, done, has_spoken = still_speaker if self.dubs else Speaker(self.seed), 0, False
        for steps in listener.follow(self._excerpt(reader.pieces())):
            mouths = steps[:: STEP_RATE // rate]
            times = reader.start + self.excerpt.start + (done + torch.arange(len(mouths)).double()) / rate
            done, has_spoken = done + len(mouths), has_spoken or bool(mouths.speaking.any())
            yield speaker(mouths, times)
        if done and not has_spoken:
            logging.getLogger(__name__).warning("No speech was heard in %s, so the lips stay shut.", self.path)

    def _excerpt(self, pieces: Iterable[Tensor]) -> Iterator[Tensor]:
        first, last = self.excerpt.start * SAMPLE_RATE, (self.excerpt.end or math.inf) * SAMPLE_RATE
        done = 0
        for piece in pieces:
            if len(kept := piece[round(min(max(first - done, 0), len(piece))) : round(min(last - done, len(piece)))]):
                yield kept
            if (done := done + len(piece)) >= last:
                return
