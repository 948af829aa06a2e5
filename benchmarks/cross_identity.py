"""Cross-identity: each clip drives another person's portrait, which should follow it and stay itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click
import numpy as np

import animator
from animator.core.errors import AnimatorError
from animator.core.options import RendererName
from animator.training.data.corpus import Split
from benchmarks.footage import read_picture, read_pictures, read_result
from benchmarks.judge import Array, TruthCache, embed, face_in_result
from benchmarks.options import SETTINGS, data_options
from benchmarks.pairs import Pair, cross_identity_pairs
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import Strip, driven_strips, write_sheets
from benchmarks.signals import SIGNALS, pooled_agreement, read_signals

IDENTITY_FRAMES = slice(8, None, 8)  # An embedding costs ten times as much as the points.


@dataclass(frozen=True)
class Performance:
    """What dlib saw of one pair."""

    driver_points: Array  # (frames, 68, 2), where the driver shows a face
    result_points: Array
    identity_distance: float
    frames_without_face_in_driver: int
    frames_without_face_in_result: int


def name_of(pair: Pair) -> str:
    return f"{pair.source.key}--{pair.driver.path.parent.name}-{pair.driver.path.stem}"


def perform(
    pair: Pair, renderer: Any, stride: int, folder: Path, truth_cache: TruthCache
) -> tuple[Performance, list[Strip]]:
    source_file, output = folder / f"{pair.source.key}.webp", folder / f"{name_of(pair)}.mp4"
    source_file.write_bytes(pair.source.data)
    source, drivers = read_picture(source_file), read_pictures(pair.driver.path)
    [source_face], driver_faces = truth_cache.faces([source]), truth_cache.faces(drivers)
    driver_points = [face.points for face in driver_faces[::stride] if face]
    if source_face is None or not driver_points:
        raise AnimatorError(f"dlib finds no face in the {'driver' if source_face else 'source'}.")

    animator.animate(source_file, pair.driver.path, output, renderer=renderer)
    results = read_result(output, len(drivers))
    judged = [(picture, face_in_result(picture, source_face)) for picture in results[::stride]]
    identity = truth_cache.embedding(source, source_face)
    distances = [np.linalg.norm(embed(*seen) - identity) for seen in judged[IDENTITY_FRAMES] or judged[-1:]]
    result_points = [face.points for (_, face), led in zip(judged, driver_faces[::stride], strict=True) if led]
    performance = Performance(
        driver_points=np.array(driver_points),
        result_points=np.array(result_points),
        identity_distance=float(np.mean(distances)),
        frames_without_face_in_driver=len(judged) - len(driver_points),
        frames_without_face_in_result=sum(not face.detected for _, face in judged),
    )
    return performance, driven_strips(pair.source.key, source, source_face, drivers, driver_faces, results)


def summarise(performances: Sequence[Performance]) -> dict[str, Any]:
    if not performances:
        return {}
    driven = [read_signals(each.driver_points) for each in performances]
    rendered = [read_signals(each.result_points) for each in performances]
    return {
        "signals": {
            signal: pooled_agreement([clip[signal] for clip in driven], [clip[signal] for clip in rendered])
            for signal in SIGNALS
        },
        "identity_distance": float(np.mean([each.identity_distance for each in performances])),
        "frames_scored": sum(len(each.driver_points) for each in performances),
        "frames_without_face_in_driver": sum(each.frames_without_face_in_driver for each in performances),
        "frames_without_face_in_result": sum(each.frames_without_face_in_result for each in performances),
    }


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--renderer", type=click.Choice(get_args(RendererName)), default="hybrid")
@click.option("--stride", type=click.IntRange(min=1), default=1, help="Judge every Nth frame, for a quick look.")
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, renderer: str, stride: int) -> None:
    pairs = cross_identity_pairs(data, split)[:limit]
    folder = fresh_folder(out, f"cross-identity-{split}-{renderer}")
    videos = fresh_folder(folder, "videos")
    performances: dict[str, Performance] = {}
    strips: list[Strip] = []
    failures: list[str] = []
    for number, pair in enumerate(pairs, 1):
        name = name_of(pair)
        progress(number, len(pairs), name)
        try:
            performances[name], pair_strips = perform(pair, renderer, stride, videos, TruthCache(cache))
            strips += pair_strips
        except AnimatorError as error:
            failures.append(f"{name}: {error}")
    write_sheets(strips, folder)
    settings = {"split": split, "renderer": renderer, "stride": stride, "pairs": len(pairs)}
    summary = {**settings, "pairs_scored": len(performances), **summarise(list(performances.values()))}
    per_clip = [{"pair": name, **summarise([each])} for name, each in performances.items()]
    publish(folder, summary, failures, per_clip=per_clip)


if __name__ == "__main__":
    main()
