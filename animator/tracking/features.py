"""Reads the lips, the mouth map and the frown from the pixels around the landmarks."""

from dataclasses import replace

from torch import Tensor

from animator.core.batches import Observations
from animator.face.mouth_map import read_in_patches
from animator.face.mouth_patch import HEIGHT, WIDTH, patch_matrices
from animator.ops.sampling import crop
from animator.tracking.frown import read_frowns
from animator.tracking.lips import corrected_in_patches


def with_features(pictures: Tensor, faces: Observations) -> Observations:
    """Return the observations with true lips, mouth maps and frowns, read in the uint8 frames that they came from."""
    found = faces.found
    if not found.any():
        return faces
    points = faces.points.where(found[:, None, None], faces.points[found][0])
    matrices = patch_matrices(points)
    patches = crop(pictures, matrices, HEIGHT, WIDTH)[:, :3]
    points = corrected_in_patches(patches, matrices, points)
    mouths = read_in_patches(patches, matrices, points) * found[:, None, None, None]
    frowns = read_frowns(pictures, points) * found
    return replace(faces, points=points * found[:, None, None], mouth=mouths, frowns=frowns)
