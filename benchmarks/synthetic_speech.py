"""Synthetic speech with the time of each phoneme, from Piper's public-domain voices. It needs piper-tts[alignment].

As a command, it writes training data for `animate train speech`. `benchmarks.speech` uses another voice and text.
"""

import csv
import re
import wave
from collections.abc import Iterable
from pathlib import Path
from random import Random

import click
import numpy as np

from animator.runtime.downloads import hub_file
from benchmarks.options import FOLDER, SETTINGS

VOICES = {"ljspeech": "en_US-ljspeech-medium", "john": "en_US-john-medium", "cori": "en_GB-cori-high"}
TRAINING_VOICES = "ljspeech", "john"


def speak(voice: str, sentences: Iterable[str], folder: Path) -> list[Path]:
    """Write VOICE_N.wav and VOICE_N.phonemes.csv for each sentence, and return the sound files."""
    import onnxruntime
    from piper import PiperVoice

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_seed(0)
    name = f"en/{VOICES[voice].replace('-', '/')}/{VOICES[voice]}.onnx"
    model, settings = (hub_file("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json"))
    speaker, paths = PiperVoice.load(model, settings, include_alignments=True), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, sentence in enumerate(sentences):
        (said,) = speaker.synthesize(sentence, include_alignments=True)
        paths.append(path := folder / f"{voice}_{number:03}.wav")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, said.sample_rate, 0, "NONE", ""))
            file.writeframes(said.audio_int16_bytes)
        # A blank stands between any two phonemes, and each of them gets half of it.
        lengths = np.asarray(said.phoneme_id_samples) / said.sample_rate
        edges = (lengths.cumsum() - lengths / 2)[1::2].round(3)
        with path.with_suffix(".phonemes.csv").open("w", newline="", encoding="utf-8") as table:
            rows = zip(edges[:-1], edges[1:], said.phonemes, strict=True)
            csv.writer(table).writerows([("start", "end", "phoneme"), *rows])
    return paths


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
