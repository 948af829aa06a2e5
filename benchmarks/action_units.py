"""Action units: how well the estimator agrees with OpenFace's tables, on people that it was not trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import animator
from animator.analysis.agreement import pooled_correlation
from animator.analysis.table import Floats
from animator.core.errors import AnimatorError
from animator.face.action_units import CODES, CORE_CODES
from animator.training.data.action_unit_data import read_labels
from animator.training.data.corpus import Split, clips
from benchmarks.options import SETTINGS, data_options
from benchmarks.report import fresh_folder, progress, publish

LEAST_CLIPS = 5  # a unit that moves in fewer is reported, and left out of the mean


def summarise_units(truths: list[Floats], estimates: list[Floats]) -> dict[str, Any]:
    if not truths:
        return {}
    correlations, counts = pooled_correlation(truths, estimates)
    core = np.isin(CODES, CORE_CODES)
    gated = core & (counts >= LEAST_CLIPS)
    return {
        "core_correlation": float(correlations[gated].mean()) if gated.any() else None,
        "core_units_in_too_few_clips": [code for code, left in zip(CODES, core & ~gated, strict=True) if left],
        "units": {
            code: {"r": float(r) if count else None, "clips": int(count)}
            for code, r, count in zip(CODES, correlations, counts, strict=True)
        },
    }


def score_clips(data: Path, videos: Sequence[Path], weights: Path | None = None) -> tuple[dict[str, Any], list[str]]:
    """The figures, and the failures. Each video goes through the whole product, from decoding to calibration."""
    labels, unlabelled = read_labels(data), [np.nan] * len(CODES)
    truths, estimates, failures, missed = [], [], [], 0
    for number, video in enumerate(videos, 1):
        name = video.relative_to(data).as_posix()
        progress(number, len(videos), name)
        try:
            table = animator.action_units(video, weights=weights)
        except AnimatorError as error:
            failures.append(str(error))
            continue
        truth = np.array([labels.get((name, frame), unlabelled) for frame in range(len(table))])
        labelled = np.isfinite(truth[:, 0])
        missed += int((labelled & ~table.success).sum())
        if (both := labelled & table.success).any():
            truths.append(truth[both])
            estimates.append(table.intensities[both])
    counts = {"clips_scored": len(truths), "frames_scored": sum(map(len, truths)), "labelled_frames_missed": missed}
    return counts | summarise_units(truths, estimates), failures


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--weights", type=click.Path(exists=True, path_type=Path), help="In place of the shipped network.")
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, weights: Path | None) -> None:
    figures, failures = score_clips(data, [clip.path for clip in clips(data, split)[:limit]], weights)
    publish(fresh_folder(out, f"action-units-{split}"), {"split": split, **figures}, failures)


if __name__ == "__main__":
    main()
