"""Self-reenactment: a clip drives its own first frame, and the result is compared with the clip."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

import animator
from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.media import VideoReader, VideoWriter, write_photo
from animator.training.data.corpus import Split, clips
from benchmarks.footage import read_pictures, read_result
from benchmarks.judge import Face, TruthCache, face_in_result
from benchmarks.likeness import Scores, average, compare, mouth_change, skin_tone
from benchmarks.options import SETTINGS, data_options
from benchmarks.pictures import Picture, resized
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import Strip, telling_frames, tile, write_sheets

JUDGED_SIDE = 256
JUDGED_FRAMES = slice(8, None, 8)

STUDIO = ("mead-", "ravdess-")  # sharp clips of strong expressions, from a still camera
FROZEN = "frozen"
ANIMATED: dict[str, dict[str, Any]] = {
    "warp": {"motion": "absolute", "renderer": "warp"},
    "hybrid": {"motion": "absolute", "renderer": "hybrid"},
    "no-detail": {"motion": "absolute", "renderer": "hybrid", "detail": False},
    "cvae": {"motion": "absolute", "renderer": "cvae"},
    "relative": {"motion": "relative", "renderer": "hybrid"},
}
VARIANTS = (FROZEN, *ANIMATED)


@dataclass(frozen=True)
class ClipScores:
    clip: str
    scores: Scores
    frames_scored: int
    frames_without_face_in_truth: int
    frames_without_face_in_result: int


def judged(pictures: Sequence[Picture]) -> list[Picture]:
    return [resized(picture, JUDGED_SIDE) for picture in pictures[JUDGED_FRAMES]]


def score_clip(
    name: str, results: Sequence[Picture], truths: Sequence[Picture], true_faces: Sequence[Face | None]
) -> ClipScores:
    scores, missed = [], 0
    for result, truth, true_face in zip(results, truths, true_faces, strict=True):
        if true_face:
            face = face_in_result(result, true_face)
            missed += not face.detected
            scores.append(compare(result, truth, face.points, true_face.points))
    return ClipScores(name, average(scores), len(scores), len(truths) - len(scores), missed)


def summarise(rows: Sequence[ClipScores]) -> dict[str, float]:
    scored = [row.scores for row in rows if row.frames_scored]
    return {
        **average(scored),
        "clips_scored": len(scored),
        "frames_scored": sum(row.frames_scored for row in rows),
        "frames_without_face_in_truth": sum(row.frames_without_face_in_truth for row in rows),
        "frames_without_face_in_result": sum(row.frames_without_face_in_result for row in rows),
    }


def flicker(results: Sequence[Picture], truths: Sequence[Picture], true_faces: Sequence[Face | None]) -> float:
    """The mouth's change into each judged frame from the one before, over the truth's."""

    def total(pictures: Sequence[Picture]) -> float:
        steps = zip(judged([pictures[0], *pictures[:-1]]), judged(pictures), true_faces, strict=True)
        return sum(mouth_change(before, after, face.points) for before, after, face in steps if face)

    return total(results) / total(truths)


def gains_by_skin_tone(
    rows: Sequence[ClipScores], frozen: Sequence[ClipScores], tones: dict[str, list[tuple[str, float]]]
) -> Scores:
    """PSNR over the frozen source's. `tones` holds each person's clips, with the skin tone in each."""
    pairs = zip(rows, frozen, strict=True)
    gains = {row.clip: row.scores["psnr"] - still.scores["psnr"] for row, still in pairs if row.frames_scored}
    people = sorted(tones.values(), key=lambda seen: np.mean([tone for _, tone in seen]))
    thirds = zip(("darkest", "middle", "lightest"), np.array_split(np.arange(len(people)), 3), strict=True)
    clips_of = {name: [clip for index in third for clip, _ in people[index]] for name, third in thirds if len(third)}
    return {
        name: float(np.mean([gains[clip] for clip in named])) for name, named in ({"all": gains} | clips_of).items()
    }


def freeze(clip: Path, output: Path) -> None:
    """Frame 0 held for the clip's length, through the same encoder as the other variants."""
    with VideoReader(clip) as reader:
        info, frames = reader.info, list(reader.batches(1))
    with VideoWriter(output, width=info.width, height=info.height, frame_rate=info.frame_rate) as writer:
        for frame in frames:
            writer.write(Frames(frames[0].pixels, frame.times))


