"""What the parser is shown: the picture, and all that the tracker already knows of it."""

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.face.topology import BROWS, LOWER_LIDS, LOWER_LIP, OVAL, UPPER_LIDS, UPPER_LIP, outline
from animator.ops.affine import compose, invert, square_crop_matrices, transform, transform_pixel_centres
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8
from animator.remixing.upright import head_frame
from animator.tracking.segmentation import SEGMENTATION_SIZE, segment_person

PIXELS_PER_SPAN = 80  # the canvas's resolution, in pixels to an eye span
EXTENT = torch.tensor([[-2.6, -2.2], [2.6, 3.8]])  # all that is parsed, in eye spans from the bridge of the nose

_NOSE = [168, 193, 245, 188, 174, 217, 198, 49, 64, 98, 2, 327, 294, 279, 420, 437, 399, 412, 465, 417]
_DRAWN = [  # on each of two planes, in order: a closed curve and its shade
    [(OVAL, 128), (_NOSE, 255), *((brow[:5] + brow[:4:-1], 255) for brow in BROWS)],
    [
        (outline(UPPER_LIP[3], LOWER_LIP[3]), 128),
        (outline(UPPER_LIP[0], LOWER_LIP[0]), 255),
        *((outline(upper[0], lower[0]), 255) for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)),
    ],
]
_TRAINED_EXTENT = 1.4  # eye spans; the training portraits end here


def corners(bounds: Tensor) -> Tensor:
    """Return the (4, 2) corners of a box, from its (2, 2) top left and bottom right."""
    return torch.cartesian_prod(*bounds.T)


def person_probability(picture: Tensor, points: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a (1, 1, h, w) uint8 person mask around the head, and the (2, 3) matrix to it from the picture."""
    around = transform(head_frame(points), corners(EXTENT))
    first, last = around.amin(0).clamp(min=0), around.amax(0).minimum(torch.tensor(picture.shape[1::-1]))
    axis = torch.tensor([float((last - first).max()), 0])
    view = square_crop_matrices((first + last) / 2, axis, SEGMENTATION_SIZE)[None]
    return to_uint8(segment_person(picture, view, device) * 255).permute(0, 3, 1, 2), invert(view)[0]


def drawn_landmarks(points: Tensor, view: Tensor, height: int, width: int) -> Tensor:
    """Return two uint8 planes with the landmarks' shapes filled in: face, nose and brows, then lips and eyes."""
    drawn = np.zeros((len(_DRAWN), height, width), np.uint8)
    places = ((transform(invert(view), points[:, :2]) - 0.5) * 16).round().int().numpy()
    for plane, curves in zip(drawn, _DRAWN, strict=True):
        for curve, shade in curves:
            cv2.fillPoly(plane, [places[curve]], shade, cv2.LINE_AA, 4)
    return torch.from_numpy(drawn)


def parser_planes(
    picture: Tensor, person: tuple[Tensor, Tensor], points: Tensor, view: Tensor, height: int, width: int
) -> Tensor:
    """Return the parser's (1, 8, height, width) input, from -1 to 1. `view` maps its pixels to the picture's."""
    likely = crop(person[0].permute(0, 2, 3, 1), compose(person[1], view)[None], height, width)
    drawn = drawn_landmarks(points, view, height, width)
    planes = [crop(picture[None], view[None], height, width), likely, drawn[None] / 255]
    spans = transform_pixel_centres(compose(invert(head_frame(points)), view)[None], height, width)
    x, y = (spans / _TRAINED_EXTENT).unbind(3)
    place = torch.stack([x.abs().clamp(max=1) * 2 - 1, (y - 0.15).clamp(-1, 1)], 3)
    images = torch.cat([each.permute(0, 2, 3, 1) for each in planes], 3) * 2 - 1
    return torch.cat([images, place], 3).permute(0, 3, 1, 2)
