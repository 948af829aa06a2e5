"""The mesh that carries the photo: the face, and rings around it for skull, hair, ears, neck and shoulders."""

import functools
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.face import topology
from animator.face.corners import with_gathered_cheeks
from animator.face.jaw import with_real_chin
from animator.face.mesh import face_silhouette, face_triangles, triangle_strip
from animator.face.topology import MESH_POINT_COUNT, OVAL
from animator.models.face import load_face_model
from animator.ops.affine import perpendicular, similarity, transform
from animator.ops.curves import smoothstep, soft_clamp

# Lengths are in eye spans.
_RINGS = (0.07, 0.16, 0.27, 0.4, 0.55, 0.75, 1.0, 1.3, 1.65, 2.0)  # outside the face's outline; the last holds still
_SKULL_CENTRE = (0, -0.8, -0.05)  # in the head's frame
_HAIR_REACH, _NECK_REACH = 1.0, 0.7  # how far out the outline's own movement is felt
_BODY_STRETCH = 0.9  # rings beyond the hair's reach lie this much further apart over the shoulders
_BODY_PIVOT = 0.2  # below the chin
_LIP_AND_BELOW = torch.tensor([topology.LOWER_LIP[3], *topology.BELOW_LIPS])[:, 1:-1]
_FREE_REVEAL, _FREE_AT_JAW, _LEAST_REVEAL = torch.tensor([24.0, 14, 8]).deg2rad()  # turns that a side follows fully
_LEVELLING, _SIDE_HIDDEN_AT = 0.06, 0.35  # radians: beyond those, and of the source's own turn
_FEATURES_DEPTH = 0.02  # behind the eyes' corners; what lies before it turns fully
_LEAST_ROOM = 0.6  # between the rows of _LIP_AND_BELOW, as a share of the source's


