"""Edited videos against their originals, where eyes look in portraits, and action units in single photos."""

from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import animator
from animator import media
from animator.analysis.estimator import UnitEstimator
from animator.core.batches import single_frame
from animator.face.action_units import CODES
from animator.face.fit import FaceFit
from animator.tracking import Tracker
from animator.training.data.action_unit_data import read_labels
from animator.training.data.corpus import Portrait, Split, clips, portraits
from benchmarks.footage import read_pictures, read_result
from benchmarks.judge import Array, TruthCache, face_in_result
from benchmarks.options import SETTINGS, data_options
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.signals import pooled_agreement, read_signals

PARTS = "video", "gaze", "photos"
STRIDE = 2  # frames between those that dlib reads
GAZE_PHOTOS, UNIT_PHOTOS = 400, 150
REWEIGHTINGS = 20


def edited_videos(videos: list[Path], truths: TruthCache, folder: Path) -> dict[str, Any]:
    """How near each comes back with no slider, and how well its lips and lids follow under `smile=0.5`."""
    errors, signals = [], []
    for number, video in enumerate(videos, 1):
        progress(number, len(videos), video.name)
        own = read_pictures(video)
        same = read_result(animator.edit(video, folder / video.stem).path, len(own))
        errors.append(np.mean([np.square((a.astype(float) - b) / 255).mean() for a, b in zip(own, same, strict=True)]))
        smiling = read_result(animator.edit(video, folder / f"{video.stem}.mp4", smile=0.5).path, len(own))
        pairs = zip(truths.faces(own[::STRIDE]), smiling[::STRIDE], strict=True)
        points = np.array([(face.points, face_in_result(result, face).points) for face, result in pairs if face])
        if len(points):
            signals.append([read_signals(each) for each in points.swapaxes(0, 1)])
    lips = [pooled_agreement([before["mouth"]], [after["mouth"]])["correlation"] for before, after in signals]
    return {
        "clips": len(signals),
        "least_psnr_with_no_slider": float(-10 * np.log10(max(*errors, 1e-10))),
        **{
            name: pooled_agreement(*zip(*((a[name], b[name]) for a, b in signals), strict=True))
            for name in ("mouth", "eyes")
        },
        "median_mouth_correlation": float(np.median(lips)),
        "least_mouth_correlation": min(lips),
        "widening": float(np.mean([(after["smile"] - before["smile"]).mean() for before, after in signals])),
    }


def camera_gaze(photos: list[Portrait]) -> dict[str, Any]:
    """Where irises lie against the sines of yaw and pitch. Most portraits look at the camera; the rest count less."""
    seen = Tracker(torch.device("cpu")).locate_centred(torch.stack([media.decode_photo(p.data, p.key) for p in photos]))
    faces, figures = FaceFit.from_points(seen.points[seen.found]), {}
    for name, sines, gaze in zip(
        ("across", "down"), faces.head.angles.sin().T.numpy(), faces.gaze.T.numpy(), strict=False
    ):
        weights = np.ones(len(gaze))
        for _ in range(REWEIGHTINGS):
            line = np.polyfit(sines, gaze, 1, w=weights)
            spread = 1.5 * np.median(np.abs(errors := gaze - np.polyval(line, sines)))
            weights = 1 / (1 + (errors / spread / 2) ** 2)
        figures[name] = {"ahead": float(line[1]), "per_sine": float(line[0]), "spread": float(spread)}
    return figures


def photo_units(photos: list[Portrait], labels: dict[tuple[str, int], list[float]]) -> dict[str, float]:
    """Each unit's correlation with OpenFace over photos of different people, with no neutral photo."""
    judge, photos = UnitEstimator(torch.device("cpu")), [each for each in photos if (each.key, 0) in labels]
    frames = (single_frame(media.decode_photo(each.data, each.key)) for each in photos)
    ours = judge.calibrate_photos(torch.cat([judge.read_photo(each).scores for each in frames]).double().numpy(), None)
    found = np.isfinite(ours[:, 0])
    theirs: Array = np.array([labels[each.key, 0] for each in photos])[found]
    columns = zip(CODES, ours[found].T, theirs.T, strict=True)
    return {"photos": len(theirs)} | {code: np.corrcoef(a, b)[0, 1] for code, a, b in columns if a.std() * b.std() > 0}


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@torch.no_grad()
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, parts: tuple[str, ...]) -> None:
    folder, summary = fresh_folder(out, f"edits-{split}"), dict[str, Any]()

    def ordinary(count: int) -> list[Portrait]:
        return list(islice((each for each in portraits(data, split) if each.key.startswith("ffhq_")), count))

    if "video" in parts:
        first_of_each = {clip.identity: clip.path for clip in reversed(clips(data, split))}
        summary["video"] = edited_videos(sorted(first_of_each.values())[:limit], TruthCache(cache), folder)
    if "gaze" in parts:
        summary["gaze"] = camera_gaze(ordinary(GAZE_PHOTOS))
    if "photos" in parts:
        summary["photos"] = photo_units(ordinary(UNIT_PHOTOS), read_labels(data))
    publish(folder, summary, [])


if __name__ == "__main__":
    main()
