"""Separates the person from the background, and fills in the background behind them."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.models.graph import Graph
from animator.motion.pose import Heads
from animator.rendering.patching import patched
from animator.sampling import crop, dense, invert, map_pixels, resize, sample, square, to_bytes, transform
from animator.topology import MESH_POINT_COUNT, NOSE_TIP

SIZE = 256
_VIEW = 6.0  # the matte's side, in eye spans
_PIXELS_PER_SPAN = SIZE / _VIEW
_MOST_PATCHED = 1024  # pixels a side
_MARGIN, _FEATHER = 0.05, 0.07  # eye spans of background that move with the head, so that no hair is left behind


def split(picture: Tensor, head: Heads, network: Graph) -> tuple[Tensor, Tensor]:
    """The person's (H, W) uint8 matte, and the picture without them.

    The two differ only where the matte is fully opaque, so laying one over the other gives the picture exactly.
    """
    points = head.points()[0, :MESH_POINT_COUNT, :2]
    view = square(points.mean(0), functional.pad(head.scale * _VIEW, (0, 1)), SIZE)[None]
    person = see_person(picture, view, network)[0, 0].numpy()
    outside = _distance_from_person(person, transform(invert(view), points)[0].numpy()) / _PIXELS_PER_SPAN
    places = map_pixels(invert(view), *picture.shape[:2])
    opacity = (_MARGIN + _FEATHER - sample(torch.from_numpy(outside)[None, None], places)) / _FEATHER
    matte = to_bytes(opacity * 255)[0, ..., 0]
    hidden = matte == 255
    return matte, torch.where(hidden[..., None], _behind(picture, ~hidden), picture)


def see_person(picture: Tensor, view: Tensor, network: Graph) -> Tensor:
    """(1, 1, SIZE, SIZE): how likely each pixel of a view is to be part of a person."""
    device = next(network.buffers()).device
    likely: Tensor = network(crop(picture[None, ..., :3].contiguous(), view, SIZE, SIZE).to(device))[0].cpu()
    return likely


def _distance_from_person(person: NDArray[np.float32], face: NDArray[np.float32]) -> NDArray[np.float32]:
    solid = (person > 0.3).astype(np.uint8)
    # The network may miss a statue or a drawing; the face, and room for a skull, always count.
    skull = cv2.convexHull(((face - face.mean(0)) * 1.08 + face.mean(0)).round().astype(np.int32))
    cv2.fillConvexPoly(solid, skull, 1)
    labels = cv2.connectedComponents(solid)[1]
    column, row = face[NOSE_TIP].astype(int)
    elsewhere = (labels != labels[row, column]).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)


def _behind(picture: Tensor, known: Tensor) -> Tensor:
    """Pieces of the background where some fit, brought to the colours around them; elsewhere those colours alone."""
    height, width = known.shape
    size = [max(round(side * min(_MOST_PATCHED / max(height, width), 1)), 1) for side in (width, height)]
    small, seen = resize(picture, *size), resize(known.byte() * 255, *size) == 255
    copied, trust = patched(small, seen)
    planes = small.permute(2, 0, 1).float()
    plain, lacking = spread(planes, seen.float()), spread(planes - copied, seen * trust)
    return resize(_as_picture(plain.lerp(copied + lacking, trust)), width, height)


def filled(picture: Tensor, known: Tensor) -> Tensor:
    return _as_picture(spread(picture.permute(2, 0, 1).float(), known.float()))


def _as_picture(planes: Tensor) -> Tensor:
    planes[3:] = (planes[3:] / 255).round() * 255  # clear corners must not make the wall behind the head half clear
    return to_bytes(planes[None])[0]


def spread(planes: Tensor, weights: Tensor) -> Tensor:
    """Push-pull: each hole in (channels, H, W) planes takes the values around it, more blurred the deeper it is."""
    levels = [dense(torch.cat([planes * weights, weights[None]])[None])]
    while max(levels[-1].shape[2:]) > 1:
        levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
    whole = levels[-1][:, -1:]
    values = levels[-1][:, :-1] / whole if whole > 1e-8 else planes.mean((1, 2))[None, :, None, None]
    for level in levels[:0:-1]:
        values = functional.interpolate(values, level.shape[2:], mode="bilinear")
        values = values.lerp(level[:, :-1] / level[:, -1:].clamp(min=1e-8), (level[:, -1:] * 2).clamp(max=1))
    return functional.interpolate(values, planes.shape[1:], mode="bilinear")[0].contiguous()
