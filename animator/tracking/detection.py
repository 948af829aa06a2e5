"""Finds faces in whole pictures, as regions: (centre x, centre y, top edge x, top edge y) of a levelled square."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.graph import Graph
from animator.ops.affine import perpendicular, pixel_centres, square_crop_matrices, transform
from animator.ops.inference import compiled
from animator.ops.sampling import crop

_SIZE, _GRID = 192, 48  # pixels along the detector's input, and anchors along its output
_LEAST_SCORE = 0.5
_MARGIN = 1.5  # the mesh network was trained on this much more than the face
_WIDE_VIEW, _TILE_STRIDE = 1.8, 0.85  # in picture sides; in tile sides at most, so that tiles overlap
_MERGE_DISTANCE = 0.3  # in region sides; detections this close are averaged into one face
_TILE = 0.4  # of the longer side; the detector sees faces down to about a twentieth of its view


def detect(detector: Graph, picture: Tensor, *, tiled: bool = False, turns: int = 0) -> Tensor:
    """Return the regions of the faces in one uint8 picture, largest first.

    `tiled` finds faces too small for the whole view, and `turns` those that lie so many quarter turns clockwise.
    """
    height, width = picture.shape[:2]
    views = (_tiles if tiled else _whole_views)(width, height)
    for _ in range(turns):
        views[:, 2:] = perpendicular(views[:, 2:])
    matrices = square_crop_matrices(views[:, :2], views[:, 2:], _SIZE)
    crops = crop(picture.expand(len(views), -1, -1, -1), matrices, _SIZE, _SIZE)
    boxes, logits = (each.cpu() for each in compiled(detector)(crops * 2 - 1))
    anchors = pixel_centres(_GRID, _GRID).view(-1, 2) * (_SIZE / _GRID)
    centres = transform(matrices, boxes[..., :2] + anchors)
    across = functional.normalize(boxes[..., 6:8] - boxes[..., 4:6], dim=-1)  # from eye to eye
    sides = across * boxes[..., 2:4].amax(-1, keepdim=True)
    sides = (sides * views[:, None, 2:3] + perpendicular(sides) * views[:, None, 3:]) * (_MARGIN / _SIZE)
    scores = logits[..., 0].sigmoid()
    likely = scores > _LEAST_SCORE
    return _merge(torch.cat([centres, sides], -1)[likely], scores[likely])


def _whole_views(width: int, height: int) -> Tensor:
    """Return two regions that cover the whole picture. The wider one is for faces that fill it."""
    return torch.tensor([[width / 2, height / 2, max(width, height) * zoom, 0] for zoom in (1, _WIDE_VIEW)])


def _tiles(width: int, height: int) -> Tensor:
    side = max(width, height) * _TILE

    def centres(length: int) -> list[float]:
        count = math.ceil(length / (_TILE_STRIDE * side))
        return [(index + 0.5) * length / count for index in range(count)]

    return torch.tensor([[x, y, side, 0] for y in centres(height) for x in centres(width)])


def _merge(regions: Tensor, scores: Tensor) -> Tensor:
    faces = regions[:0]
    while len(regions):
        best = regions[scores.argmax()]
        same = (regions[:, :2] - best[:2]).norm(dim=1) <= _MERGE_DISTANCE * best[2:].norm()
        faces = torch.cat([faces, (scores[same] @ regions[same] / scores[same].sum())[None]])
        regions, scores = regions[~same], scores[~same]
    return faces[faces[:, 2:].norm(dim=1).argsort(descending=True)]


def region_around(points: Tensor) -> Tensor:
    """Return the (count, 4) regions that MediaPipe would crop next, given (count, 478, 3) landmarks."""
    low, high = points[..., :2].amin(1), points[..., :2].amax(1)
    across = functional.normalize(points[:, 263, :2] - points[:, 33, :2], dim=1)
    return torch.cat([(low + high) / 2, across * (high - low).amax(1, keepdim=True) * _MARGIN], 1)


def region_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return how far regions differ in place, size and angle, as a share of the second's side."""
    distance: Tensor = (first - second).norm(dim=-1) / second[..., 2:].norm(dim=-1)
    return distance
