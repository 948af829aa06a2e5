"""Recordings of speech, with the lip movement that was filmed or the phonemes that are known."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.core.errors import AnimatorError
from animator.face import openness
from animator.face.fit import FaceFit
from animator.formats.tables import TextTable, parse_number
from animator.media.sound_reader import SoundReader
from animator.media.video_reader import VideoReader
from animator.models.speech import SHAPES
from animator.models.whisper import LONGEST, STEP, STEP_RATE, load_speech_encoder
from animator.ops.curves import interpolate
from animator.runtime.devices import choose_compute
from animator.training.data import corpus
from animator.training.data.takes import Take

PHONEMES = ".phonemes.csv"
CLOSED, OPEN = 1, 2
_KINDS = dict.fromkeys("pbm", CLOSED) | dict.fromkeys("aæɑɛʌɔ", OPEN)  # noqa: RUF001, as they are IPA
_SHORTEST = STEP_RATE  # steps
_MOOD_STEPS = 75  # what lasts longer than this is the speaker's mood, and no part of a sound
_USUAL_SIZE = 0.09  # the root mean square of the gap in speech, in eye spans
_LEAST_SPREAD = 0.012  # of the gap, in eye spans; a stiller mouth is not speaking


@dataclass(frozen=True)
class LipLabels(Batch):
    """What the mouth does in each step of a sound. Whatever is unknown is zero."""

    gaps: Tensor  # (steps, 9) in eye spans
    expression: Tensor  # (steps, SHAPES) as in `LipReading`
    is_filmed: Tensor  # (steps,) 1 where those two are known
    phonemes: Tensor  # (steps,) CLOSED or OPEN, by what the sound needs of the lips

    @classmethod
    def unknown(cls, count: int) -> "LipLabels":
        """Return labels that say nothing."""
        return cls(torch.zeros(count, 9), torch.zeros(count, SHAPES), torch.zeros(count), torch.zeros(count))

    def at(self, steps: Tensor) -> "LipLabels":
        """Return the labels at any fractional steps. Those outside the sound are unknown."""
        known, inside = torch.arange(len(self)), (steps >= 0) & (steps <= len(self) - 1)
        gaps, expression, is_filmed = (interpolate(steps, known, each) for each in self.tensors()[:3])
        phonemes = self.phonemes[steps.round().long().clamp(0, len(self) - 1)]
        return LipLabels(gaps, expression, is_filmed.floor() * inside, phonemes * inside)


@dataclass(frozen=True)
class Utterance:
    """One person's sound, in whole steps, and its labels."""

    name: str
    identity: str
    samples: Tensor
    labels: LipLabels


def encoded(samples: Tensor, longest: int = LONGEST) -> Tensor:
    """Return the speech encoder's features for a sound of any length, heard in even pieces of up to `longest` steps."""
    pieces = samples.view(-1, STEP).tensor_split(-(-len(samples) // (longest * STEP)))
    with torch.no_grad(), torch.autocast("cpu", enabled=choose_compute("cpu").dtype == torch.bfloat16):
        return torch.cat([load_speech_encoder()(each.flatten()) for each in pieces]).float()


def filmed(takes: list[Take]) -> list[Utterance]:
    """Return the takes that have sound and a moving mouth."""
    found = []
    for take in track([each for each in takes if each.is_clip], "Reading the sound"):
        assert isinstance(take.origin, corpus.Clip)
        try:
            samples, start = _read(take.origin.path)
        except AnimatorError as error:
            logging.getLogger(__name__).warning("Left out: %s", error)
            continue
        steps = (_frame_times(take.origin.path)[take.frames] - start).float() * STEP_RATE
        first, last = max(int(steps[0].ceil()), 0), min(int(steps[-1]), len(samples) // STEP)
        if last - first >= _SHORTEST:
            labels = _labels(FaceFit.from_points(take.points), steps, torch.arange(first, last).float())
            if labels.gaps[:, 4].std() > _LEAST_SPREAD:
                found.append(Utterance(take.name, take.identity, samples[first * STEP : last * STEP], labels))
    return found


def transcribed(root: Path) -> list[Utterance]:
    """Return each VOICE_anything.wav that has a table of phonemes beside it."""
    found = []
    for table in sorted(root.rglob(f"[!.]*{PHONEMES}")):
        samples, _ = _read(path := table.with_name(table.name.removesuffix(PHONEMES) + ".wav"))
        labels = LipLabels.unknown(len(samples) // STEP)
        for start, end, phoneme in read_phonemes(table):
            labels.phonemes[round(start * STEP_RATE) : round(end * STEP_RATE) + 1].clamp_(min=_KINDS.get(phoneme, 0))
        found.append(Utterance(path.name, path.stem.partition("_")[0], samples[: len(labels) * STEP], labels))
    return found


def read_phonemes(table: Path) -> list[tuple[float, float, str]]:
    """Return each phoneme's start and end in seconds, and its IPA symbol."""
    try:
        rows = (cells for _, cells in TextTable(table, ["start", "end", "phoneme"]))
        return [(parse_number(row["start"]), parse_number(row["end"]), row["phoneme"]) for row in rows]
    except (KeyError, ValueError) as error:
        raise AnimatorError(f"{table} needs a start, an end and a phoneme in each row. Correct it.") from error


def _read(path: Path) -> tuple[Tensor, float]:
    with SoundReader(path) as reader:
        return torch.cat(list(reader.pieces())), reader.start


def _frame_times(path: Path) -> Tensor:
    with VideoReader(path) as reader:
        return torch.cat([batch.times for batch in reader.batches(16)])


def _labels(faces: FaceFit, steps: Tensor, wanted: Tensor) -> LipLabels:
    closed = openness.with_lip_gaps(faces.frontal, torch.zeros(()), faces.model.jaw)
    expression = interpolate(wanted, steps, faces.model.expression(closed, closed.mean(0))[:, :SHAPES])
    padded = functional.pad(expression.T, [_MOOD_STEPS // 2] * 2, "reflect")
    expression = expression - functional.avg_pool1d(padded, _MOOD_STEPS, 1).T
    is_near = (wanted[:, None] - steps).abs().amin(1) <= 2  # the face may be lost for a while
    gaps = interpolate(wanted, steps, faces.lip_gaps.clamp(min=0))
    # Some people open their mouths twice as wide as others, and their voices do not tell.
    gaps = gaps * (_USUAL_SIZE / gaps[:, 4].square().mean().sqrt()).clamp(0.5, 2)
    return replace(LipLabels.unknown(len(wanted)), gaps=gaps, expression=expression, is_filmed=is_near.float())
