"""The parser's and the genes' accuracy, and for each part: the shape reached, the pixels left alone, and identity."""

import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from torch import Tensor

import animator
from animator import media
from animator.core.options import Part
from animator.face.topology import EYE_CORNERS
from animator.models.genes import MAP_CLASSES
from animator.remixing import planes
from animator.remixing.classes import LABELS_OF, PARTS, UNKNOWN, class_mask, intersections_and_unions, labels_at
from animator.remixing.genes import decode_face, decode_genes, genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parsing import label_map, parse_head
from animator.runtime.devices import choose_compute
from animator.tracking.setup import TrackerSetup
from animator.training.data import corpus, parsing
from benchmarks.judge import Face, TruthCache, embed, face_in_result
from benchmarks.options import SETTINGS, data_options
from benchmarks.part_shapes import POINTS, from_front, map_gaps, point_gaps, warped_by_judge, with_strangers
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import TILE_SIDE, Strip, write_sheets
from benchmarks.verification import SAME_PERSON

_WIDENING = 0.2  # eye spans
_VISIBLE = 8  # levels
_SHOWN = 24


@dataclass(frozen=True)
class Person:
    path: Path
    picture: Tensor
    head: ParsedHead
    face: Face
    labels: Tensor | None  # the true ones


@functools.cache
def networks() -> RemixNetworks:
    return RemixNetworks(torch.device("cpu"), torch.float32)


def parsed(path: Path) -> ParsedHead:
    picture = media.read_photo(path)
    return parse_head(picture, TrackerSetup(choose_compute("cpu")).locate(picture, path), networks())


def decoded_labels(head: ParsedHead, genes: Tensor) -> Tensor:
    """On the head's canvas."""
    labels = head.from_frontal(decode_face(decode_genes(genes, networks()), head, networks())).max(0)[1].byte()
    return torch.where((head.gene_coordinates.abs().amax(2) < 1) & head.on_photo, labels, UNKNOWN)


def accuracy(people: list[Person]) -> dict[str, dict[str, float]]:
    counts = {name: torch.zeros(2, len(PARTS)) for name in ("parser", "genes")}
    for person in people:
        if person.labels is not None:
            decoded, truth = (
                decoded_labels(person.head, genes_of(person.head, networks()).values),
                labels_at(person.labels, person.head.places),
            )
            counts["parser"] += intersections_and_unions(label_map(person.head, networks()), person.labels)
            counts["genes"] += intersections_and_unions(decoded, torch.where(decoded < MAP_CLASSES, truth, UNKNOWN))
    ious = {name: both[0] / both[1] for name, both in counts.items()}
    return {
        name: {"mean": each.mean().item()} | dict(zip(PARTS, each.tolist(), strict=True)) for name, each in ious.items()
    }


def others_kept(part: Part, receptor: ParsedHead, donor: ParsedHead) -> float:
    """The mean IoU of the other parts in the decoded map, outside the part's old and new area, widened."""
    own, theirs = (genes_of(each, networks()).values for each in (receptor, donor))
    genes = own.clone()
    genes[PARTS.index(part)] = theirs[PARTS.index(part)]
    before, after = (decoded_labels(receptor, each) for each in (own, genes))
    edited = (
        planes.distance_to(class_mask(before, LABELS_OF[part]) | class_mask(after, LABELS_OF[part])) <= planes.REACH
    )
    shared, either = intersections_and_unions(after, torch.where(edited, UNKNOWN, before))
    return float((shared / either)[either > 20].mean().nan_to_num(1))


