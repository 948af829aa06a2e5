"""The error of `--background`'s cut-out, on keyed people laid over photos that training never saw."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import click
import cv2
import numpy as np
import skimage.data
import torch
from torch import Tensor

from animator import media
from animator.ops.compositing import alpha_composite
from animator.remixing.planes import distance_to
from animator.sources.framing import resize_to_cover
from animator.tracking import Tracker
from animator.tracking.matting import cut_out
from animator.tracking.segmentation import eye_spans, rough_mask
from animator.training.data import corpus, keying
from benchmarks.options import SETTINGS, data_options
from benchmarks.report import fresh_folder, publish
from benchmarks.sheets import TILE_SIDE, Strip, write_sheets

_CPU = torch.device("cpu")
_BACKGROUNDS = "motorcycle_left.png coffee.png rocket.jpg brick.png ihc.png gravel.png page.png grass.png"
_SHARE = 0.12  # of the people that training keys
_GREEN = torch.tensor([0, 177, 64], dtype=torch.uint8)
_FAR, _PIECE = 0.1, 0.01  # a mistake counts as a piece if it is this many eye spans from the outline, over this area
_QUALITY = 90


@dataclass(frozen=True)
class Example:
    picture: Tensor  # (H, W, 3)
    faces: Tensor
    truth: Tensor  # (H, W, 4)


def examples(data: Path, split: corpus.Split) -> Iterator[Example]:
    tracker, folder = Tracker(_CPU), Path(skimage.data.data_dir)
    scenes = cycle([media.read_photo(folder / name)[..., :3] for name in _BACKGROUNDS.split()])
    for person in keying.gather(data, split, _SHARE).people:
        picture = alpha_composite(person[None], resize_to_cover(next(scenes), person.shape[1], len(person)))[0]
        coded = cv2.imencode(".jpg", picture.flip(2).numpy(), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
        picture = torch.from_numpy(np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR))).flip(2)
        if (points := tracker.locate(picture)) is not None:
            yield Example(picture, points[None], person)


def segmenter_alone(picture: Tensor, faces: Tensor) -> Tensor:
    mask = rough_mask(picture, faces, (picture.shape[0], picture.shape[1]))
    return torch.cat([picture, (mask[..., None] * 255).round().byte()], 2)


def judged(example: Example, method: Callable[[Tensor, Tensor], Tensor]) -> tuple[dict[str, float], Strip]:
    started = time.process_time()
    result = method(example.picture, example.faces)
    seconds, span = time.process_time() - started, float(eye_spans(example.faces)[0])
    found, truth = (each[..., 3] / 255 for each in (result, example.truth))
    shown = [alpha_composite(each[None], _GREEN.expand_as(example.picture))[0] for each in (result, example.truth)]
    outside, inside = distance_to(truth > 0.1, span) > _FAR, distance_to(truth < 0.9, span) > _FAR
    edge = ~outside & ~inside
    row = {
        "opacity_error": float((found - truth).abs().mean()),
        "edge_opacity_error": float((found - truth)[edge].abs().mean()),
        "edge_colour_error": float((shown[0].float() - shown[1])[edge].abs().mean()),
        "keeps_a_piece_of_background": float((found[outside] > 0.5).sum() > _PIECE * span**2),
        "loses_a_piece_of_person": float((found[inside] < 0.5).sum() > _PIECE * span**2),
        "cpu_seconds": seconds,
    }
    tiles = (
        cv2.resize(each.numpy(), (TILE_SIDE,) * 2, interpolation=cv2.INTER_AREA) for each in (example.picture, *shown)
    )
    return row, [np.asarray(each, np.uint8) for each in tiles]


def means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@torch.no_grad()
def main(data: Path, split: corpus.Split, limit: int | None, cache: Path, out: Path) -> None:
    folder, found = fresh_folder(out, f"matte-{split}"), list(examples(data, split))[:limit]
    figures: dict[str, object] = {"split": split, "pictures": len(found)}
    methods = {"segmenter": segmenter_alone, "matte": lambda picture, faces: cut_out(picture, faces, _CPU)}
    for name, method in methods.items():
        rows, strips = zip(*(judged(each, method) for each in found), strict=True)
        write_sheets(list(strips), fresh_folder(folder, name))
        figures[name] = means(list(rows))
    publish(folder, figures, [])


if __name__ == "__main__":
    main()
