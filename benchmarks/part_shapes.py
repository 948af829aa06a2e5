"""How much of the gap to a donor's shape each small part closes, on the London Set's front views."""

import random
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor

import animator
from animator import media
from animator.core.options import Part
from animator.ops.affine import compose, invert, similarity, transform, transform_pixel_centres
from animator.ops.sampling import remap
from animator.ops.splines import ThinPlateSpline
from animator.remixing import shapes
from animator.remixing.classes import LABELS_OF, UNKNOWN, Label, class_mask, labels_at
from animator.remixing.frontal import FrontalView
from animator.training.data import corpus
from benchmarks.judge import Array, TruthCache, embed, face_in_result
from benchmarks.options import SETTINGS, data_options
from benchmarks.pictures import Picture, resized
from benchmarks.report import fresh_folder, progress, publish
from benchmarks.sheets import TILE_SIDE, Strip, write_sheets
from benchmarks.verification import SAME_PERSON

POINTS: dict[Part, slice] = {
    "face": slice(0, 17),
    "eyebrows": slice(17, 27),
    "nose": slice(27, 36),
    "eyes": slice(36, 48),
    "mouth": slice(48, 68),
}
_SIDE = 160


def _levelled(points: Array) -> Array:
    """In eye spans, with the eyes level."""
    flat = points[:, 0] + 1j * points[:, 1]
    flat = (flat - flat[36]) / (flat[45] - flat[36])
    return np.stack([flat.real, flat.imag], 1)


def point_gaps(part: Part, first: Array, second: Array) -> dict[str, float]:
    """The mean distance between the part's centred points; for the mouth, also the differences in three sizes."""
    faces = [_levelled(each) for each in (first, second)]
    own = [each[POINTS[part]] - each[POINTS[part]].mean(0) for each in faces]
    gaps = {part: float(np.linalg.norm(own[0] - own[1], axis=1).mean())}
    sizes = {
        "mouth_width": ([48], [54]),
        "upper_lip": ([50, 51, 52], [61, 62, 63]),
        "lower_lip": ([58, 57, 56], [67, 66, 65]),
    }
    for name, (one, other) in sizes.items() if part == "mouth" else ():
        gaps[name] = abs(float(np.diff([np.linalg.norm(each[one] - each[other], axis=1).mean() for each in faces])[0]))
    return gaps


def warped_by_judge(part: Part, picture: Tensor, own: Array, theirs: Array) -> Picture:
    """The part moved exactly onto the donor's dlib points. What dlib then reads is the most that it credits a warp."""
    ours, wanted = _levelled(own), _levelled(theirs)
    change = (wanted - ours)[POINTS[part]]
    ours[POINTS[part]] += change - change.mean(0)
    frame = similarity(*torch.tensor(np.stack([own[36], own[45] - own[36]])).float())
    places = transform_pixel_centres(invert(frame)[None], *picture.shape[:2])
    sources = ThinPlateSpline(torch.tensor(ours).float(), torch.tensor(own).float()).exactly(places)
    return np.asarray(remap(picture, sources)[0].numpy(), np.uint8)


def from_front(part: Part, labels: Tensor, points: Tensor) -> Tensor:
    """A label map in the part's window of the frontal view, where heads of any pose and size can be compared."""
    frontal = FrontalView(points)
    window = shapes.windows(frontal.points)[list(LABELS_OF).index(part)]
    places = transform_pixel_centres(compose(window, shapes.from_pixels(_SIDE))[None], _SIDE, _SIDE)[0]
    return labels_at(labels, frontal.to_picture(transform(shapes.FRAME, places)))


def map_gaps(part: Part, receptor: Tensor, result: Tensor, donor: Tensor) -> tuple[float, float]:
    """One less the IoU with the donor's part, before and after, where all three photos can show it."""
    hiding = [Label.HAT] if part == "hair" else [Label.HAT, Label.HAIR, Label.SKIN, Label.EARS]
    maps = torch.stack([receptor, result, donor])
    seen = ~(class_mask(maps, hiding) | (maps == UNKNOWN)).any(0)
    *ours, theirs = class_mask(maps, LABELS_OF[part]) & seen
    before, after = (1 - float((each & theirs).sum() / (each | theirs).sum().clamp(min=1)) for each in ours)
    return before, after


def with_strangers(photos: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each photo, with a fixed random one of another person."""
    chance, person = random.Random(0), corpus.person_in
    return [(one, chance.choice([each for each in photos if person(each.stem) != person(one.stem)])) for one in photos]


def judged(part: Part, receptor: Path, donor: Path, truth: TruthCache) -> tuple[list[float], Strip]:
    """The gap before, after the remix and after dlib's own warp, and whether the remix verifies as the receptor."""
    ours, theirs = (media.read_photo(each).numpy() for each in (receptor, donor))
    own, wanted = (truth.faces([each])[0] for each in (ours, theirs))
    if own is None or wanted is None:
        raise click.ClickException(f"dlib finds no face in {receptor.name} or {donor.name}.")
    result = animator.Remixer({part: donor}).remix(receptor)
    ideal = warped_by_judge(part, torch.from_numpy(ours), own.points, wanted.points)
    faces = own, face_in_result(result, own), face_in_result(ideal, own)
    verified = np.linalg.norm(embed(result, faces[1]) - truth.embedding(ours, own)) < SAME_PERSON
    gaps = [point_gaps(part, each.points, wanted.points)[part] for each in faces]
    return [*gaps, float(verified)], [resized(each, TILE_SIDE) for each in (ours, theirs, result)]


@click.command(help=__doc__, context_settings=SETTINGS)
@data_options
@click.option("--part", "parts", type=click.Choice(list(POINTS)), multiple=True, default=list(POINTS))
def main(data: Path, split: corpus.Split, limit: int | None, cache: Path, out: Path, parts: list[Part]) -> None:
    folder, truth = fresh_folder(out, f"part-shapes-{split}"), TruthCache(cache)
    photos = fresh_folder(folder, "photos")
    for photo in corpus.portraits(data, split):
        if photo.key.startswith("london_") and photo.key.endswith("_front"):
            (photos / f"{photo.key}.webp").write_bytes(photo.data)
    pairs = with_strangers(sorted(photos.iterdir()))[:limit]
    figures: dict[str, object] = {"split": split, "pairs": len(pairs)}
    for number, part in enumerate(parts, 1):
        progress(number, len(parts), part)
        rows, strips = zip(*(judged(part, *pair, truth) for pair in pairs), strict=True)
        write_sheets(list(strips), fresh_folder(folder, part))
        before, after, ideal, verified = np.mean(rows, 0).tolist()
        closed, ceiling = 1 - after / before, 1 - ideal / before
        figures[part] = {"closed": closed, "ceiling": ceiling, "share": closed / ceiling, "verified": verified}
    publish(folder, figures, [])


if __name__ == "__main__":
    main()
