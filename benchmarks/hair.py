"""Hair swaps: the error in what true pairs uncover, the transformer's share of the realism, and a sheet to look at."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unittest import mock

import click
import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import animator
from animator import media
from animator.models.transformer import Transformer
from animator.remixing.classes import Label
from animator.training.data import corpus
from animator.training.losses import PerceptualLoss, VggLoss, download_resnet, download_vgg
from benchmarks.frechet import frechet_distance
from benchmarks.judge import Array, TruthCache
from benchmarks.options import SETTINGS, data_options
from benchmarks.pictures import Picture, resized
from benchmarks.report import fresh_folder, progress, publish

_SETS = {"ffhq": "", "london": "_neutral_front"}  # how the names of the photos that are used begin and end
_LOOKED_AT, _SIDE, _JUDGED_SIDE = 100, 512, 256
_LEAST_HAIR, _MOST_HAT, _MOST_TURN = 0.4, 0.05, 0.35  # square eye spans, twice; and eye spans
_ON_SHEET = 6  # swaps of each set and direction


@dataclass(frozen=True)
class Sitter:
    path: Path
    picture: Picture
    labels: Picture
    points: Array

    def area(self, label: Label) -> float:
        """In square eye spans."""
        return float((self.labels == label).sum() / np.square(self.points[45] - self.points[36]).sum())


def _sitters(data: Path, split: corpus.Split, name: str, folder: Path, truth: TruthCache) -> Iterator[Sitter]:
    """People who face the camera, with hair and no hat."""
    photos = (each for each in corpus.portraits(data, split) if each.key.startswith(name))
    for photo in sorted((each for each in photos if each.key.endswith(_SETS[name])), key=lambda each: each.key):
        picture = np.asarray(cv2.resize(media.decode_photo(photo.data, name).numpy(), (_SIDE, _SIDE), interpolation=2))
        if face := truth.faces([picture])[0]:
            media.write_photo(path := folder / f"{photo.key}.png", torch.from_numpy(picture))
            with suppress(animator.AnimatorError):
                sitter = Sitter(path, picture, animator.Remixer().parse(path), face.points)
                left, right, span = (
                    np.linalg.norm(face.points[a] - face.points[b]) for a, b in ((30, 2), (30, 14), (36, 45))
                )
                is_usable = sitter.area(Label.HAIR) > _LEAST_HAIR and sitter.area(Label.HAT) < _MOST_HAT
                if is_usable and abs(left - right) < _MOST_TURN * span:
                    yield sitter


def _under_wig(sitter: Sitter, lender: Sitter) -> tuple[Picture, Array]:
    """The sitter under the lender's hair, and its opacity."""
    matrix = cv2.estimateAffine2D(lender.points[:48], sitter.points[:48], method=cv2.LMEDS)[0]
    hair = cv2.GaussianBlur((lender.labels == Label.HAIR).astype(np.float32), (0, 0), 2)
    colours, opacity = (
        cv2.warpAffine(each, matrix, (_SIDE, _SIDE), borderMode=cv2.BORDER_REPLICATE) for each in (lender.picture, hair)
    )
    mixed = sitter.picture + (colours.astype(np.float32) - sitter.picture) * opacity[..., None]
    return mixed.round().astype(np.uint8), opacity


def _planes(pictures: list[Picture]) -> Tensor:
    return (
        torch.from_numpy(np.stack([resized(each, _JUDGED_SIDE) for each in pictures])).permute(0, 3, 1, 2) / 127.5 - 1
    )