def judged(part: Part, receptor: Person, donor: Person, truth: TruthCache) -> tuple[dict[str, float], Strip]:
    remixer = animator.Remixer({part: donor.path})
    result, head = remixer.remix(receptor.path), receptor.head
    face = face_in_result(result, receptor.face)
    distance = float(np.linalg.norm(embed(result, face) - truth.embedding(receptor.picture.numpy(), receptor.face)))
    maps = [
        label_map(each, networks()) for each in (head, parse_head(torch.from_numpy(result), head.points, networks()))
    ]
    span = float(head.points[EYE_CORNERS, :2].diff(dim=0).norm())
    outside = planes.distance_to(class_mask(torch.stack(maps), LABELS_OF[part]).any(0), span) > _WIDENING
    change = (torch.from_numpy(result).int() - receptor.picture).abs().amax(2)
    strays = (change > 0) & outside
    row = {"distance": distance, "verified": distance < SAME_PERSON, "exact_outside": not strays.any()}
    row |= {
        "pixels_changed_outside": float(strays.sum() / outside.sum()),
        "pixels_visibly_changed_outside": float((strays & (change > _VISIBLE)).sum() / outside.sum()),
        "others_iou": others_kept(part, head, donor.head),
    }
    if part in POINTS:
        ideal = warped_by_judge(part, receptor.picture, receptor.face.points, donor.face.points)
        for when, seen in {
            "before": receptor.face,
            "after": face,
            "ideal": face_in_result(ideal, receptor.face),
        }.items():
            row |= {f"{name} {when}": gap for name, gap in point_gaps(part, seen.points, donor.face.points).items()}
    else:
        ours = (from_front(part, each, head.points) for each in maps)
        gaps = map_gaps(
            part,
            *ours,
            from_front(
                part, label_map(donor.head, networks()) if donor.labels is None else donor.labels, donor.head.points
            ),
        )
        row |= {f"{part} before": gaps[0], f"{part} after": gaps[1]}
    pictures = receptor.picture.numpy(), donor.picture.numpy(), result
    return row, [
        np.asarray(cv2.resize(each, (TILE_SIDE, TILE_SIDE), interpolation=cv2.INTER_AREA), np.uint8)
        for each in pictures
    ]


def summary(rows: list[dict[str, float]]) -> dict[str, float]:
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    for name in [name.removesuffix(" before") for name in means if name.endswith(" before")]:
        before = means.pop(f"{name} before")
        means[f"{name} closed"] = 1 - means.pop(f"{name} after") / before
        if f"{name} ideal" in means:
            means[f"{name} ceiling"] = 1 - means.pop(f"{name} ideal") / before
    return means | {"pairs": len(rows)}


def _people(data: Path, split: corpus.Split, folder: Path, truth: TruthCache) -> dict[str, list[Person]]:
    maps, sets = corpus.label_maps(data), defaultdict(list)
    for photo in sorted(corpus.portraits(data, split), key=lambda each: each.key):
        is_labelled = photo.key.startswith("celebamask") and photo.key in maps
        if not (is_labelled or photo.key.endswith("_front")):
            continue
        (path := folder / f"{photo.key}.webp").write_bytes(photo.data)
        picture = media.read_photo(path)
        if face := truth.faces([picture.numpy()])[0]:
            labels = parsing.read_labels(maps[photo.key], photo, picture) if is_labelled else None
            with suppress(animator.AnimatorError):  # the tracker finds no face
                sets[photo.key.partition("_")[0]].append(Person(path, picture, parsed(path), face, labels))
    return sets


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@torch.no_grad()
def main(data: Path, split: corpus.Split, limit: int | None, cache: Path, out: Path, parts: list[Part]) -> None:
    folder, truth = fresh_folder(out, f"remix-{split}"), TruthCache(cache)
    sets = _people(data, split, fresh_folder(folder, "photos"), truth)
    figures: dict[str, object] = {"split": split, **accuracy(sets["celebamask"])}
    for name, people in sets.items():
        by_path = {person.path: person for person in people}
        pairs = [(by_path[one], by_path[other]) for one, other in with_strangers(list(by_path))[:limit]]
        for number, part in enumerate(parts, 1):
            progress(number, len(parts), f"{name} {part}")
            results = []
            for receptor, donor in pairs:
                with suppress(animator.AnimatorError):  # one of the two does not show the part
                    results.append(judged(part, receptor, donor, truth))
            write_sheets([strip for _, strip in results[:_SHOWN]], fresh_folder(folder, f"{name}-{part}"))
            figures[f"{name} {part}"] = summary([row for row, _ in results]) | {"refused": len(pairs) - len(results)}
    publish(folder, figures, [])


if __name__ == "__main__":
    main()