def render(clip: Path, variant: str, folder: Path) -> Path:
    """The renderer gets a photo and a motion file, and so cannot see the pixels that it is judged against."""
    source, motion, output = folder / "source.png", folder / "clip.motion.npz", folder / f"{variant}.mp4"
    if variant == FROZEN:
        freeze(clip, output)
        return output
    if not motion.exists():
        with VideoReader(clip) as reader:
            write_photo(source, next(reader.batches(1)).pixels[0])
        animator.track(clip, motion)
    animator.animate(source, motion, output, **ANIMATED[variant])
    return output


def strips_of(
    name: str, truths: Sequence[Picture], faces: Sequence[Face | None], results: dict[str, list[Picture]]
) -> list[Strip]:
    """Results are cropped like the truth, so that a misplaced head shows. The source stands for the frozen one."""
    return [
        [
            tile(truths[0], faces[0] or face, name),
            tile(truths[index], face, f"truth {index}: {reason}"),
            *(tile(frames[index], face, variant) for variant, frames in results.items() if variant != FROZEN),
        ]
        for reason, index, face in telling_frames(faces)
    ]


def parse_variants(named: Sequence[str]) -> list[str]:
    chosen = {variant for each in named for variant in each.split(",")}
    if unknown := chosen - set(VARIANTS):
        raise click.UsageError(f"No such variant: {', '.join(sorted(unknown))}. Choose from {', '.join(VARIANTS)}.")
    return [variant for variant in VARIANTS if variant in chosen]


@click.command(help=__doc__, context_settings={**SETTINGS, "allow_extra_args": True})
@data_options
@click.option("--variants", default=",".join(VARIANTS), help="One or more, with commas or spaces between.")
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, variants: str) -> None:
    rows: dict[str, list[ClipScores]] = {
        variant: [] for variant in parse_variants([variants, *click.get_current_context().args])
    }
    chosen = clips(data, split)[:limit]
    folder = fresh_folder(out, f"self-reenactment-{split}")
    truth_cache = TruthCache(cache)
    strips: list[Strip] = []
    failures: list[str] = []
    tones: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for number, clip in enumerate(chosen, 1):
        name = f"{clip.path.parent.name}-{clip.path.stem}"
        progress(number, len(chosen), name)
        truths = read_pictures(clip.path)
        clip_folder = fresh_folder(folder, name)
        try:
            results = {each: read_result(render(clip.path, each, clip_folder), len(truths)) for each in rows}
        except AnimatorError as error:  # The clip leaves every variant, so that their figures stay comparable.
            failures.append(f"{name}: {error}")
            continue
        judged_truths = judged(truths)
        judged_faces = truth_cache.faces(judged_truths)
        for variant, pictures in results.items():
            rows[variant].append(score_clip(name, judged(pictures), judged_truths, judged_faces))
            if any(judged_faces):
                rows[variant][-1].scores["mouth_change"] = flicker(pictures, truths, judged_faces)
        if seen := [
            skin_tone(each, face.points) for each, face in zip(judged_truths, judged_faces, strict=True) if face
        ]:
            tones[clip.identity].append((name, float(np.median(seen))))
        strips += strips_of(name, truths, truth_cache.faces(truths), results)
    write_sheets(strips, folder)
    summary = {"split": split, "clips": len(chosen), "variants": {each: summarise(rows[each]) for each in rows}}
    summary["studio_clips"] = {
        each: summarise([row for row in rows[each] if row.clip.startswith(STUDIO)]) for each in rows
    }
    if FROZEN in rows and tones:
        animated = (each for each in rows if each != FROZEN)
        summary["gain_by_skin_tone"] = {each: gains_by_skin_tone(rows[each], rows[FROZEN], tones) for each in animated}
    publish(folder, summary, failures, per_clip={each: [asdict(row) for row in rows[each]] for each in rows})


if __name__ == "__main__":
    main()
