"""The cross-identity figures that no renderer can be expected to pass, given how dlib reads the drivers."""

from pathlib import Path

import click
import cv2
import numpy as np

import animator
from animator.training.data.corpus import Split, clips
from benchmarks.footage import read_pictures
from benchmarks.judge import Array, TruthCache, face_in_result
from benchmarks.options import SETTINGS, data_options
from benchmarks.pictures import Picture
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.signals import SIGNALS, pooled_agreement, read_signals

# The tracker's landmark for each of dlib's that a signal uses.
TRACKED = {2: 132, 14: 361, 30: 4, 36: 33, 37: 160, 38: 158, 40: 153, 41: 144, 43: 385, 44: 387, 45: 263}
TRACKED |= {46: 373, 47: 380, 48: 61, 54: 291, 62: 13, 66: 14}


def reframed(picture: Picture) -> Picture:
    """The same performance, a little smaller and to one side."""
    height, width = picture.shape[:2]
    matrix = np.array([[0.93, 0, 0.05 * width], [0, 0.93, 0.045 * height]])
    moved = cv2.warpAffine(picture, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.uint8)


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
def main(data: Path, split: Split, limit: int | None, cache: Path, out: Path) -> None:
    chosen, folder = clips(data, split)[:limit], fresh_folder(out, f"ceiling-{split}")
    readings: dict[str, list[dict[str, Array]]] = {"driver": [], "reframed_driver": [], "tracked_landmarks": []}
    for number, clip in enumerate(chosen, 1):
        progress(number, len(chosen), clip.path.stem)
        pictures = read_pictures(clip.path)
        motion = np.load(animator.track(clip.path, folder / f"{number}.motion.npz").path)
        faces = zip(TruthCache(cache).faces(pictures), motion["found"], strict=True)
        seen = {index: face for index, (face, found) in enumerate(faces) if face and found}
        if not seen:
            continue
        tracked = np.zeros((len(seen), 68, 2))
        tracked[:, list(TRACKED)] = motion["points"][list(seen)][:, list(TRACKED.values()), :2]
        again = [face_in_result(reframed(pictures[index]), face).points for index, face in seen.items()]
        for name, points in zip(readings, ([face.points for face in seen.values()], again, tracked), strict=True):
            readings[name].append(read_signals(np.array(points)))
    driven = readings.pop("driver")
    figures = {
        name: {key: pooled_agreement([clip[key] for clip in driven], [clip[key] for clip in rows]) for key in SIGNALS}
        for name, rows in readings.items()
    }
    publish(folder, {"split": split, "clips": len(driven), **figures}, [])


if __name__ == "__main__":
    main()
