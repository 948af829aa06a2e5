"""Each part's shape on its own: a few layers in a window of the frontal view, as the genes' encoders read it."""

import functools
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.core.options import Part
from animator.face.topology import CHIN, OVAL, TEMPLES
from animator.models.genes import LAYERS, GeneConfig
from animator.ops.affine import compose, invert, to_opencv_matrix, transform, transform_pixel_centres
from animator.ops.sampling import crop, remap, sample
from animator.remixing.classes import LABELS_OF, PARTS, UNKNOWN, Label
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
_COVERING = [Label.HAIR, Label.HAT, Label.EARRINGS, _OFF_PHOTO]

# The label that stands for each layer of each part, in colour maps.
_LAYERED = {**LABELS_OF, "hair": [Label.HAIR, Label.SKIN]}
LAYER_LABELS = torch.tensor([(labels + [Label.BACKGROUND] * LAYERS)[:LAYERS] for labels in _LAYERED.values()])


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


def overlay_hair(codes: Tensor, other: Tensor) -> Tensor:
    """Return a flagged map with the hair of another laid over it."""
    return torch.where(other % _IN_OVAL == Label.HAIR, codes - codes % _IN_OVAL + Label.HAIR, codes)


def _layer(part: Part, code: int) -> int | None:
    """Return the part's layer for a flagged label: LAYERS if it may hide the part, and None if it is unrelated."""
    label, in_oval, above = code % _IN_OVAL, code & _IN_OVAL, code & _ABOVE_BROWS
    if part == "hair" and label in _FACIAL and above and not in_oval:
        return 1  # the scalp
    if part == "face" and (label in _FACIAL or label in _COVERING):
        if in_oval or (label in _FACIAL and not above):
            return 0
        return None if above else LAYERS
    if label in LABELS_OF[part]:
        return LABELS_OF[part].index(Label(label))
    return LAYERS if label in _COVERING or (label == Label.GLASSES and part != "hair") else None


@functools.cache
def _tables() -> np.ndarray:
    tables = np.zeros((len(PARTS), 256, LAYERS + 1), np.uint8)
    for table, part in zip(tables, PARTS, strict=True):
        for code in range(2 * _ABOVE_BROWS):
            if (layer := _layer(part, code)) is not None:
                table[code, layer] = 255
    return tables.view(np.uint32)[..., 0]


def crop_labels(codes: Tensor, window: Tensor, side: int) -> Tensor:
    """Return the (side, side) crop of a flagged map in a window."""
    matrix = to_opencv_matrix(compose(invert(from_pixels(SIDE)), compose(window, from_pixels(side))))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return torch.from_numpy(cv2.warpAffine(codes.numpy(), matrix, (side, side), None, flags, 0, _OFF_PHOTO))


def layers_of(codes: Tensor, part_windows: Tensor, side: int) -> Tensor:
    """Return each part's masks as (parts, LAYERS + 1, side, side), from 0 to 1. The last marks occlusion."""
    layers = np.empty((len(PARTS), side, side, LAYERS + 1), np.uint8)
    for table, window, layer in zip(_tables(), part_windows, layers, strict=True):
        fine = table.take(crop_labels(codes, window, 2 * side).numpy())[..., None].view(np.uint8)
        cv2.resize(fine, (side, side), layer, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(layers).permute(0, 3, 1, 2) / 255


def frontal_places(frontal: FrontalView) -> Tensor:
    """Return the (SIDE, SIDE, 2) position in the picture of each pixel of the frontal map."""
    return frontal.to_picture(transform_pixel_centres(compose(FRAME, from_pixels(SIDE))[None], SIDE, SIDE)[0])


def frontal_picture(picture: Tensor, places: Tensor) -> Tensor:
    """Return the picture resampled at its `frontal_places`."""
    return remap(picture, places[None])[0]


def windows_for(config: GeneConfig, points: Tensor) -> Tensor:
    """Return the encoders' (parts, 2, 3) windows: one for each part if compact, or else the whole frame."""
    return windows(points) if config.compact else WHOLE.expand(len(PARTS), 2, 3)


def encoder_views(config: GeneConfig, codes: Tensor, looking: Tensor, picture: Callable[[], Tensor]) -> Tensor:
    """Return the encoders' (parts, channels, side, side) input, cropped from the frontal view by `looking`."""
    if config.compact:
        return layers_of(codes, looking, config.side)
    view = compose(invert(from_pixels(SIDE)), compose(looking[0], from_pixels(config.side)))
    return crop(picture()[None], view[None], config.side, config.side).expand(len(PARTS), -1, -1, -1)


def soft_layers(odds: Tensor, codes: Tensor, part_windows: Tensor, side: int) -> Tensor:
    """Compute `layers_of` differentiably, from (count, classes, h, w) frontal probabilities and flagged `codes`."""
    count, classes, size = odds.shape[:3]
    tables = torch.from_numpy(_tables()[..., None].view(np.uint8)[:, : 2 * _ABOVE_BROWS] / np.float32(255))
    tables = tables.unflatten(1, (-1, _IN_OVAL))[:, :, :classes].to(odds.device)
    flags = codes[:, None] // _IN_OVAL == torch.arange(tables.shape[1], device=odds.device)[:, None, None]
    layers = torch.einsum("nfchw,pfcl->nplhw", odds[:, None] * flags[:, :, None], tables)
    views = compose(invert(from_pixels(size)), compose(part_windows.cpu(), from_pixels(side))).flatten(0, 1)
    places = transform_pixel_centres(views.to(odds.device), side, side)
    return sample(layers.flatten(0, 1), places).unflatten(0, (count, -1))
