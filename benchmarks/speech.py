"""Speech: whether portraits' lips follow unseen speakers' voices, meet on p, b and m, and rest in silence."""

import sys
import time
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import animator
from animator.core.limits import SAMPLE_RATE
from animator.core.options import TimeRange
from animator.drivers.opening import open_driver
from animator.drivers.speech import FRAME_RATE
from animator.media import VideoReader
from animator.media.sound_reader import SoundReader
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup
from animator.training.data.corpus import Split, clips, portraits
from animator.training.data.speech_data import read_phonemes
from benchmarks.footage import read_pictures
from benchmarks.judge import Array, Face, TruthCache, find_face
from benchmarks.options import SETTINGS, data_options
from benchmarks.pairs import Pair, pair_up
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.signals import pooled_agreement, read_signals
from benchmarks.stopwatch import measure
from benchmarks.synthetic_speech import speak

LONGEST_SECONDS = 12  # of a clip
MOST_OFFSET = 3  # frames
SIZE = 320  # of the results
NOISE_DECIBELS = 15
MEETING = 0.015  # eye spans above the same face's shut lips, which is about a pixel
TEST_VOICE = "cori"  # it is not trained on
SENTENCES = (
    "My brother bought a map of the old harbour.",
    "Please pass the pepper and the butter to Mary.",
    "The baby was asleep upstairs by midnight.",
    "Most people remember a happy summer at home.",
    "A big brown bear came across the empty camp.",
    "Perhaps we should open the box tomorrow morning.",
    "The number of apples in the basket may be small.",
    "Her family kept a pair of rabbits behind the barn.",
    "Nobody expected him to speak about the problem.",
    "Put the lamp on the table, beside my paper.",
)


def read_sound(path: Path) -> tuple[Array, float]:
    with SoundReader(path) as reader:
        return torch.cat(list(reader.pieces())).double().numpy(), reader.start


def write_sound(path: Path, samples: Array) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples / max(np.abs(samples).max(), 1) * 32767).astype("<i2").tobytes())
    return path


def sound_of(clip: Path) -> Array:
    """A clip's sound from its first frame on."""
    samples, start = read_sound(clip)
    with VideoReader(clip) as reader:
        lead = round((start - next(reader.batches(1)).times.item()) * SAMPLE_RATE)
    return np.pad(samples, (max(lead, 0), 0))[max(-lead, 0) :][: LONGEST_SECONDS * SAMPLE_RATE]


def judged_gaps(faces: Sequence[Face | None]) -> Array:
    """dlib's lip gap in each frame, or NaN where it sees no face."""
    return read_signals(np.array([face.points if face else np.full((68, 2), np.nan) for face in faces]))["mouth"]


def rendered_gaps(portrait: animator.Animator, sound: Path) -> Array:
    return judged_gaps(
        [find_face(each) for each in read_pictures(portrait.write(sound, sound.with_suffix(".mp4")).path)]
    )


def at_best_offset(truth: Array, result: Array) -> dict[str, float]:
    """The agreement at the offset that suits the clip best. A positive one means that the result is late."""
    count, tried = min(len(truth), len(result)), []
    for offset in range(-MOST_OFFSET, MOST_OFFSET + 1):
        pair = np.stack(
            [truth[max(-offset, 0) : count - max(offset, 0)], result[max(offset, 0) : count + min(offset, 0)]]
        )
        pair = pair[:, np.isfinite(pair).all(0)]
        tried.append({**pooled_agreement([pair[0]], [pair[1]]), "offset": offset})
    return max(tried, key=lambda each: each["correlation"])


def prepared(pair: Pair, folder: Path, weights: Path | None) -> animator.Animator:
    (source := folder / f"{pair.source.key}.webp").write_bytes(pair.source.data)
    return animator.Animator(source, size=SIZE, weights=weights)


def follow(pair: Pair, folder: Path, cache: TruthCache, weights: Path | None) -> dict[str, dict[str, float]]:
    clip, name = pair.driver.path, pair.driver.path.stem
    truth = judged_gaps(cache.faces(read_pictures(clip)[: LONGEST_SECONDS * FRAME_RATE]))
    if np.isfinite(truth).mean() < 0.5:
        return {}
    clean, portrait = sound_of(clip), prepared(pair, folder, weights)
    noise = np.random.default_rng(0).normal(0, clean.std() * 10 ** (-NOISE_DECIBELS / 20), len(clean))
    sounds = {"clean": clean, "noisy": clean + noise}
    files = {kind: write_sound(folder / f"{name}-{kind}.wav", samples) for kind, samples in sounds.items()}
    return {kind: at_best_offset(truth, rendered_gaps(portrait, path)) for kind, path in files.items()}


