"""Synthetic speech with the time of each phoneme, from Piper's public-domain voices. It needs piper-tts[alignment].

As a command, it writes training data for `animate train speech`. `benchmarks.speech` uses another voice and text.
"""

import csv
import re
import wave
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

import click
import numpy as np

from animator.runtime.downloads import hub_file
from benchmarks.options import FOLDER, SETTINGS

VOICES = {"ljspeech": "en_US-ljspeech-medium", "john": "en_US-john-medium", "cori": "en_GB-cori-high"}
TRAINING_VOICES = "ljspeech", "john"
LONG, STRESSES, VOWELS, STOPS = "ː", "ˈˌ", "aæɑɛʌɔɪiuəoe", "pbtdkɡ"  # noqa: RUF001, as they are IPA
MOST_LAG = 0.1


def speak(voice: str, sentences: Iterable[str], folder: Path) -> list[Path]:
    """Write VOICE_N.wav and VOICE_N.phonemes.csv for each sentence, and return the sound files."""
    import onnxruntime
    from piper import PiperVoice

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_seed(0)
    name = f"en/{VOICES[voice].replace('-', '/')}/{VOICES[voice]}.onnx"
    model, settings = (hub_file("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json"))
    speaker, paths = PiperVoice.load(model, settings, include_alignments=True), []
    spoken = [said for sentence in sentences for said in speaker.synthesize(sentence, include_alignments=True)]
    lag = _lag(spoken)
    click.echo(f"The phonemes of {voice} are moved {lag * 1000:.0f} ms earlier.", err=True)
    folder.mkdir(parents=True, exist_ok=True)
    for number, said in enumerate(spoken):
        paths.append(path := folder / f"{voice}_{number:03}.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, said.sample_rate, 0, "NONE", ""))
            file.writeframes(said.audio_int16_bytes)
        with path.with_suffix(".phonemes.csv").open("w", newline="", encoding="utf-8") as table:
            rows = (
                (f"{max(start - lag, 0):.3f}", f"{max(end - lag, 0):.3f}", name) for start, end, name in _phonemes(said)
            )
            csv.writer(table).writerows([("start", "end", "phoneme"), *rows])
    return paths


def _phonemes(said: Any) -> list[tuple[float, float, str]]:
    """Each phoneme's start and end as Piper gives them, with the marks of its stress and its length."""
    # A blank stands between any two symbols, and each of them gets half of it.
    lengths = np.asarray(said.phoneme_id_samples) / said.sample_rate
    edges, found = (lengths.cumsum() - lengths / 2)[1::2], list[tuple[float, float, str]]()
    for start, end, name in zip(edges[:-1], edges[1:], said.phonemes, strict=True):
        if found and (name == LONG or found[-1][2] in STRESSES):
            start, _, earlier = found.pop()
            name = earlier if name == LONG else name
        found.append((start, end, name))
    return found


def _lag(spoken: list[Any]) -> float:
    """By how many seconds a voice's times are late: the shift that makes its stops quietest beside its vowels."""

    def level(names: str, lag: float) -> float:
        spans = (
            said.audio_float_array[round((start - lag) * said.sample_rate) : round((end - lag) * said.sample_rate)]
            for said in spoken
            for start, end, name in _phonemes(said)
            if name in names and start > MOST_LAG
        )
        return float(np.mean([np.log(span.std() + 1e-3) for span in spans]))

    return float(max(np.arange(-MOST_LAG, MOST_LAG, 0.005), key=lambda lag: level(VOWELS, lag) - level(STOPS, lag)))


@click.command(context_settings=SETTINGS)
@click.argument("folder", type=FOLDER)
@click.argument("texts", type=click.Path(exists=True, dir_okay=False, path_type=Path), nargs=-1, required=True)
@click.option("--count", type=click.IntRange(min=1), default=40, help="Sentences for each voice.")
def main(folder: Path, texts: tuple[Path, ...], count: int) -> None:
    """Write sentences of random words from TEXTS into FOLDER."""
    words = sorted({word for text in texts for word in re.findall(r"(?<= )[a-z]{2,}(?= )", text.read_text("utf-8"))})
    for voice in TRAINING_VOICES:
        random = Random(voice)
        speak(voice, (" ".join(random.sample(words, 8)) + "." for _ in range(count)), folder)


if __name__ == "__main__":
    main()
