"""How far apart two people's parts are, by dlib's points or by label maps."""

import numpy as np
import torch
from torch import Tensor

from animator.core.options import Part
from animator.ops.affine import compose, invert, similarity, transform, transform_pixel_centres
from animator.ops.sampling import remap
from animator.ops.splines import ThinPlateSpline
from animator.remixing import shapes
from animator.remixing.classes import LABELS_OF, UNKNOWN, Label, class_mask, labels_at
from animator.remixing.frontal import FrontalView
from benchmarks.judge import Array
from benchmarks.pictures import Picture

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
