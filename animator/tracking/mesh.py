"""478 landmarks from a region of a picture."""

import torch
from torch import Tensor

from animator.models.graph import Graph
from animator.sampling import crop, square, transform
from animator.topology import IRISES, LOWER_LIDS, MESH_POINT_COUNT, UPPER_LIDS, outline

_SIZE = 192


class Mesh:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._rough_graph = graph, graph.only(0, -1)
        # The lips and eyes are predicted again, more finely, for the landmarks that framed their patches.
        steps = graph.program["steps"]
        self._refined = [graph.get_buffer(step["inputs"][1]) for step in steps if step["operator"] == "patch_matrix"]

    def __call__(self, pictures: Tensor, regions: Tensor, *, rough: bool = False) -> tuple[Tensor, Tensor]:
        """Landmarks in the pictures' pixels, and whether each region holds a face.

        Rough ones lack the irises and the finer lips and lids; they are enough to frame a face.
        """
        matrices = square(regions[:, :2], regions[:, 2:], _SIZE)
        points, presence = (self._rough if rough else self._fine)(crop(pictures, matrices, _SIZE, _SIZE))
        depth = points[..., 2:] * regions[:, None, 2:].norm(dim=2, keepdim=True) / _SIZE
        return torch.cat([transform(matrices, points[..., :2]), depth], 2), presence > 0

    def sureness(self, pictures: Tensor, regions: Tensor) -> Tensor:
        """The log odds of a face in each region."""
        return self._rough(crop(pictures, square(regions[:, :2], regions[:, 2:], _SIZE), _SIZE, _SIZE))[1]

    def _rough(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        points, presence = self._rough_graph(patches)
        return points.view(-1, MESH_POINT_COUNT, 3), presence.flatten()

    def _fine(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        coarse, lips, left_eye, right_eye, left_iris, right_iris, presence = self._graph(patches)
        points = torch.cat([coarse.view(-1, MESH_POINT_COUNT, 3), coarse.new_zeros(len(coarse), 10, 3)], 1)
        for indices, fine in zip(self._refined, (lips, left_eye, right_eye), strict=True):
            points[:, indices, :2] = fine.view(len(fine), -1, 2)
        for first, iris, upper, lower in zip(IRISES, (left_iris, right_iris), UPPER_LIDS, LOWER_LIDS, strict=True):
            points[:, first : first + 5, :2] = iris.view(-1, 5, 2)
            points[:, first : first + 5, 2] = points[:, outline(upper[0], lower[0]), 2].mean(1, keepdim=True)
        return points, presence.flatten()
