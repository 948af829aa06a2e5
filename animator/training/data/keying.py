"""People cut out of photos with a plain wall, and the scenery beside people in the others."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from animator import media
from animator.core.errors import AnimatorError
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.sampling import resize
from animator.ops.tensors import to_uint8
from animator.ops.unmixing import foreground_share, nearby_colours
from animator.remixing.classes import UNKNOWN, Label
from animator.tracking.segmentation import rough_mask
from animator.training.data import corpus, parsing

_PHOTOS_A_PERSON, _EVERY = 3, 3  # of someone's many photos, so many are taken, so far apart
_MOST_PEOPLE, _MOST_SCENERY, _MOST_LABELLED = 900, 400, 1200
_DEVELOPMENT_SHARE = 0.06
_LARGEST = 512  # pixels a side
_PLAIN = 0.035  # the most that a plain wall's colours stray from a smooth one's
_CONTRAST = 0.3  # between person and wall, along most of the outline
_STRANDS, _EDGE = 0.06, 0.02  # how far the true outline may lie outside and inside the rough one, in picture widths
_LEAST_SCENERY = 0.22  # of the picture's width


@dataclass
class MatteData:
    """What the matte's examples are made of. All pictures are uint8, and a fourth channel is the opacity."""

    people: list[Tensor] = field(default_factory=list)  # keyed
    outlined: list[Tensor] = field(default_factory=list)  # real photos, whose outline is only roughly known
    scenery: list[Tensor] = field(default_factory=list)


def whole_mask(picture: Tensor) -> Tensor:
    """Return the segmenter's (H, W) probability of a person, from one look at the whole of a uint8 picture."""
    return rough_mask(picture, torch.zeros(0, 478, 3), (picture.shape[0], picture.shape[1]))


def _depth(area: Tensor) -> Tensor:
    """Return how far inside a boolean area each pixel lies, in picture widths."""
    return torch.from_numpy(cv2.distanceTransform(area.byte().numpy(), cv2.DIST_L2, 3)).clamp(max=1e4) / area.shape[1]


def key_person(picture: Tensor, rough: Tensor) -> Tensor | None:
    """Return the person as uint8 (H, W, 4) by their difference from the wall, or None if it is not plain enough."""
    colours, inside, outside = picture.permute(2, 0, 1) / 255, _depth(rough > 0.5), _depth(rough <= 0.5)
    far = outside > _STRANDS
    if far.float().mean() < 0.08 or (inside > _STRANDS).float().mean() < 0.1:
        return None
    coarse = functional.adaptive_avg_pool2d(torch.cat([colours * far, far[None]]), 24)
    wall = push_pull_inpaint(coarse[:3] / coarse[3].clamp(min=1e-6), coarse[3])
    wall = functional.interpolate(wall[None], rough.shape, mode="bilinear")[0]
    difference = (colours - wall).abs().amax(0)
    if (difference[far] > _PLAIN).float().mean() > 0.02:
        return None
    bare = (outside > _EDGE / 2) & (difference < 2 * _PLAIN)
    front, wall = nearby_colours(colours, torch.where(bare, 0, 0.5 + 0.5 * (inside > _EDGE / 2)), 2)
    outline = (inside > 0) & (inside < _EDGE / 2)
    if ((front - wall).norm(dim=0)[outline] > _CONTRAST).float().mean() < 0.6:
        return None
    share = foreground_share(colours, front, wall, smoothstep(rough, 0.4, 0.8), _PLAIN**2)
    # Hair's highlights lie towards a pale wall, and the wall's noise towards the person.
    opacity = ((share - 0.05) / 0.75).clamp(0, 1) * smoothstep(outside, 1.5 * _STRANDS, _STRANDS)
    opacity = opacity.maximum(smoothstep(inside, _EDGE / 2, _EDGE) * smoothstep(rough, 0.9, 0.99))
    own = front.lerp(wall + (colours - wall) / opacity.clamp(min=0.05), smoothstep(opacity, 0.05, 0.5))
    return to_uint8(torch.cat([own, opacity[None]])[None] * 255)[0].contiguous()


