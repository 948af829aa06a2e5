"""478 landmarks from a region of a picture."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from animator.face.topology import IRISES, LOWER_LIDS, MESH_POINT_COUNT, UPPER_LIDS, outline
from animator.models.graph import Graph
from animator.ops.affine import square_crop_matrices, transform
from animator.ops.inference import compiled
from animator.ops.packing import to_cpu
from animator.ops.sampling import crop
from animator.ops.tensors import to_device
from animator.runtime.memory import BatchSplitter

_Network = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
_SIZE = 192  # pixels along the network's input


@functools.cache
def _rough_part(graph: Graph) -> Graph:
    return graph.subgraph(0, -1)


@functools.cache
def _refined_points(graph: Graph) -> list[Tensor]:
    """Return the landmarks that frame the patches of the lips and eyes. They are predicted again, more finely."""
    patches = [step for step in graph.program["steps"] if step["operator"] == "patch_matrix"]
    return [graph.get_buffer(step["inputs"][1]).cpu() for step in patches]


class MeshEstimator:
    """Runs MediaPipe's face mesh network. Pictures may be on its device; regions and landmarks are on the CPU."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._rough_graph = graph, _rough_part(graph)
        self._splitter, self._device = BatchSplitter(), next(graph.buffers()).device

    def __call__(self, pictures: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Return landmarks in the pictures' pixels, and whether each region holds a face."""
        points, presence = self._predict(self._fine, pictures, regions)
        return points, presence > 0

    def rough(self, pictures: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Return landmarks without the irises and the finer lips and lids, and the log odds of each being a face."""
        return self._predict(self._rough, pictures, regions)

    def _predict(self, network: _Network, pictures: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        matrices = square_crop_matrices(regions[:, :2], regions[:, 2:], _SIZE)
        points, presence = network(pictures, matrices)
        depth = points[..., 2:] * regions[:, None, 2:].norm(dim=2, keepdim=True) / _SIZE
        return torch.cat([transform(matrices, points[..., :2]), depth], 2), presence

    def _run(self, graph: Graph, pictures: Tensor, matrices: Tensor) -> list[Tensor]:
        """Run the graph on the crops, and bring its outputs to the CPU in one copy."""

        def outputs(frames: slice) -> list[Tensor]:
            crops = to_device(crop(pictures[frames], matrices[frames], _SIZE, _SIZE), self._device)
            return [each.flatten(1) for each in to_cpu(compiled(graph)(crops))]

        return list(map(torch.cat, zip(*self._splitter.pieces(outputs, len(matrices)), strict=True)))

    def _rough(self, pictures: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
        points, presence = self._run(self._rough_graph, pictures, matrices)
        return points.view(-1, MESH_POINT_COUNT, 3), presence.flatten()

    def _fine(self, pictures: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
        coarse, lips, left_eye, right_eye, left_iris, right_iris, presence = self._run(self._graph, pictures, matrices)
        points = torch.cat([coarse.view(-1, MESH_POINT_COUNT, 3), coarse.new_zeros(len(coarse), 10, 3)], 1)
        for indices, fine in zip(_refined_points(self._graph), (lips, left_eye, right_eye), strict=True):
            points[:, indices, :2] = fine.view(len(fine), -1, 2)
        for first, iris, upper, lower in zip(IRISES, (left_iris, right_iris), UPPER_LIDS, LOWER_LIDS, strict=True):
            points[:, first : first + 5, :2] = iris.view(-1, 5, 2)
            points[:, first : first + 5, 2] = points[:, outline(upper[0], lower[0]), 2].mean(1, keepdim=True)
        return points, presence.flatten()
