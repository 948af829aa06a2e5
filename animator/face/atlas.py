"""Any face, laid flat on the average one. Training and rendering share this."""

import functools

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.face import openness
from animator.face.fit import FaceFit
from animator.face.mesh import face_triangles, face_vertices
from animator.face.topology import BROWS, LOWER_LIDS, LOWER_LIP, MESH_POINT_COUNT, OVAL, UPPER_LIDS, UPPER_LIP, outline
from animator.models.face import load_face_model
from animator.models.skin import SIZE
from animator.ops.affine import perpendicular, pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.raster import rasterise
from animator.ops.sampling import remap

BROAD_FADE = 34  # pixels from the face's edge, for the mask that the skin network is given
_NOSE = [197, 129, 98, 2, 327, 358]
MID_BROWS = [105, 334, 66, 296, 107, 336]
_NOSTRILS = [48, 115, 220, 4, 440, 344, 278, 327, 2, 98]
_MARGIN = 2  # pixels
_LIP_GAP = 0.04  # keeps each lip's pixels its own


@functools.cache
def flat_vertices() -> Tensor:
    """Return the face mesh's (468, 2) texture coordinates, in the atlas's pixels."""
    model = load_face_model()
    parted = openness.with_lip_gaps(model.mean[None], _LIP_GAP * openness.LIP_PROFILE, model.jaw)
    flat = parted[0, :MESH_POINT_COUNT, :2]
    low, high = flat.amin(0), flat.amax(0)
    return (flat - low) / (high - low) * (SIZE - 2 * _MARGIN) + _MARGIN


def pixel_size() -> Tensor:
    """Return the width and height of one of the atlas's pixels, in eye spans."""
    return load_face_model().mean[:MESH_POINT_COUNT, :2].std(0) / flat_vertices().std(0)


def flatten(picture: Tensor, head: PosedShape) -> Tensor:
    """Unwrap the face in a picture on the CPU to a uint8 (4, SIZE, SIZE) atlas, black outside the face.

    The last plane says how well each part is seen.
    """
    vertices = face_vertices(head)[0, :, :2]
    factor = int(((vertices.amax(0) - vertices.amin(0)).max() / SIZE).ceil().clamp(2, 8))  # against aliasing
    flat = functional.pad(flat_vertices() * factor, (0, 1))[None]
    places, outside = rasterise_face_values(flat, vertices, SIZE * factor, SIZE * factor)
    covered = places[..., :1] < outside
    down, across = torch.gradient(places, dim=(1, 2))
    area = (perpendicular(across) * down).sum(3, keepdim=True)
    seen = smoothstep(area / area[covered].kthvalue(int(covered.sum() * 0.6) + 1).values, 0.2, 0.7) * 255
    planes = (torch.cat([remap(picture, places)[..., :3], seen], 3) * covered).permute(0, 3, 1, 2)
    return functional.avg_pool2d(planes, factor)[0].round().byte()


def rasterise_face_values(vertices: Tensor, values: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Rasterise (468, 2) values over (count, 468, 3) meshes; also return a bound that only uncovered pixels pass."""
    below = values.amax() + 1  # a pixel that is not covered gets its own place, which is above 0
    return rasterise(vertices, values - below, face_triangles(), height, width).add_(below), below


def skin_states(face: FaceFit) -> Tensor:
    """Return the skin network's (count, STATE_SIZE) input: expression, gaps and angles, each of the order of 1."""
    gaps = face.lip_gaps[:, 4:5] * 20, face.eye_heights * 25
    return torch.cat([face.model.expression(face.frontal, face.model.mean) / 2, *gaps, face.head.angles * 6], 1)


def _filled(curves: list[list[int]]) -> NDArray[np.uint8]:
    corners = ((flat_vertices() - 0.5) * 16).round().int().numpy()
    return np.asarray(cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [corners[each] for each in curves], (1,), shift=4))


@functools.cache
def inside(fade: float) -> Tensor:
    """Return a (SIZE, SIZE) mask that is 0 at the face's edge, and 1 from `fade` pixels in."""
    return smoothstep(torch.from_numpy(cv2.distanceTransform(_filled([OVAL]), cv2.DIST_L2, 3)), 1.5, fade)


@functools.cache
def shading_mask() -> Tensor:
    """Return the (SIZE, SIZE) skin mask with a wider fade on the forehead, where an edge to the shading would show."""
    return skin_mask() * inside(22).maximum(smoothstep(pixel_centres(SIZE, SIZE)[..., 1], SIZE / 4, SIZE / 2))


@functools.cache
def around_lips() -> Tensor:
    """Return the (SIZE, SIZE) skin mask without the lips."""
    return skin_mask() * _outside([outline(UPPER_LIP[3], LOWER_LIP[3])])


@functools.cache
def outside_lids() -> Tensor:
    """Return a (SIZE, SIZE) mask that is 0 on the eyes and their lids, and 1 elsewhere."""
    return _outside([outline(upper[2], lower[1]) for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)])


@functools.cache
def cheeks_mask() -> Tensor:
    """Return a (SIZE, SIZE) mask of the skin below the eyes, without the lips and the nose."""
    below_eyes = smoothstep(pixel_centres(SIZE, SIZE)[..., 1] - flat_vertices()[_NOSE[0], 1], 0, 6)
    return around_lips() * below_eyes * _outside([_NOSE])


@functools.cache
def folds_mask() -> Tensor:
    """Return a (SIZE, SIZE) mask of the bare skin that folds: not the lids, brows, nostrils or lips."""
    lids = [outline(upper[2], lower[1]) for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)]
    brows = [brow[:5] + brow[:4:-1] for brow in BROWS]
    # Frown lines touch the brows' ends, and a lip often spills over its landmarks.
    features = _filled([*lids, _NOSTRILS]) + cv2.erode(_filled(brows), np.ones((1, 7)))
    features += cv2.dilate(_filled([outline(UPPER_LIP[3], LOWER_LIP[3])]), np.ones((7, 1)))
    return inside(14) * smoothstep(
        torch.from_numpy(cv2.distanceTransform((features == 0).view(np.uint8), cv2.DIST_L2, 3)), 0.5, 3
    )


@functools.cache
def line_zones() -> Tensor:
    """Return (2, SIZE, SIZE) masks of the forehead, and of the skin between the brows."""
    flat, (x, y) = flat_vertices(), pixel_centres(SIZE, SIZE).unbind(2)
    aside, brows = (x - SIZE / 2).abs(), float(flat[MID_BROWS, 1].mean())
    forehead = smoothstep(y, brows - 3.5, brows - 7) * smoothstep(aside, 0.36 * SIZE, 0.2 * SIZE)
    between = smoothstep(y, brows - 9, brows - 1) * smoothstep(y, float(flat[168, 1]) + 1, float(flat[168, 1]) - 5)
    return torch.stack([forehead, between * smoothstep(aside, 0.09 * SIZE, 0.055 * SIZE)]) * skin_mask().sqrt()


@functools.cache
def skin_mask() -> Tensor:
    """Return a (SIZE, SIZE) mask that fades out towards the face's edge, and leaves out the eyes and the mouth."""
    pairs = zip([UPPER_LIP, *UPPER_LIDS], [LOWER_LIP, *LOWER_LIDS], strict=True)
    return inside(9) * _outside([outline(upper[0], lower[0]) for upper, lower in pairs])


def _outside(curves: list[list[int]]) -> Tensor:
    return 1 - torch.from_numpy(cv2.blur(_filled(curves).astype(np.float32), (3, 3)))