def _scenery_in(picture: Tensor, rough: Tensor) -> Tensor | None:
    """Return the largest square of the picture that shows no one, if it is large enough."""
    empty = functional.pad(_depth(rough < 0.1) > _EDGE, (1, 1, 1, 1)).byte().numpy()
    _, half, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(empty, cv2.DIST_C, 3))
    side = 2 * int(half) - 1
    return (
        picture[y - int(half) :, x - int(half) :][:side, :side].clone() if side > _LEAST_SCENERY * len(rough) else None
    )


def _has_plain_corners(picture: Tensor) -> bool:
    """Return whether the top corners are flat, which spares segmenting most photos."""
    side = len(picture) // 7
    return all(
        each.float().std((0, 1)).max() < 255 * _PLAIN for each in (picture[:side, :side], picture[:side, -side:])
    )


def _pictures(root: Path, split: corpus.Split) -> Iterator[tuple[Tensor, corpus.Portrait | None]]:
    """Yield a frame of each clip and a few photos of each person. The largest files, being sharpest, come first."""
    for clip in corpus.clips(root, split):
        with media.VideoReader(clip.path) as reader:
            yield next(iter(reader.batches(1))).pixels[0, ..., :3], None
    seen = Counter[str]()
    photos = [each for each in corpus.portraits(root, split) if not each.traits.soft]
    counts = Counter(each.identity for each in photos)
    for photo in sorted(photos, key=lambda each: (counts[each.identity] == 1, -len(each.data))):
        seen[photo.identity] += 1
        if seen[photo.identity] in range(1, _PHOTOS_A_PERSON * _EVERY, _EVERY):
            yield media.decode_photo(photo.data, photo.key)[..., :3], photo


@torch.no_grad()
def gather(root: Path, split: corpus.Split, share: float = 1) -> MatteData:
    """Return a split's keyed people, outlined photos and scenery, or a `share` of as many as training needs."""
    data, maps = MatteData(), corpus.label_maps(root)
    for picture, photo in _pictures(root, split):
        zoom = min(_LARGEST / max(picture.shape), 1)
        picture = resize(picture, round(picture.shape[1] * zoom), round(len(picture) * zoom)).contiguous()
        if photo and photo.key in maps and len(data.outlined) < share * _MOST_LABELLED:
            labels = parsing.read_labels(maps[photo.key], photo, picture)
            opacity = torch.where(labels == UNKNOWN, 128, (labels != Label.BACKGROUND) * 255).byte()
            data.outlined.append(torch.cat([picture, opacity[..., None]], 2))
        is_plain = _has_plain_corners(picture)
        wanted = len(data.people) < share * _MOST_PEOPLE if is_plain else len(data.scenery) < share * _MOST_SCENERY
        if photo and not (wanted and (is_plain or photo.key not in maps)):
            continue
        rough = whole_mask(picture)
        if (found := key_person(picture, rough) if is_plain else _scenery_in(picture, rough)) is not None:
            (data.people if is_plain else data.scenery).append(found)
        if not photo:  # only clips show hands and whole torsos
            data.outlined.append(torch.cat([picture, to_uint8(rough[None, None] * 255)[0]], 2))
        if len(data.people) >= share * _MOST_PEOPLE and len(data.scenery) >= share * _MOST_SCENERY:
            break
    return data


def gather_both(root: Path) -> tuple[MatteData, MatteData]:
    """Return the training data and the development data, which is the same where too few people are held out."""
    training, development = gather(root, "training"), gather(root, "development", _DEVELOPMENT_SHARE)
    if not (training.people and training.scenery):
        raise AnimatorError(f"{root} needs portraits before a plain wall, and others with scenery beside the person.")
    return training, development if development.people and development.scenery else training
