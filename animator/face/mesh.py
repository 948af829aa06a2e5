"""Keeps the edge of the face mesh on the face's visible outline.

In a turn the mesh's far edge goes behind the cheek. Drawn as it is, that fold would tear the picture, and
unfolding it would show hair where skin belongs. So the edge is pushed out to the silhouette, and the band of
vertices inside it is spread evenly up to there.
"""

import functools
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.face import topology
from animator.face.topology import BROWS, LOWER_LIDS, MESH_POINT_COUNT, OVAL, UPPER_LIDS
from animator.models.face import load_face_model
from animator.models.mediapipe import load_mediapipe
from animator.ops.affine import perpendicular

_BAND_ROWS = 2  # rows of vertices inside the edge that are spread out to it
_CHEEK_WIDTH = 0.3  # in eye spans: how far in from the edge a vertex can be and still form the silhouette


class Silhouette:
    """Moves the edge of a posed face mesh out to the face's visible outline."""

    def __init__(self, template: Tensor, triangles: Tensor) -> None:
        flat = template[:MESH_POINT_COUNT, :2]
        edge = flat[OVAL]
        self._outwards = functional.normalize(perpendicular(edge.roll(1, 0) - edge.roll(-1, 0)), dim=1)
        distances, self._nearest_edge = torch.cdist(flat, edge).min(1)
        self._can_protrude = distances < _CHEEK_WIDTH

        weights = _mean_value_weights(flat, triangles)
        band = torch.zeros(MESH_POINT_COUNT, dtype=torch.bool)
        band[OVAL] = True
        for _ in range(_BAND_ROWS):
            band |= (weights[band] > 0).any(0)
        band[OVAL] = False
        band[torch.tensor([UPPER_LIDS, LOWER_LIDS]).flatten()] = band[torch.tensor(BROWS).flatten()] = False
        self._band = band
        inner = torch.eye(int(band.sum())) - weights[band][:, band]
        self._spread = torch.linalg.solve(inner, weights[band] * ~band)

    def unfold(self, points: Tensor, roll: Tensor) -> Tensor:
        """Return the mesh's (count, 468, 3) vertices for (count, 478, 3) landmarks and a roll in radians."""
        vertices = points[:, :MESH_POINT_COUNT].clone()
        flat, turn = vertices[..., :2], roll[:, None, None]
        outwards = self._outwards * turn.cos() + perpendicular(self._outwards) * turn.sin()
        beyond = ((flat - flat[:, OVAL][:, self._nearest_edge]) * outwards[:, self._nearest_edge]).sum(2)
        push = points.new_zeros(len(points), len(OVAL))
        push.scatter_reduce_(1, self._nearest_edge.expand(beyond.shape), beyond * self._can_protrude, "amax")
        push = push.maximum((push.roll(1, 1) + push.roll(-1, 1)) / 2)
        flat[:, OVAL] += push[..., None] * outwards
        flat[:, self._band] = self._spread @ flat
        return vertices


def _mean_value_weights(flat: Tensor, triangles: Tensor) -> Tensor:
    """Return weights that give each vertex as a positive mix of its neighbours, so the mesh cannot fold."""
    weights = torch.zeros(len(flat), len(flat))
    for turn in range(3):
        corner, *others = triangles.roll(turn, 1).unbind(1)
        first, second = (flat[other] - flat[corner] for other in others)
        half_angle = functional.cosine_similarity(first, second).clamp(-0.9999, 1).acos() / 2
        for other, arm in zip(others, (first, second), strict=True):
            weights.index_put_((corner, other), half_angle.tan() / arm.norm(dim=1), accumulate=True)
    return weights / weights.sum(1, keepdim=True)


@functools.cache
def face_silhouette() -> Silhouette:
    """Return the shared `Silhouette` of the average face."""
    return Silhouette(load_face_model().mean, load_mediapipe(torch.device("cpu")).triangles)


def face_vertices(head: PosedShape) -> Tensor:
    """Return the face mesh's (frames, 468, 3) vertices in the picture, with its edge on the visible outline."""
    return face_silhouette().unfold(head.points, head.angles[:, 2])


@functools.cache
def face_triangles() -> Tensor:
    """Return the face mesh's (triangles, 3) vertex indices, with the mouth and the eyes filled in."""
    lips_and_lids = zip([topology.UPPER_LIP, *UPPER_LIDS], [topology.LOWER_LIP, *LOWER_LIDS], strict=True)
    fillings = [torch.tensor(triangle_strip(upper[0], lower[0])) for upper, lower in lips_and_lids]
    return torch.cat([load_mediapipe(torch.device("cpu")).triangles, *fillings])


def triangle_strip(first: list[int], second: list[int]) -> list[tuple[int, int, int]]:
    """Return the triangles that join two equally long rows of vertex indices."""
    triangles = []
    for (a, b), (c, d) in zip(pairwise(first), pairwise(second), strict=True):
        triangles += [(a, b, c), (b, d, c)]
    return [triangle for triangle in triangles if len(set(triangle)) == 3]