class Rig:
    """Poses the face mesh, and rings that move flat with the skull and follow the face's outline only near it."""

    def __init__(self, head: PosedShape, *, reaches_shoulders: bool = True) -> None:
        """The `head` is a photo's, or a video's in each of the frames that will be posed."""
        self._template, self._source = load_face_model().mean, head
        self._silhouette, self._yaw = face_silhouette(), head.angles[:, :1]
        points = self._silhouette.unfold(head.points, head.angles[:, 2])
        # These are all (frames, rings, points of the outline, numbers), or 1 along any of those.
        span, oval, frame = head.scale[:, None, None, None], points[:, None, OVAL, :2], self._skull_frame(head)[:, None]
        chin, centre = points[:, None, None, topology.CHIN, :2], frame[..., None, :, 2]
        distances = torch.tensor(_RINGS)[:, None, None]
        outwards = functional.normalize(oval - oval.mean(2, keepdim=True), dim=3)
        down = perpendicular(frame[..., None, :, 0]) / span
        downwards = outwards @ down.mT
        stretch = _BODY_STRETCH * reaches_shoulders * smoothstep(downwards, 0.1, 0.55)
        stretched = distances + (distances - _HAIR_REACH).clamp(min=0) * stretch
        self._oval, self._rings = oval, oval + stretched * outwards * span
        self._rings_on_skull = (self._rings - centre) @ frame[..., :2] / span**2

        room = (points[:, _LIP_AND_BELOW, :2].diff(dim=1) * down).sum(3)
        self._room_below_lip = room.minimum(room * _LEAST_ROOM).unbind(1)
        below_chin = (self._rings - chin) @ down.mT / span
        self._on_head = smoothstep(below_chin, 0.3, -0.75) * smoothstep(distances, _RINGS[-1], 1.0)
        self._on_body = smoothstep(below_chin, -0.75, 0.3) * smoothstep(distances, _RINGS[-1], 1.0)
        self._pivot = chin + _BODY_PIVOT * span * down
        reach = torch.tensor(_HAIR_REACH).lerp(torch.tensor(_NECK_REACH), smoothstep(downwards, -0.2, 0.6))
        self._on_outline = (1 - distances / reach).clamp(min=0) ** 1.5
        self._outline_on_skull = (oval - centre) @ frame[..., :2] / span**2

        self.rests = torch.cat([points[..., :2], self._rings.flatten(1, 2)], 1)
        self.distances = functional.pad(stretched.flatten(1), (MESH_POINT_COUNT, 0))  # of each vertex from the face
        self.triangles = _triangles()

    @property
    def rest(self) -> Tensor:
        """The mesh's (vertices, 2) places in the photo."""
        return self.rests[0]

    def pose(self, head: PosedShape, shoulders: Tensor | None = None) -> Tensor:
        """Return the mesh's (frames, vertices, 3) places in the picture. `shoulders` are as in `FaceState`."""
        head = with_gathered_cheeks(with_real_chin(head, self._source), self._source)
        points = self._silhouette.unfold(self._limit_disocclusion(head), head.angles[:, 2])
        frame = self._skull_frame(head)
        self._make_room_for_lip(points, functional.normalize(frame[:, None, :, 1], dim=2))
        rings = transform(frame[:, None], self._rings_on_skull) - self._rings
        outline_with_skull = transform(frame[:, None], self._outline_on_skull) - self._oval
        extra = points[:, None, OVAL, :2] - self._oval - outline_with_skull * self._on_head
        rings = self._rings + rings * self._on_head + extra * self._on_outline
        rings = (rings if shoulders is None else rings + self._body_movement(shoulders)).flatten(1, 2)
        behind = points[..., 2].amax(1, keepdim=True) + self.distances[:, MESH_POINT_COUNT:] * head.scale[:, None]
        return torch.cat([points, torch.cat([rings, behind[..., None]], 2)], 1)

    def _body_movement(self, shoulders: Tensor) -> Tensor:
        """Return how far the shoulders move the rings. It fades towards the face's outline, which they do not move."""
        shift, lean = shoulders[:, None, None].split([2, 1], 3)
        shift = shift * self._source.scale[:, None, None, None]
        movement: Tensor = shift + lean * perpendicular(self._rings - self._pivot)
        return movement * (self._on_body * (1 - self._on_outline))

    def _limit_disocclusion(self, head: PosedShape) -> Tensor:
        """Return landmarks in which a side that the photo shows edge on comes round only part of the way."""
        (x, y, z), yaw, roll = self._template.T, head.angles[:, :1], head.angles[:, 2]
        side = (yaw - self._yaw).sign()
        # The jaw's outline is no edge of the head: it rolls over into the neck.
        free = _FREE_REVEAL.lerp(_FREE_AT_JAW, smoothstep(y, y[topology.TEMPLES[0]].item(), 0))
        free = free.lerp(_LEAST_REVEAL, smoothstep(-side * self._yaw, -0.05, _SIDE_HIDDEN_AT))
        held = (self._yaw + soft_clamp(yaw - self._yaw, free, free + _LEVELLING)).sin() - yaw.sin()
        depth = (z - z[topology.EYE_CORNERS[0]] - _FEATURES_DEPTH).clamp(min=0) * (side * x > 0)
        across = torch.stack([roll.cos(), roll.sin(), 0 * roll], 1) * head.scale[:, None]
        return head.points + (depth * held)[..., None] * across[:, None]

    def _make_room_for_lip(self, points: Tensor, down: Tensor) -> None:
        """Push the skin below the lower lip down, in place, so that a full lip does not fold over it."""
        for (above, below), room in zip(pairwise(_LIP_AND_BELOW), self._room_below_lip, strict=True):
            gap = ((points[:, below, :2] - points[:, above, :2]) * down).sum(2)
            points[:, below, :2] += (room - gap).clamp(min=0)[..., None] * down

    @staticmethod
    def _skull_frame(head: PosedShape) -> Tensor:
        roll = head.angles[:, 2]
        centre = head.place(torch.tensor([[_SKULL_CENTRE]]))[:, 0, :2]
        return similarity(centre, torch.stack([roll.cos(), roll.sin()], 1) * head.scale[:, None])


@functools.cache
def _triangles() -> Tensor:
    numbers = (MESH_POINT_COUNT + torch.arange(len(_RINGS) * len(OVAL))).view(len(_RINGS), -1).tolist()
    loops = [ring + ring[:1] for ring in (OVAL, *numbers)]
    return torch.cat([face_triangles(), *(torch.tensor(triangle_strip(*pair)) for pair in pairwise(loops))])