def closures(portrait: animator.Animator, folder: Path) -> dict[str, float]:
    """How often the drawn lips meet midway through p, b and m, and through open vowels. And their gap in silence."""
    starts, pieces, phonemes = [SAMPLE_RATE], [np.zeros(SAMPLE_RATE)], []
    for path in speak(TEST_VOICE, SENTENCES, folder / "synthetic"):
        lead = starts[-1] / SAMPLE_RATE
        phonemes += [
            (lead + start, lead + end, name) for start, end, name in read_phonemes(path.with_suffix(".phonemes.csv"))
        ]
        pieces += [read_sound(path)[0], np.zeros(SAMPLE_RATE // 4)]
        starts.append(sum(map(len, pieces)))
    sound = write_sound(folder / "synthetic.wav", np.concatenate([*pieces, np.zeros(2 * SAMPLE_RATE)]))
    gaps = rendered_gaps(portrait, sound)
    silent = np.concatenate([gaps[: FRAME_RATE // 2], gaps[-3 * FRAME_RATE // 2 :]])

    def met(names: str) -> list[bool]:
        middles = [round((start + end) / 2 * FRAME_RATE) for start, end, name in phonemes if name and name in names]
        return [bool(gaps[frame] <= np.nanmedian(silent) + MEETING) for frame in middles]

    shares = {"p_b_m": float(np.mean(met("pbm"))), "open_vowels": float(np.mean(met("aæɑ")))}  # noqa: RUF001
    return shares | {
        "count": len(met("pbm")),
        "silent_gap": float(np.nanmedian(silent)),
        "silent_spread": float(np.nanstd(silent)),
    }


def cpu_seconds_a_minute(driver: Path) -> float:
    """The processor time to read a driver, once its models are loaded."""

    def read(excerpt: TimeRange) -> float:
        with Pipeline() as pipeline, torch.no_grad():
            stream = open_driver(driver, TrackerSetup(choose_compute("cpu", "fp32")), excerpt).start(pipeline)
            return sum(map(len, stream.batches)) / float(stream.frame_rate)

    read(TimeRange(end=1))
    began, seconds = time.process_time(), read(TimeRange())
    return (time.process_time() - began) * 60 / seconds


def peak_memory_mb(voice: Array, folder: Path) -> dict[str, float]:
    """The peak memory of `animate track` on a minute of speech, and on an hour."""
    peaks = {}
    for name, seconds in ("minute", 60), ("hour", 3600):
        sound = write_sound(folder / f"{name}.wav", np.resize(voice.astype(np.float32), seconds * SAMPLE_RATE))
        command = [sys.executable, "-m", "animator", "track", sound, "--no-detail", "-o", folder / f"{name}.motion.npz"]
        peaks[name] = measure(command).peak_memory_mb
    return peaks


def medians(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.median([row[name] for row in rows])) for name in rows[0]}


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--weights", type=click.Path(exists=True, path_type=Path), help="In place of the shipped speech model.")
@click.option("--part", "parts", type=click.Choice(["follow", "closures", "speed", "memory"]), multiple=True)
def main(
    data: Path, split: Split, limit: int | None, cache: Path, out: Path, weights: Path | None, parts: Sequence[str]
) -> None:
    pairs = pair_up(clips(data / "speech", split), portraits(data, split))[:limit]
    folder, per_clip = fresh_folder(out, "-".join(["speech", split, *parts])), {}
    summary: dict[str, Any] = {"split": split}
    if "follow" in parts or not parts:
        for number, pair in enumerate(pairs, 1):
            progress(number, len(pairs), pair.driver.path.name)
            per_clip[pair.driver.path.name] = follow(pair, folder, TruthCache(cache), weights)
        scored = list(filter(None, per_clip.values()))
        summary |= {"clips": len(pairs), "clips_in_which_dlib_sees_a_face": len(scored)}
        summary |= {kind: medians([each[kind] for each in scored]) for kind in scored[0]}
        heard = [
            each for pair in pairs if (each := per_clip[pair.driver.path.name]) and sound_of(pair.driver.path).any()
        ]
        summary["with_sound"] = {"clips": len(heard)} | {
            kind: medians([each[kind] for each in heard]) for kind in heard[0]
        }
    if "closures" in parts or not parts:
        summary["closures"] = closures(prepared(pairs[0], folder, weights), folder)
    if "speed" in parts or not parts:
        clip = max((pair.driver.path for pair in pairs), key=lambda path: path.stat().st_size)
        drivers = {"speech": write_sound(folder / "long.wav", read_sound(clip)[0]), "video": clip}
        summary["cpu_seconds_a_minute"] = {name: cpu_seconds_a_minute(path) for name, path in drivers.items()}
    if "memory" in parts:
        summary["peak_memory_mb"] = peak_memory_mb(sound_of(pairs[0].driver.path), folder)
    publish(folder, summary, [], per_clip=per_clip)


if __name__ == "__main__":
    main()
