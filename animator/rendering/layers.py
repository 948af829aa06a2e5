"""Separates the person from the background, and fills in the background behind them."""

import math

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.core.state import PosedShape
from animator.face.pose import picture_roll
from animator.face.topology import MESH_POINT_COUNT, NOSE_TIP
from animator.models.graph import Graph
from animator.ops.affine import invert, square_crop_matrices, transform, transform_pixel_centres
from animator.ops.inpainting import inpaint_background
from animator.ops.sampling import sample
from animator.ops.tensors import to_uint8
from animator.tracking.segmentation import SEGMENTATION_SIZE, segment_person

_VIEW = 6.0  # the matte's side, in eye spans
_PIXELS_PER_SPAN = SEGMENTATION_SIZE / _VIEW
_MARGIN, _FEATHER = 0.05, 0.07  # eye spans of background that move with the head, so that no hair is left behind


def split_layers(picture: Tensor, head: PosedShape, network: Graph) -> tuple[Tensor, Tensor]:
    """Return the person's (H, W) uint8 matte, and the picture with the background inpainted over them.

    The two differ only where the matte is fully opaque, so laying one over the other gives the picture exactly.
    """
    points = head.points[0, :MESH_POINT_COUNT, :2]
    roll = picture_roll(head)  # the network knows only upright people
    level = torch.tensor([math.cos(roll), math.sin(roll)])
    view = square_crop_matrices(points.mean(0), level * head.scale * _VIEW, SEGMENTATION_SIZE)[None]
    person = segment_person(picture, view, network)[0, 0].numpy()
    outside = _distance_from_person(person, transform(invert(view), points)[0].numpy()) / _PIXELS_PER_SPAN
    places = transform_pixel_centres(invert(view), *picture.shape[:2])
    opacity = (_MARGIN + _FEATHER - sample(torch.from_numpy(outside)[None, None], places)) / _FEATHER
    matte = to_uint8(opacity * 255)[0, ..., 0]
    hidden = matte == 255
    return matte, torch.where(hidden[..., None], inpaint_background(picture, ~hidden), picture)


def _distance_from_person(person: NDArray[np.float32], face: NDArray[np.float32]) -> NDArray[np.float32]:
    solid = (person > 0.3).astype(np.uint8)
    # The network may miss a statue or a drawing; the face, and room for a skull, always count.
    skull = cv2.convexHull(((face - face.mean(0)) * 1.08 + face.mean(0)).round().astype(np.int32))
    cv2.fillConvexPoly(solid, skull, 1)
    labels = cv2.connectedComponents(solid)[1]
    column, row = face[NOSE_TIP].astype(int)
    elsewhere = (labels != labels[row, column]).astype(np.uint8)
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), np.float32)