def _errors(sitter: Sitter, lender: Sitter, donor: Sitter, judges: tuple[PerceptualLoss, VggLoss]) -> dict[str, float]:
    """Take the lender's hair off the sitter again, for that of a third person, who can tell nothing of the truth."""
    wigged, opacity = _under_wig(sitter, lender)
    result = animator.Remixer({"hair": donor.path}).remix(wigged)
    hair = np.maximum(_under_wig(sitter, donor)[1], sitter.labels == Label.HAIR)
    uncovered = (opacity > 0.5) & (cv2.dilate(hair, np.ones((15, 15))) < 0.1)
    made, real = _planes([np.where(uncovered[..., None], result, sitter.picture), sitter.picture]).split(1)
    rows = {"pixels": [(made - real).abs() / 2]}
    levels = zip(*map(judges[0].features, (made, real)), strict=True)
    rows["resnet"] = [(ours - theirs).abs() / theirs.mean() for ours, theirs in levels]
    made, real = made * 2.2 + 0.2, real * 2.2 + 0.2  # as VggLoss normalises them
    rows["vgg"] = [((made := level(made)) - (real := level(real))).abs() / real.mean() for level in judges[1].levels]
    sums = {}
    for part, area in {"": uncovered, " on the person": uncovered & (sitter.labels != Label.BACKGROUND)}.items():
        weights = torch.from_numpy(area)[None].float()
        sums[f"area{part}"] = float(weights.mean())
        for name, errors in rows.items():
            each = [(error * functional.adaptive_avg_pool2d(weights, error.shape[2:])).mean() for error in errors]
            sums[f"{name}{part}"] = float(np.mean(each))
    return sums


def _swapped(swaps: list[tuple[Sitter, Sitter]]) -> list[Picture]:
    return [animator.Remixer({"hair": donor.path}).remix(receptor.path) for receptor, donor in swaps]


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@torch.no_grad()
def main(data: Path, split: corpus.Split, limit: int | None, cache: Path, out: Path) -> None:
    folder, truth = fresh_folder(out, f"hair-{split}"), TruthCache(cache)
    judges, photos = (PerceptualLoss(download_resnet()), VggLoss(download_vgg())), fresh_folder(folder, "photos")
    rows, swaps, shown = [], [], []
    for number, name in enumerate(_SETS, 1):
        progress(number, len(_SETS), name)
        found = islice(_sitters(data, split, name, photos, truth), limit or _LOOKED_AT)
        people = sorted(found, key=lambda each: each.area(Label.HAIR))
        count = len(people) // 5 * 2
        short, long = (sorted(each, key=lambda one: one.path) for each in (people[:count], people[-count:]))
        rows += [_errors(*three, judges) for three in zip(short, long, short[1:] + short[:1], strict=True)]
        for receptors, donors in (long, short), (short, long[1:] + long[:1]):
            shown += range(len(swaps), len(swaps) + min(_ON_SHEET, count))
            swaps += zip(receptors, donors, strict=True)
    results = _swapped(swaps)
    with mock.patch.object(Transformer, "forward", lambda network, face, *rest: 0 * face):
        drafts = _swapped(swaps)
    for number in range(0, len(shown), _ON_SHEET):
        columns = [[*(one.picture for one in swaps[each]), results[each]] for each in shown[number:][:_ON_SHEET]]
        sheet = np.hstack(
            [np.vstack([np.hstack([resized(each, _SIDE // 2) for each in two]), last]) for *two, last in columns]
        )
        media.write_photo(folder / f"sheet-{number // _ON_SHEET}.png", torch.from_numpy(sheet))
    total = {name: sum(row[name] for row in rows) for name in rows[0]}
    figures = {
        name: value / total["area" + name[len(name.split()[0]) :]]
        for name, value in total.items()
        if "area" not in name
    }
    real = _planes([receptor.picture for receptor, _ in swaps])
    for side in (64, _JUDGED_SIDE):
        figures[f"frechet at {side}"] = frechet_distance(judges[0], _planes(results), real, side)
        figures[f"frechet at {side} without the transformer"] = frechet_distance(judges[0], _planes(drafts), real, side)
    publish(folder, {"split": split, "true pairs": len(rows), "swaps": len(swaps), **figures}, [])


if __name__ == "__main__":
    main()
