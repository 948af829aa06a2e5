"""Emotions: whether each one's main action units rise at every level, and how evenly the picture changes."""

from itertools import islice
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
import torch

import animator
from animator import media
from animator.analysis.estimator import UnitEstimator
from animator.core.batches import single_frame
from animator.face.action_units import CODES
from animator.training.data.corpus import Portrait, Split, portraits
from benchmarks.judge import Array
from benchmarks.options import SETTINGS, data_options
from benchmarks.report import fresh_folder, progress, publish

LEVELS = 0.2, 0.4, 0.6, 0.8, 1.0
FACES = 20
TILE_SIDE = 224
MAIN_UNITS = {  # the cores of FACS's prototypes
    "happy": ("AU06", "AU12"),
    "sad": ("AU01", "AU04", "AU15"),
    "angry": ("AU04", "AU07", "AU23"),
    "surprised": ("AU01", "AU02", "AU05", "AU26"),
    "afraid": ("AU01", "AU04", "AU05", "AU20"),
    "disgusted": ("AU09", "AU10"),
    "contemptuous": ("AU12", "AU14"),
}


def faces_of(data: Path, split: Split, count: int) -> dict[str, list[Portrait]]:
    """The first London people at rest, and as many ordinary photos, most of which smile."""
    photos = sorted(portraits(data, split), key=lambda photo: photo.key)
    neutral = (each for each in photos if each.key.endswith("_neutral_front"))
    ordinary = (each for each in photos if each.key.startswith("ffhq_"))
    return {"neutral": list(islice(neutral, count // 2)), "ordinary": list(islice(ordinary, count - count // 2))}


@torch.no_grad()
def graded(photo: Portrait, judge: UnitEstimator, folder: Path) -> tuple[Array, Array]:
    """(emotions, 6, 17) raw scores from level 0 on, and (emotions, 5) mean changes in the pixels between levels."""
    picture = media.decode_photo(photo.data, photo.key).numpy()
    portrait = animator.Animator(picture)
    rows = np.array([[picture, *(portrait.edit(emotion={name: level}) for level in LEVELS)] for name in MAIN_UNITS])
    sheet = np.vstack(
        [np.hstack([cv2.resize(each, (TILE_SIDE,) * 2, None, 0, 0, cv2.INTER_AREA) for each in row]) for row in rows]
    )
    media.write_photo(folder / f"{photo.key}.png", torch.from_numpy(sheet))

    def score(each: Array) -> Array:
        return judge.read_photo(single_frame(torch.from_numpy(each))).scores[0].double().numpy()

    rest = score(picture)
    scores = np.array([[rest, *map(score, row[1:])] for row in rows])
    return scores, np.abs(np.diff(rows.astype(np.int16), axis=1)).mean((2, 3, 4))


def summarise(scores: Array, steps: Array) -> dict[str, Any]:
    """Shares of the faces, from what `graded` gave for each."""
    figures = {}
    for number, (name, units) in enumerate(MAIN_UNITS.items()):
        rises = np.diff(scores[:, number][..., list(map(CODES.index, units))], axis=1)
        figures[name] = {
            "every_unit_rises": float((rises > 0).all((1, 2)).mean()),
            "their_mean_rises": float((rises.mean(2) > 0).all(1).mean()),
            **{unit: float(share) for unit, share in zip(units, (rises > 0).all(1).mean(0), strict=True)},
            "largest_step_over_smallest": float(np.median(steps[:, number].max(1) / steps[:, number].min(1))),
        }
    return figures


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path) -> None:
    folder, judge = fresh_folder(out, f"emotions-{split}"), UnitEstimator(torch.device("cpu"))
    summary, details = {}, {}
    for kind, photos in faces_of(data, split, limit or FACES).items():
        results = []
        for number, photo in enumerate(photos, 1):
            progress(number, len(photos), photo.key)
            results.append(graded(photo, judge, folder))
        scores, steps = map(np.array, zip(*results, strict=True))
        summary[kind] = {"faces": len(photos), **summarise(scores, steps)}
        details[f"{kind}_scores"] = np.nan_to_num(scores).round(3).tolist()
    publish(folder, summary, [], **details)


if __name__ == "__main__":
    main()
