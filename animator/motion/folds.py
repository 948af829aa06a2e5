"""Keeps what looks like folds in a driver's shading: lines where faces crease, which run the way that creases do."""

import functools

import cv2
import numpy as np
import torch
from torch.nn import functional

from animator.core.skin import SIDE
from animator.face import atlas
from animator.models.skin import SIZE
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.planes import Plane, blur, pixel_indices, ramp

# On the picture's left: the landmarks that each kind runs along, and how many pixels to either side it may lie.
_CREASES = {
    "forehead": ([104, 69, 108, 151], 6),
    "frown": ([9, 8], 8),
    "across the bridge": ([122, 168], 2.5),
    "beside the nose": ([244, 188, 196], 3),
    "upper crow's foot": ([130, 124, 156], 3),
    "middle crow's foot": ([130, 35, 143], 3),
    "lower crow's foot": ([25, 31, 111, 116], 3),
    "under the eye": ([128, 121, 120, 119, 118], 3.5),
    "nose to mouth, and dimple": ([209, 129, 203, 206, 216, 212], 6),
    "chin": ([83, 18], 4),
}
_STEPS = 1.0, 3.0  # pixels either way along a crease; in turn, they average nine
_NOISE = 0.018, 0.05  # where a fold starts to count, and counts whole; in the brightness's logarithm, as are depths
_DEEPEST = 0.45
_LIGHT_SHARE = 0.3  # of a fold that goes, as the source may not have it
_RIDGES = 0.8  # of a valley's darkness comes back as light beside it, which also empties a broad smudge
_RESTORED = 2.5  # that, the averaging and the resampling leave a thin line about two fifths of its depth


def folds_in(shading: Plane) -> Plane:
    """Return the folds in a (SIDE, SIDE) change of shading. Spots, and lines that run the wrong way, fade."""
    zones, steps = _creases()
    along = shading
    for both_ways in steps:
        along = sum((cv2.remap(along, each, None, cv2.INTER_LINEAR) for each in both_ways), along) / 3
    along = np.minimum(along, along * _LIGHT_SHARE) * ramp(np.abs(along), *_NOISE) * zones
    along = (along - blur(along, 2) * _RIDGES) * _RESTORED
    return np.asarray(np.tanh(along / _DEEPEST) * _DEEPEST)


@functools.cache
def _creases() -> tuple[Plane, list[list[Plane]]]:
    """Return how likely a crease is at each pixel, from 0 to 1, and the places that `_STEPS` along it lead to."""
    flat, pixels = atlas.flat_vertices() * SIDE / SIZE, pixel_centres(SIDE, SIDE)[..., None, :]
    starts, ends = (flat[[point for path, _ in _CREASES.values() for point in path[part]]] for part in np.s_[:-1, 1:])
    reaches = torch.tensor([reach for path, reach in _CREASES.values() for _ in path[1:]]).repeat(2)
    starts, ends = (
        torch.cat([each, each * torch.tensor([-1, 1]) + torch.tensor([SIDE, 0])]) for each in (starts, ends)
    )
    lines = ends - starts
    shares = (((pixels - starts) * lines).sum(3) / lines.square().sum(1)).clamp(0, 1)
    distances = (pixels - starts - shares[..., None] * lines).norm(dim=3) / reaches
    # A line has no forwards, so directions are averaged with their angles doubled.
    doubled = (-3 * distances.square()).softmax(2) @ torch.view_as_real(
        torch.view_as_complex(functional.normalize(lines)).square()
    )
    directions = torch.view_as_real(torch.view_as_complex(doubled).sqrt()).numpy()
    steps = [[pixel_indices(SIDE) + way * step * directions for way in (-1, 1)] for step in _STEPS]
    return smoothstep(distances.amin(2), 1.7, 0.8).numpy(), steps
