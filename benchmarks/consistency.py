"""Consistency: whether each renderer's results make their drivers' facial actions, over the cross-identity list."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import animator
from animator.analysis.agreement import is_active
from animator.analysis.consistency import compare
from animator.core.errors import AnimatorError
from animator.core.options import RendererName
from animator.training.data.corpus import Split
from benchmarks.action_units import summarise_units
from benchmarks.cross_identity import name_of
from benchmarks.options import SETTINGS, data_options, renderers_option
from benchmarks.pairs import Pair, cross_identity_pairs
from benchmarks.report import fresh_folder, progress, publish


def perform(pair: Pair, driver: animator.UnitTable, renderer: RendererName, folder: Path) -> animator.Report:
    source, output = folder / f"{pair.source.key}.webp", folder / f"{name_of(pair)}-{renderer}.mp4"
    source.write_bytes(pair.source.data)
    animator.animate(source, pair.driver.path, output, renderer=renderer)
    return compare(driver, animator.action_units(output))


def summarise(reports: Sequence[animator.Report]) -> dict[str, Any]:
    if not reports:
        return {"pairs_scored": 0}
    matches = [report.matched for report in reports]
    return {
        "pairs_scored": len(reports),
        "consistency": float(np.mean([report.consistency for report in reports])),
        "measured_share": float(np.mean([report.measured_share for report in reports])),
        **summarise_units(
            [each.driver.intensities[each.measured] for each in matches],
            [each.result_intensities[each.measured] for each in matches],
        ),
    }


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@renderers_option
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, renderers: list[RendererName]) -> None:
    pairs = cross_identity_pairs(data, split)[:limit]
    folder = fresh_folder(out, f"consistency-{split}")
    videos = fresh_folder(folder, "videos")
    reports: dict[RendererName, dict[str, animator.Report]] = {renderer: {} for renderer in renderers}
    calm, failures = 0, []
    for number, pair in enumerate(pairs, 1):
        progress(number, len(pairs), name := name_of(pair))
        try:
            driver = animator.action_units(pair.driver.path)
            if not is_active(np.ptp(driver.intensities[driver.success], axis=0)).any():
                calm += 1
                continue
            for renderer, scored in reports.items():
                scored[name] = perform(pair, driver, renderer, videos)
        except AnimatorError as error:
            failures.append(f"{name}: {error}")
    summary = {"split": split, "pairs": len(pairs), "drivers_with_no_active_unit": calm}
    summary |= {renderer: summarise(list(scored.values())) for renderer, scored in reports.items()}
    per_clip = {key: {name: each.consistency for name, each in scored.items()} for key, scored in reports.items()}
    publish(folder, summary, failures, per_clip=per_clip)


if __name__ == "__main__":
    main()
