"""Each part's shape on its own: a few layers in a window of the frontal view, as the genes' encoders read it."""

import functools

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.options import Part
from animator.face.topology import CHIN, OVAL, TEMPLES
from animator.models.genes import LAYERS, GeneConfig
from animator.ops.affine import compose, invert, to_opencv_matrix, transform, transform_pixel_centres
from animator.ops.sampling import crop, remap, sample
from animator.remixing.classes import LABELS_OF, PARTS, UNKNOWN, Label, class_mask
from animator.remixing.frontal import FrontalView, average_face

# Windows are matrices from a square that runs from -1 to 1. This one gives eye spans; the others give places in it.
FRAME = torch.tensor([[1.45, 0, 0], [0, 1.45, 0.15]])
WHOLE = torch.eye(2, 3)
SIDE = 320  # of the frontal label map

_EYE_CORNERS = [33, 133, 362, 263]
_WINDOWS: dict[Part, tuple[list[int], float, float, float]] = {  # what it follows; then half its width, top and bottom
    "hair": ([], 1.45, -1.3, 1.6),
    "eyebrows": (_EYE_CORNERS, 0.8, -0.42, 0.14),
    "eyes": (_EYE_CORNERS, 0.6, -0.07, 0.25),
    "nose": (_EYE_CORNERS, 0.4, -0.1, 0.82),
    "mouth": ([13, 14], 0.5, 0.56, 1.24),
    "face": ([13, 14, 168], 1.15, -0.65, 1.65),
    "body": ([], 1.45, 0.6, 1.6),
}
_IN_OVAL, _ABOVE_BROWS = 16, 32  # flags on a label
_OFF_PHOTO = 15  # stands for UNKNOWN, in the four bits below the flags
_BROW_LINE = -0.15  # the y, in eye spans, above which skin outside the face's oval is scalp
_FACIAL = [Label.SKIN, Label.GLASSES, *(each for part in PARTS[1:5] for each in LABELS_OF[part])]
_COVERING = [Label.HAIR, Label.HAT, Label.EARRINGS]


def from_pixels(side: int) -> Tensor:
    """Return the (2, 3) matrix from a square picture's pixels to the range from -1 to 1."""
    return torch.tensor([[2 / side, 0, -1], [0, 2 / side, -1]])


def windows(points: Tensor) -> Tensor:
    """Return (parts, 2, 3) crop matrices that follow (478, 2) frontal landmarks, so that a gene holds shape alone."""
    average, matrices = average_face()[:, :2], []
    left, right = TEMPLES
    width, height = ((each[right, 0] - each[left, 0], each[CHIN, 1] - each[OVAL[0], 1]) for each in (points, average))
    fit = torch.stack(width) / torch.stack(height)
    for anchors, half_width, top, bottom in _WINDOWS.values():
        size, centre = torch.tensor([half_width, (bottom - top) / 2]), torch.tensor([0, (top + bottom) / 2])
        scale = torch.ones(2) if anchors else fit  # hair and body fit the head
        anchors = anchors or OVAL
        centre = points[anchors].mean(0) + (centre - average[anchors].mean(0)) * scale
        matrices.append(torch.cat([(size * scale).diag(), centre[:, None]], 1))
    return compose(invert(FRAME), torch.stack(matrices))


def in_windows(points: Tensor, part_windows: Tensor) -> Tensor:
    """Return (478, 2) frontal landmarks in each part's window, as (parts, 478, 2)."""
    return transform(invert(compose(FRAME, part_windows)), points)


def flagged(labels: Tensor, points: Tensor) -> Tensor:
    """Add flag bits to a frontal (SIDE, SIDE) label map, for pixels in the face's oval and pixels above the brows."""
    to_pixels = invert(compose(FRAME, from_pixels(SIDE)))
    flags = np.zeros((SIDE, SIDE), np.uint8)
    cv2.fillPoly(flags, [transform(to_pixels, points[OVAL]).int().numpy()], _IN_OVAL)
    flags[: int(to_pixels[1, 1] * _BROW_LINE + to_pixels[1, 2])] += _ABOVE_BROWS
    return torch.where(labels == UNKNOWN, _OFF_PHOTO, labels) + torch.from_numpy(flags)


