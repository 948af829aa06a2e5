"""Finds the edges of a drawing's eyes, which a few hand-marked points give only roughly, if at all."""

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.face.openness import IRIS_RIM
from animator.face.topology import IRISES, LOWER_LIDS, MESH_POINT_COUNT, OVAL, UPPER_LIDS
from animator.models.face import load_face_model
from animator.ops.affine import square_crop_matrices, transform
from animator.ops.sampling import crop
from animator.ops.splines import thin_plate_weights

_SIZE, _EYE_WIDTH = 144, 80  # pixels of the patch, and between the eye's corners
_UNLIKE_SKIN = 0.12  # in the channel that differs most
_FLAT_SHARE = 0.6  # of the patch's border that has the skin's colour; fur and photographed skin have less
_THICKEST_LINE = 8
_SOCKET = 0.36  # in eye spans from an eye's middle
_MARGIN = 3  # pixels, so that the lids also cover the eye's soft edge


def fit_drawn_eyes(picture: Tensor, points: Tensor) -> Tensor:
    """Return (478, 3) landmarks with lids and irises moved onto the eyes, where those stand clear on flat colour."""
    points, template = points.clone(), load_face_model().mean[:MESH_POINT_COUNT, :2]
    follows = torch.zeros(MESH_POINT_COUNT, dtype=torch.bool)
    for (upper, *_), (lower, *_), iris in zip(UPPER_LIDS, LOWER_LIDS, IRISES, strict=True):
        left, right = points[[upper[0], upper[-1]], :2]
        matrix = square_crop_matrices((left + right) / 2, (right - left) * _SIZE / _EYE_WIDTH, _SIZE)
        patch = crop(picture[None, ..., :3].contiguous(), matrix[None], _SIZE, _SIZE)[0]
        if (eye := _eye_in(patch)) is None:
            continue
        white = eye & (patch.amin(0) >= 0.8 * patch.amin(0)[eye].max())
        # A drawn outline is as thick as the white is far from the eye's side. The lids then run along its middle.
        line = min(int(white.any(0).nonzero().min() - eye.any(0).nonzero().min()), _THICKEST_LINE)
        opening = _shrunk(eye, line // 2 if line > _MARGIN else -_MARGIN)
        points[torch.tensor([upper, lower]), :2] = transform(matrix, _lids(opening))
        if (dark := _shrunk(eye, line + _MARGIN) & ~white).any():
            centre, radius = cv2.minEnclosingCircle(dark.nonzero().flip(1).float().numpy())
            points[iris : iris + 5, :2] = transform(matrix, torch.tensor(centre) + 0.5 + IRIS_RIM * radius)
        follows |= (template - template[upper + lower].mean(0)).norm(dim=1) < _SOCKET
        follows[upper + lower] = False
    follows[OVAL] = False
    # The skin around a large eye makes way for it, so that the mesh does not fold.
    mesh = points[:MESH_POINT_COUNT, :2]
    mesh[follows] = thin_plate_weights(template[~follows], template[follows]) @ mesh[~follows]
    return points


def _shrunk(mask: Tensor, pixels: int) -> Tensor:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(pixels) + 1,) * 2)
    return torch.from_numpy((cv2.erode if pixels > 0 else cv2.dilate)(mask.byte().numpy(), disc)).bool()


def _lids(opening: Tensor) -> Tensor:
    """Return (2, 9, 2) points along a mask's upper and lower edge, closest together where it curves most."""
    rows, columns = opening.nonzero().T + 0.5
    x = columns.min().lerp(columns.max(), (1 - torch.linspace(0, torch.pi, 9).cos()) / 2)
    y = torch.stack([torch.stack(rows[(columns - each).abs() < 1].aminmax()) for each in x], 1)
    y[:, [0, -1]] = y[:, [0, -1]].mean(0)
    return torch.stack([x.expand_as(y), y], 2)


def _eye_in(patch: Tensor) -> Tensor | None:
    """Return the mask of the shape in the patch's middle, if it is as wide as the eye and has skin all around it."""
    border = torch.ones(_SIZE, _SIZE, dtype=torch.bool)
    border[1:-1, 1:-1] = False
    unlike = (patch - patch[:, border].median(1).values[:, None, None]).abs().amax(0) > _UNLIKE_SKIN
    outlines = cv2.findContours(unlike.byte().numpy(), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    around = [each for each in outlines if cv2.pointPolygonTest(each, (_SIZE / 2, _SIZE / 2), False) > 0]
    eye = torch.from_numpy(cv2.drawContours(np.zeros((_SIZE, _SIZE), np.uint8), around, -1, 1, cv2.FILLED)).bool()
    is_clear = (~unlike[border]).float().mean() > _FLAT_SHARE and not eye[border].any()
    return eye if is_clear and abs(eye.any(0).sum() / _EYE_WIDTH - 1) < 0.25 else None
