"""Utterances as other voices in other rooms would sound, encoded once, since the encoder costs more than a step."""

from collections import Counter
from dataclasses import dataclass

import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from animator.models.whisper import LONGEST, STEP, STEP_RATE
from animator.motion.articulation import LIVE_STEPS
from animator.ops.curves import smoothstep
from animator.training.data import sound_effects
from animator.training.data.sound_effects import uniform
from animator.training.data.speech_data import LipLabels, Utterance, encoded

CROP = 2 * LIVE_STEPS  # no view is shorter
_LIVE_VIEWS = 2
_VIEWS, _STEPS_A_PERSON = 6, 240 * STEP_RATE  # of each utterance, or fewer if a person's would pass this length
_PERSON_POWER = 0.7  # a person's share of the batches grows with this power of their length
_MOST_STRETCH = 1.22
_AUDIBLE = 10 ** (-28 / 20)  # of the loudest step
_SHORT_PAUSE, _LONG_PAUSE = 6, 15  # steps from the nearest speech, at which the lips start to close, and are shut


@dataclass(frozen=True)
class SpeechView(LipLabels):
    """A sound's features beside its labels."""

    features: Tensor  # (steps, FEATURES) bfloat16
    speaking: Tensor  # (steps,) 1 in speech and short pauses, falling to 0 in long ones


@dataclass(frozen=True)
class ViewPool:
    """Views, and the odds of drawing from each."""

    views: list[SpeechView]
    odds: Tensor
    stride: int = 1  # steps between the places where a crop may start

    @classmethod
    def of(cls, utterances: list[Utterance], *, live: bool = False) -> "ViewPool":
        """Make several views of each utterance. `live` ones are heard in pieces as short as a microphone's."""
        most = _LIVE_VIEWS if live else _VIEWS
        own, viewed = Counter[str](), Counter[str]()
        for each in utterances:
            own[each.identity] += len(each.labels)
        chosen = [each for each in utterances for _ in range(min(most, -(-_STEPS_A_PERSON // own[each.identity])))]
        for each in chosen:
            viewed[each.identity] += len(each.labels)
        odds = [len(each.labels) * viewed[each.identity] ** (_PERSON_POWER - 1) for each in chosen]
        views = [_view(each, live) for each in track(chosen, "Encoding the speech")]
        return cls(views, torch.tensor(odds), LIVE_STEPS if live else 1)

    @classmethod
    def without_speech(cls, count: int) -> "ViewPool":
        """Make views of music and noise at any level."""
        views = []
        for number in range(count):
            steps = round(uniform(CROP, 2 * CROP))
            sound = (sound_effects.music if number % 2 else sound_effects.noise)(steps * STEP)
            sound = sound_effects.in_a_room(sound) * 10 ** uniform(-4 if number % 2 else -6, -1)
            # A sudden start or end is no speech either.
            sound[: round(max(uniform(-30, 60), 0)) * STEP] = 0
            sound[round(uniform(steps - 40, steps + 40)) * STEP :] = 0
            features = encoded(sound, LONGEST if number % 3 else LIVE_STEPS)
            views.append(SpeechView(*[*LipLabels.unknown(steps).tensors(), features.bfloat16(), torch.zeros(steps)]))
        return cls(views, torch.ones(count))

    def draw(self, count: int) -> list[SpeechView]:
        """Return random crops, or none from an empty pool."""
        chosen = torch.multinomial(self.odds, count, replacement=True).tolist() if self.views else []
        starts = [int(torch.randint(len(self.views[index]) - CROP + 1, ())) for index in chosen]
        starts = [start - start % self.stride for start in starts]
        return [self.views[index][start : start + CROP] for index, start in zip(chosen, starts, strict=True)]


def _view(utterance: Utterance, live: bool) -> SpeechView:
    own = len(utterance.labels)
    count = round(own * _MOST_STRETCH ** uniform(-1, 1))
    before = round(max(uniform(-30, 40), 0))
    after = max(round(uniform(-30, 40)), CROP - count - before, 0)
    after += -(before + count + after) % LIVE_STEPS if live else 0
    voice = sound_effects.stretched(utterance.samples, count * STEP)
    voice = functional.pad(voice / voice.std().clamp(min=1e-6), (before * STEP, after * STEP))
    sound = sound_effects.in_a_room(voice)
    if (kind := uniform(0, 1)) < 0.65:
        behind = (sound_effects.noise if kind < 0.5 else sound_effects.music)(len(sound))
        sound = sound + behind * sound.std() * 10 ** (-uniform(8, 35) / 20)
    labels = utterance.labels.at((torch.arange(before + count + after) - before) * own / count)
    features = encoded(sound * 10 ** uniform(-2.5, -1), LIVE_STEPS if live else LONGEST)
    return SpeechView(*[*labels.tensors(), features.bfloat16(), _speaking(voice)])


def _speaking(voice: Tensor) -> Tensor:
    level = voice.view(-1, STEP).std(1)
    audible = functional.pad((level >= _AUDIBLE * level.max()).float(), (_LONG_PAUSE, _LONG_PAUSE))
    nearness = smoothstep(torch.arange(-_LONG_PAUSE, _LONG_PAUSE + 1.0).abs(), _LONG_PAUSE, _SHORT_PAUSE)
    return (audible.unfold(0, len(nearness), 1) * nearness).amax(1)