def unflagged(codes: Tensor) -> Tensor:
    """Return the plain labels of a `flagged` map."""
    labels = codes % _IN_OVAL
    return torch.where(labels == _OFF_PHOTO, UNKNOWN, labels)


@functools.cache
def _layer_table() -> Tensor:
    """Return whether each flagged label is in each of a part's layers, as (parts, labels, LAYERS + 1) 0s and 1s."""
    codes = torch.arange(2 * _ABOVE_BROWS)
    labels, in_oval, above = codes % _IN_OVAL, codes & _IN_OVAL > 0, codes >= _ABOVE_BROWS
    facial, covering = class_mask(labels, _FACIAL), class_mask(labels, _COVERING) | (labels == _OFF_PHOTO)
    table = torch.zeros(len(PARTS), len(codes), LAYERS + 1)
    for layers, part in zip(table, PARTS, strict=True):
        layers[:, : len(LABELS_OF[part])] = labels[:, None] == torch.tensor(LABELS_OF[part])
        layers[:, LAYERS] = covering | (labels == Label.GLASSES)
    hair, face = table[PARTS.index("hair")], table[PARTS.index("face")]
    hair[:, 1], hair[:, LAYERS] = facial & above & ~in_oval, covering & (labels != Label.HAIR)  # 1 is the scalp
    face[:, 0], face[:, LAYERS] = (facial | covering) & in_oval | facial & ~above, covering & ~in_oval & ~above
    return table


def crop_labels(codes: Tensor, window: Tensor, side: int) -> Tensor:
    """Return the (side, side) crop of a flagged map in a window."""
    matrix = to_opencv_matrix(compose(invert(from_pixels(SIDE)), compose(window, from_pixels(side))))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return torch.from_numpy(cv2.warpAffine(codes.numpy(), matrix, (side, side), None, flags, 0, _OFF_PHOTO))


def layers_of(codes: Tensor, part_windows: Tensor, side: int) -> Tensor:
    """Return each part's masks as (parts, LAYERS + 1, side, side), from 0 to 1. The last marks occlusion."""
    crops = (crop_labels(codes, window, 2 * side).int() for window in part_windows)
    fine = torch.stack([functional.embedding(each, table) for table, each in zip(_layer_table(), crops, strict=True)])
    return functional.avg_pool2d(fine.permute(0, 3, 1, 2), 2)


def frontal_places(frontal: FrontalView) -> Tensor:
    """Return the (SIDE, SIDE, 2) position in the picture of each pixel of the frontal map."""
    return frontal.to_picture(transform_pixel_centres(compose(FRAME, from_pixels(SIDE))[None], SIDE, SIDE)[0])


def windows_for(config: GeneConfig, points: Tensor) -> Tensor:
    """Return the encoders' (parts, 2, 3) windows: one for each part if compact, or else the whole frame."""
    return windows(points) if config.compact else WHOLE.expand(len(PARTS), 2, 3)


def photo_views(picture: Tensor, frontal: FrontalView, window: Tensor, side: int) -> Tensor:
    """Return a window of the photo's frontal view as (parts, 3, side, side), for encoders that read photos."""
    view = compose(invert(from_pixels(SIDE)), compose(window, from_pixels(side)))
    return crop(remap(picture, frontal_places(frontal)[None]), view[None], side, side).expand(len(PARTS), -1, -1, -1)


def soft_layers(odds: Tensor, codes: Tensor, part_windows: Tensor, side: int) -> Tensor:
    """Compute `layers_of` differentiably, from (count, classes, h, w) frontal probabilities and flagged `codes`."""
    count, classes, size = odds.shape[:3]
    tables = _layer_table().unflatten(1, (-1, _IN_OVAL))[:, :, :classes].to(odds.device)
    flags = codes[:, None] // _IN_OVAL == torch.arange(tables.shape[1], device=odds.device)[:, None, None]
    layers = torch.einsum("nfchw,pfcl->nplhw", odds[:, None] * flags[:, :, None], tables)
    views = compose(invert(from_pixels(size)), compose(part_windows.cpu(), from_pixels(side))).flatten(0, 1)
    places = transform_pixel_centres(views.to(odds.device), side, side)
    return sample(layers.flatten(0, 1), places).unflatten(0, (count, -1))
