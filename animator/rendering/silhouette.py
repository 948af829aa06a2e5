"""Keeps the edge of the face mesh on the face's visible outline.

In a turn the mesh's far edge goes behind the cheek. Drawn as it is, that fold would tear the picture, and
unfolding it would show hair where skin belongs. So the edge is pushed out to the silhouette, and the band of
vertices inside it is spread evenly up to there.
"""

import torch
from torch import Tensor
from torch.nn import functional

from animator.sampling import perpendicular
from animator.topology import BROWS, LOWER_LIDS, MESH_POINT_COUNT, OVAL, UPPER_LIDS

_BAND_ROWS = 2
_CHEEK_WIDTH = 0.3  # in eye spans: how far in from the edge a vertex can be and still form the silhouette


class Silhouette:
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
        """The mesh's (count, 468, 3) vertices."""
        vertices = points[:, :MESH_POINT_COUNT].clone()
        flat, turn = vertices[..., :2], roll[:, None, None]
        outwards = self._outwards * turn.cos() + perpendicular(self._outwards) * turn.sin()
        beyond = ((flat - flat[:, OVAL][:, self._nearest_edge]) * outwards[:, self._nearest_edge]).sum(2)
        push = torch.zeros(len(points), len(OVAL))
        push.scatter_reduce_(1, self._nearest_edge.expand_as(beyond), beyond * self._can_protrude, "amax")
        push = push.maximum((push.roll(1, 1) + push.roll(-1, 1)) / 2)
        flat[:, OVAL] += push[..., None] * outwards
        flat[:, self._band] = self._spread @ flat
        return vertices


def _mean_value_weights(flat: Tensor, triangles: Tensor) -> Tensor:
    """Each vertex as a positive mix of its neighbours, which reproduces `flat` and cannot fold."""
    weights = torch.zeros(len(flat), len(flat))
    for turn in range(3):
        corner, *others = triangles.roll(turn, 1).unbind(1)
        first, second = (flat[other] - flat[corner] for other in others)
        half_angle = functional.cosine_similarity(first, second).clamp(-0.9999, 1).acos() / 2
        for other, arm in zip(others, (first, second), strict=True):
            weights.index_put_((corner, other), half_angle.tan() / arm.norm(dim=1), accumulate=True)
    return weights / weights.sum(1, keepdim=True)
