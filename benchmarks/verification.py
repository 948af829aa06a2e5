"""Table 3 of Make a Face: whether a London Set person is still recognised after a smile or a turn."""

from collections import defaultdict
from itertools import product
from pathlib import Path

import click
import numpy as np

import animator
from animator.core.options import RendererName
from animator.training.data.corpus import Split, portraits
from benchmarks.footage import read_picture
from benchmarks.judge import Face, TruthCache, embed, find_face
from benchmarks.options import SETTINGS, data_options, renderers_option
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import Strip, tile, write_sheets
from benchmarks.signals import read_signals

SAME_PERSON = 0.6
SOURCE = "neutral_front"
VIEWS = {  # the drivers, and the signal that each must move
    "front": (["smiling_front"], "smile"),
    "three_quarter": ([f"{a}_{b}_3quarter" for a, b in product(("neutral", "smiling"), ("left", "right"))], "yaw"),
}


def change(signal: str, before: Face, after: Face) -> float:
    return float(np.diff(read_signals(np.array([before.points, after.points]))[signal])[0])


def judge(distance: float, made: float, wanted: float) -> dict[str, float]:
    """A frozen photo would always verify, so a result must also make half of the driver's change."""
    verified, moved = distance < SAME_PERSON, made * wanted >= wanted**2 / 2
    return {"counted": verified and moved, "verified": verified, "moved": moved, "face_found": np.isfinite(distance)}


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@renderers_option
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path, renderers: list[RendererName]) -> None:
    folder, truth = fresh_folder(out, f"verification-{split}"), TruthCache(cache)
    photos = fresh_folder(folder, "photos")
    for photo in portraits(data, split):
        if photo.key.startswith("london_"):
            (photos / f"{photo.key}.webp").write_bytes(photo.data)
    people = sorted(path.stem.removesuffix(f"_{SOURCE}") for path in photos.glob(f"*_{SOURCE}.webp"))[:limit]

    def seen(person: str, view: str) -> tuple[Path, Face | None]:
        return (path := photos / f"{person}_{view}.webp"), truth.faces([read_picture(path)])[0]

    rows: dict[str, list[dict[str, float]]] = defaultdict(list)
    strips: list[Strip] = []
    unjudged = 0
    for number, (person, other) in enumerate(zip(people, [*people[1:], people[0]], strict=True), 1):
        progress(number, len(people), person)
        source, source_face = seen(person, SOURCE)
        prepared = {renderer: animator.Animator(source, renderer=renderer) for renderer in renderers}
        for (whose, actor), (kind, (views, signal)) in product({"own": person, "other": other}.items(), VIEWS.items()):
            for driver, driver_face in (seen(actor, view) for view in views):
                if not (source_face and driver_face and (rest := seen(actor, SOURCE)[1])):
                    unjudged += 1
                    continue
                identity = truth.embedding(read_picture(source), source_face)
                strips.append(
                    [tile(read_picture(source), source_face, person), tile(read_picture(driver), driver_face, whose)]
                )
                for renderer, portrait in prepared.items():
                    face = find_face(result := portrait.edit(like=driver))
                    distance = float(np.linalg.norm(embed(result, face) - identity)) if face else np.inf
                    made = change(signal, source_face, face) if face else 0
                    rows[f"{renderer} {whose} {kind}"].append(judge(distance, made, change(signal, rest, driver_face)))
                    strips[-1].append(tile(result, face or source_face, f"{renderer} {distance:.2f}"))
    write_sheets(strips, folder)
    figures = {
        name: {key: float(np.mean([row[key] for row in judged])) for key in judged[0]} | {"results": len(judged)}
        for name, judged in sorted(rows.items())
    }
    publish(folder, {"split": split, "people": len(people), "drivers_without_face": unjudged, **figures}, [])


if __name__ == "__main__":
    main()
