"""The chin's drop in wide-open mouths, read off the pictures, since trackers lose the chin there.

jaw_marks.csv gives a shut and a wide frame of each clip, with the chin's depth below the eyes in eye spans, as a model
read it from this benchmark's rulers. Each clip drives a London portrait that has a dot on its chin.
"""

import csv
from itertools import cycle, islice
from pathlib import Path

import click
import cv2
import numpy as np
import torch

import animator
from animator.face.topology import CHIN, EYE_CORNERS
from animator.media import decode_photo
from animator.runtime.devices import choose_compute
from animator.tracking.setup import TrackerSetup
from animator.training.data.corpus import portraits
from benchmarks.footage import read_pictures
from benchmarks.judge import Array
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.pictures import Picture
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import TILE_SIDE, write_sheets

MARKS = Path(__file__).with_name("jaw_marks.csv")
DOT_COLOUR, DOT_RADIUS = (0, 255, 0), 0.025  # in eye spans
RULER_TOP, RULER_LENGTH = 0.35, 1.6  # in eye spans below the eyes
TOLERANCE = 0.2


def landmarks(picture: Picture) -> Array:
    """Return the tracker's (478, 2) points."""
    points = TrackerSetup(choose_compute("cpu", "auto")).locate(torch.from_numpy(picture), "A picture")
    return np.asarray(points[:, :2].numpy(), np.float64)


def eye_frame(points: Array) -> Array:
    """Return the (2, 3) matrix from eye spans, across and down from between the eyes, to pixels."""
    left, right = points[list(EYE_CORNERS)]
    x, y = right - left
    return np.column_stack([(x, y), (-y, x), (left + right) / 2])


def with_dot(picture: Picture) -> Picture:
    """Return a copy with a dot just inside the chin's outline."""
    points = landmarks(picture)
    down = eye_frame(points)[:, 1] * DOT_RADIUS
    x, y = (points[CHIN] - down).astype(int).tolist()
    return np.asarray(cv2.circle(picture.copy(), (x, y), round(float(np.hypot(*down))), DOT_COLOUR, -1), np.uint8)


def dot_depth(picture: Picture) -> float:
    """Return how many eye spans below the eyes the dot lies."""
    rows, columns = np.nonzero(picture[..., 1].astype(int) - picture[..., ::2].max(2) > 100)
    to_spans = cv2.invertAffineTransform(eye_frame(landmarks(picture)))
    return float(to_spans[1] @ (columns.mean() + 0.5, rows.mean() + 0.5, 1))


def with_ruler(picture: Picture) -> Picture:
    """Return the lower face, levelled, beside a ruler of eye spans below the eyes."""
    step = RULER_LENGTH / TILE_SIDE
    matrix = eye_frame(landmarks(picture)) @ [[step, 0, -RULER_LENGTH / 2], [0, step, RULER_TOP], [0, 0, 1]]
    tile = cv2.warpAffine(picture, matrix, (TILE_SIDE, TILE_SIDE), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    for depth in np.arange(0.4, RULER_TOP + RULER_LENGTH, 0.1):
        row = round((depth - RULER_TOP) / step)
        cv2.line(tile, (150, row), (165, row), (0, 255, 255))
        cv2.putText(tile, f"{depth:.1f}", (168, row + 4), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (0, 255, 255))
    return np.asarray(tile, np.uint8)


def summarise(drops: Array) -> dict[str, float]:
    """Compare (clips, 2) drops of the driver's chin and the result's."""
    errors = np.abs(drops[:, 1] - drops[:, 0])
    return {
        "clips": len(drops),
        "result_over_driver": float(drops[:, 1].sum() / drops[:, 0].sum()),
        "mean_error": float(errors.mean()),
        "clips_within_a_fifth": int((errors <= TOLERANCE * drops[:, 0]).sum()),
    }


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--data", type=EXISTING_FOLDER, required=True, help="Holds acted/, clips/ and expressions/.")
@out_option
def main(data: Path, out: Path) -> None:
    """Measure every marked clip, and draw the rulers."""
    marks, folder = list(csv.DictReader(MARKS.read_text().splitlines())), fresh_folder(out, "jaw")
    people = [each for each in portraits(data, "development") if each.key.endswith("_neutral_front")]
    drops, strips = {}, []
    for number, (mark, person) in enumerate(zip(marks, cycle(people)), 1):
        progress(number, len(marks), mark["clip"])
        chosen, drivers = (int(mark["shut_frame"]), int(mark["wide_frame"])), read_pictures(data / mark["clip"])
        source = with_dot(decode_photo(person.data, person.key).numpy())
        results = list(islice(animator.Animator(source).frames(drivers), max(chosen) + 1))
        shut, wide = (dot_depth(results[frame]) for frame in chosen)
        drops[mark["clip"]] = float(mark["wide_chin"]) - float(mark["shut_chin"]), wide - shut
        strips.append([with_ruler(pictures[frame]) for frame in chosen for pictures in (drivers, results)])
    write_sheets(strips, folder)
    summary = {
        group: summarise(np.array([drops[mark["clip"]] for mark in marks if mark["group"] == group]))
        for group in ("fitted", "held_out")
    }
    publish(folder, summary, [], drops=drops)


if __name__ == "__main__":
    main()
