"""Reads the lips, the mouth map and the frown from the pixels around the landmarks."""

from dataclasses import replace

from torch import Tensor

from animator.core.batches import Observations
from animator.face.mouth_map import read_mouths
from animator.tracking.frown import read_frowns
from animator.tracking.lips import with_corrected_lips


def with_features(pictures: Tensor, faces: Observations) -> Observations:
    """Return the observations with true lips, mouth maps and frowns, read in the uint8 frames that they came from."""
    found = faces.found
    if not found.any():
        return faces
    points = with_corrected_lips(pictures, faces.points.where(found[:, None, None], faces.points[found][0]))
    mouths, frowns = read_mouths(pictures, points) * found[:, None, None, None], read_frowns(pictures, points) * found
    return replace(faces, points=points * found[:, None, None], mouth=mouths, frowns=frowns)
