"""Whether eight samples of the shipped C-VAE for one boundary map are eight different, recognisable faces."""

from itertools import combinations, islice
from pathlib import Path

import click
import numpy as np

import animator
from animator.training.data.corpus import Split, portraits
from benchmarks.footage import read_picture
from benchmarks.judge import embed, find_face
from benchmarks.options import SETTINGS, data_options
from benchmarks.report import fresh_folder, publish

SOURCES = 12


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path) -> None:
    folder, found, distances = fresh_folder(out, f"samples-{split}"), [], []
    ordinary = (photo for photo in portraits(data, split) if photo.key.startswith("ffhq_"))
    for seed, photo in enumerate(islice(ordinary, limit or SOURCES)):
        (source := folder / f"{photo.key}.webp").write_bytes(photo.data)
        sheet = read_picture(animator.sample(source, source.with_suffix(".png"), seed=seed).path)
        tiles = [tile for row in np.split(sheet, 2) for tile in np.split(row, 4, 1)]
        codes = [embed(tile, face) for tile in tiles if (face := find_face(tile))]
        found.append(len(codes) / len(tiles))
        distances += [np.linalg.norm(first - second) for first, second in combinations(codes, 2)]
    spread = {"mean": float(np.mean(distances)), "least": float(np.min(distances))}
    publish(folder, {"split": split, "face_found": float(np.mean(found)), "identity_distance": spread}, [])


if __name__ == "__main__":
    main()
