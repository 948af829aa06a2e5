"""Several faces in one picture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Frames
from animator.core.state import GroupState, PosedShape
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose
from animator.face.topology import MESH_POINT_COUNT, OVAL
from animator.ops.curves import smoothstep
from animator.ops.device_geometry import GraphedGeometry
from animator.ops.drawing import Drawing
from animator.rendering.renderer import PosedMesh, Renderer
from animator.rendering.rig import Rig

_Pulls = list[tuple[Tensor, Tensor]]  # for each face, as `GroupRenderer._pull` gives them

_HANDOVER, _CROSSFADE = 0.35, 0.05  # of the way between two faces, either side of its middle: for movement and pixels
_MOVABLE = slice(-len(OVAL))  # the vertices that a neighbour may move; the last ring holds still
_OVERLAP = 0.05  # eye spans
_NEAREST = 4  # of a neighbour's vertices, which give its movement at any place


class GroupRenderer:
    """Draws each face in its own state. Between two faces, one's movement gives way to the other's, so neither bends.

    `faces` are the (count, 478, 3) landmarks of all in the picture: first the renderers', then any that hold still.
    """

    def __init__(self, renderers: Sequence[Renderer], faces: Tensor, device: torch.device) -> None:
        self._renderers, rigs = renderers, [renderer.rig for renderer in renderers]
        self._rests = torch.stack([rig.rest for rig in rigs])
        self._drawing = Drawing(device)
        self._pulls: _Pulls = []
        self._shares: list[Tensor] = []
        for index, rig in enumerate(rigs if len(faces) > 1 else []):
            distances = _distances(rig, faces)
            own = torch.where(rig.distances[0] > 0, rig.distances[0], distances[:, index])
            distances[:, index] = torch.inf
            self._pulls.append(self._pull(index, own, distances))
            if index:
                share = _share(own, distances[:, :index].amin(1), _CROSSFADE)
                # Negated, since the rasteriser gives the pixels outside the mesh their own coordinates.
                self._shares.append(-share[None, :, None].repeat(1, 1, 2).to(device))
        self._posing = GraphedGeometry(partial(_vertices, renderers, self._rests, self._pulls), device)

    def __call__(self, states: GroupState) -> Frames:
        """Return the frames, on the device."""
        return Frames(self._drawing(lambda: self.paint(self.warp(states)).pixels), states.faces[0].times)

    def warp(self, states: GroupState) -> tuple[Frames, list[PosedMesh]]:
        """Return the warped frames, with the meshes that `paint` needs."""
        first, *others = posed = self._posed(states)
        frames = self._renderers[0].warp(first)
        for renderer, shares, own in zip(self._renderers[1:], self._shares, others, strict=True):
            renderer.warp_over(frames, own.vertices, shares)
        return Frames(frames, states.faces[0].times), posed

    def paint(self, warped: tuple[Frames, list[PosedMesh]]) -> Frames:
        """Finish every face of warped frames, in place."""
        frames, posed = warped
        for renderer, own in zip(self._renderers, posed, strict=True):
            renderer.paint(frames.pixels, own)
        return frames

    def _pull(self, index: int, own: Tensor, distances: Tensor) -> tuple[Tensor, Tensor]:
        """Return, for each vertex of one rig, the vertices of all rigs that move it, and their weights."""
        (count, size), (other, neighbour) = self._rests.shape[:2], distances[_MOVABLE].min(1)
        share, moving = _share(own[_MOVABLE], other, _HANDOVER)[:, None], neighbour.clamp(max=count - 1)[:, None]
        gaps = (self._rests[moving[:, 0]] - self._rests[index, _MOVABLE, None]).norm(dim=2)
        gaps, nearest = gaps.topk(_NEAREST, largest=False)
        weights = functional.normalize(1 / (gaps + 1e-3), 1) * (1 - share) * (neighbour[:, None] < count)
        itself = torch.arange(size)[_MOVABLE, None] + index * size
        return torch.cat([itself, nearest + moving * size], 1), torch.cat([share, weights], 1)[..., None]

    def _posed(self, states: GroupState) -> list[PosedMesh]:
        if self._posing.is_usable:
            poses = ((each.shape, each.angles, each.position, each.scale, each.shoulders) for each in states.faces)
            return list(map(Renderer.pose, self._renderers, states.faces, self._posing(*poses)))
        posed = list(map(Renderer.pose, self._renderers, states.faces))
        joined = _joined([each.vertices for each in posed], self._rests, self._pulls)
        return [replace(each, vertices=vertices) for each, vertices in zip(posed, joined, strict=True)]


def _vertices(renderers: Sequence[Renderer], rests: Tensor, pulls: _Pulls, *poses: tuple[Tensor, ...]) -> list[Tensor]:
    pairs = zip(renderers, poses, strict=True)
    meshes = [each.vertices(FaceFit(PosedShape(*head)), shoulders) for each, (*head, shoulders) in pairs]
    return _joined(meshes, rests, pulls)


def _joined(meshes: list[Tensor], rests: Tensor, pulls: _Pulls) -> list[Tensor]:
    """Return the meshes with each vertex moving as the nearest faces do."""
    if not pulls:
        return meshes
    moves = (torch.stack([each[..., :2] for each in meshes], 1) - rests).flatten(1, 2)
    joined = [each.clone() for each in meshes]
    for each, rest, (movers, weights) in zip(joined, rests, pulls, strict=True):
        each[:, _MOVABLE, :2] = rest[_MOVABLE] + (moves[:, movers] * weights).sum(2)
    return joined


def _share(own: Tensor, other: Tensor, width: float) -> Tensor:
    """Return how much each vertex belongs to its own face, from its signed distances to that and to another."""
    between = smoothstep(own / (own + other.clamp(min=0)).clamp(min=1e-6), 0.5 + width, 0.5 - width)
    # Where one face hides a little of another, their outlines overlap. A vertex goes with the one that it is deeper in.
    between[:MESH_POINT_COUNT] = smoothstep(own - other, _OVERLAP, 0)[:MESH_POINT_COUNT]
    return between


def _distances(rig: Rig, faces: Tensor) -> Tensor:
    """Return the (vertices, faces) distances in each face's eye spans, negative inside it.

    The whole of a ring's triangle that touches a face counts as touching it.
    """
    corners, columns = rig.rest[rig.triangles].numpy(), []
    for face in faces[:, :MESH_POINT_COUNT, :2].contiguous().numpy():
        hull, boxed = cv2.convexHull(face), (corners.max(1) > face.min(0)) & (corners.min(1) < face.max(0))
        column = -torch.tensor([cv2.pointPolygonTest(hull, vertex, True) for vertex in rig.rest.tolist()])
        near = np.flatnonzero(boxed.all(1))
        touching = rig.triangles[[each for each in near if cv2.intersectConvexConvex(corners[each], hull)[0] > 0]]
        column[touching[touching >= MESH_POINT_COUNT]] = 0
        columns.append(column)
    return torch.stack(columns, 1) / fit_pose(faces).scale
