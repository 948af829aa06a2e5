"""Separates the person from the background, and fills in the background behind them."""

import math

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.core.state import PosedShape
from animator.face.pose import picture_roll
from animator.face.topology import MESH_POINT_COUNT
from animator.models.graph import Graph
from animator.ops.affine import invert, square_crop_matrices, transform, transform_pixel_centres
from animator.ops.inpainting import inpaint_background
from animator.ops.sampling import sample
from animator.ops.tensors import to_uint8
from animator.tracking.segmentation import SEGMENTATION_SIZE, segment_person

_VIEW = 6.0  # the matte's side, in eye spans
_PIXELS_PER_SPAN = SEGMENTATION_SIZE / _VIEW
_MARGIN, _FEATHER = 0.05, 0.07  # eye spans of background that move with the head, so that no hair is left behind
_BEYOND_EDGE = 0.75  # eye spans; about as far as a tilted head brings its crown into the picture
_LIKE_BACKGROUND = 25  # levels of 255


def split_layers(
    picture: Tensor, head: PosedShape, network: Graph, people: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the person's (H, W) uint8 matte, and the picture with the background inpainted over them.

    The two differ only where the matte is fully opaque, so laying one over the other gives the picture exactly.
    Given the (count, 478, 3) landmarks of all the `people` in a group, it holds each of them.
    """
    points = head.points[0, :MESH_POINT_COUNT, :2]
    roll = picture_roll(head)  # the network knows only upright people
    level = torch.tensor([math.cos(roll), math.sin(roll)])
    view = square_crop_matrices(points.mean(0), level * head.scale * _VIEW, SEGMENTATION_SIZE)[None]
    person = segment_person(picture, view, network)[0, 0].numpy()
    faces = (head.points if people is None else people)[:, :MESH_POINT_COUNT, :2]
    outside = _distance_from_people(person, transform(invert(view), faces).numpy()) / _PIXELS_PER_SPAN
    places = transform_pixel_centres(invert(view), *picture.shape[:2])
    opacity = (_MARGIN + _FEATHER - sample(torch.from_numpy(outside)[None, None], places)) / _FEATHER
    matte = to_uint8(opacity * 255)[0, ..., 0]
    hidden = matte == 255
    return matte, torch.where(hidden[..., None], inpaint_background(picture, ~hidden), picture)


def extend_layer(layer: Tensor, behind: Tensor | None, span: float) -> tuple[Tensor, int]:
    """Return a uint8 (H, W, channels) layer carried on past its edges, and the pixels added on each side.

    A head that moves away from an edge would otherwise trail streaks. Colours are mirrored, which keeps hair's grain.
    The matte, its last channel, is not, as that would show a second head: it narrows outwards, as a crown does.
    Nor does it carry on where the edge shows only the background that is `behind` the layer.
    """
    pad = math.ceil(span * _BEYOND_EDGE)
    extended = cv2.copyMakeBorder(layer.contiguous().numpy(), pad, pad, pad, pad, cv2.BORDER_REFLECT)
    matte = layer[..., -1].numpy().copy()
    if behind is not None:
        for edge in (np.s_[0], np.s_[:, 0], np.s_[:, -1]):  # at the bottom there is always a body
            difference = (layer[edge][:, :3].float() - behind[edge][:, :3]).abs().amax(1).numpy()
            matte[edge] *= cv2.blur(difference[None], (math.ceil(span * _FEATHER), 1))[0] > _LIKE_BACKGROUND
    matte = np.pad(matte, pad, "edge")
    for strip in (matte[:pad], matte[::-1][:pad], matte.T[:pad], matte.T[::-1][:pad]):
        inside = cv2.distanceTransform(strip[-1:].copy(), cv2.DIST_L1, 3)
        strip[:] = strip * ((inside - np.arange(pad, 0, -1)[:, None]) / (_FEATHER * span)).clip(0, 1)
    extended[..., -1] = np.minimum(extended[..., -1], matte)
    extended[pad:-pad, pad:-pad] = layer.numpy()
    return torch.from_numpy(extended), pad


def _distance_from_people(person: NDArray[np.float32], faces: NDArray[np.float32]) -> NDArray[np.float32]:
    skulls = np.zeros(person.shape, np.uint8)
    # The network may miss a statue or a drawing; the face, and room for a skull, always count.
    for face in faces:
        skull = cv2.convexHull(((face - face.mean(0)) * 1.08 + face.mean(0)).round().astype(np.int32))
        cv2.fillConvexPoly(skulls, skull, 1)
    labels = cv2.connectedComponents(skulls | (person > 0.3))[1]
    elsewhere = np.isin(labels, np.unique(labels[skulls > 0]), invert=True).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)
