"""A microphone as the driver."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from animator.core.batches import Frames
from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.media.microphones import HeardFrames
from animator.models.whisper import STEP, STEP_RATE
from animator.motion.articulation import LIVE_STEPS, Listener
from animator.motion.performance import Performance
from animator.motion.speaker import Speaker
from animator.runtime.pipeline import Pipeline

_LOOK_AHEAD = 5  # steps; lips move before their sound is heard
HEARD_SAMPLES, DELAY_SECONDS = LIVE_STEPS * STEP, _LOOK_AHEAD / STEP_RATE


@dataclass(frozen=True)
class MicrophoneDriver(Driver):
    """Reads the latest sound for each frame as it comes, in the caller's thread, and shows it `DELAY_SECONDS` late."""

    frames: Iterable[Frames]  # from `open_microphone`
    frame_rate: Fraction
    listener: Listener
    seed: int = 0

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        return BatchStream(self._follow(), self.frame_rate, is_voice=True)

    def _follow(self) -> Iterator[Performance]:
        speaker = Speaker(self.seed)
        for frame in self.frames:
            assert isinstance(frame, HeardFrames)
            yield Performance.of_face(speaker(self.listener(frame.samples[0])[-_LOOK_AHEAD:][:1], frame.times))
