"""A head as if seen from the front, in eye spans about the bridge of the nose. Shapes are compared only here."""

import functools

import torch
from torch import Tensor

from animator.face.fit import FaceFit
from animator.face.mesh import face_vertices
from animator.face.topology import EYE_CORNERS, OVAL, SKULL
from animator.models.face import load_face_model
from animator.ops.affine import compose, invert, similarity, transform
from animator.ops.curves import smoothstep
from animator.ops.splines import ThinPlateSpline
from animator.remixing.upright import head_frame

_FEATURES = [70, 105, 107, 336, 334, 300, 33, 133, 362, 263, 168, 2, 64, 294, 61, 291, 0, 17, 205, 425]
# Radians. The tracker explains a long nose or a short chin as a nod, so a smaller turn than the first is left in.
_FACING, _TURNED = 0.2, 0.4
_SKULL_CENTRE = torch.tensor([0, 0.05, 1.0])  # these depths leave the outlines of turned heads centred, on average
_NECK = torch.tensor([0, 1.5, 1.2])
_CROWN = torch.tensor([[-1.35, 0.6], [-1.35, -0.4], [-0.8, -1.2], [0, -1.45], [0.8, -1.2], [1.35, -0.4], [1.35, 0.6]])
_RINGS, _USED = torch.cat([_CROWN, 2 * _CROWN[1:-1]]), OVAL[::2] + _FEATURES
_SHOULDERS = torch.cartesian_prod(torch.tensor([-2.6, -1.0, 1.0, 2.6]), torch.tensor([0.7, 2.2]))


@functools.cache
def average_face() -> Tensor:
    """Return the (478, 3) mean landmarks in eye spans, about the bridge of the nose."""
    mean = load_face_model().mean
    return mean - mean[SKULL].mean(0)


def levelling(points: Tensor) -> Tensor:
    """Return the (2, 3) similarity that puts the outer eye corners of (478, 2) landmarks on the average face's."""
    own, usual = (each[list(EYE_CORNERS), :2] for each in (points, average_face()))
    frames = [similarity(left, right - left) for left, right in (own, usual)]
    return compose(frames[1], invert(frames[0]))


def _anchors(points: Tensor) -> Tensor:
    return torch.cat([points[_USED], _SKULL_CENTRE[:2] + _RINGS, _NECK[:2] + _SHOULDERS])


class FrontalView:
    """Thin-plate maps between a head in a picture, given by its (478, 3) landmarks, and its frontal view."""

    def __init__(self, points: Tensor) -> None:
        face = FaceFit.from_points(points)
        head, origin = face.head, face.frontal[0, SKULL].mean(0)
        self.frame, self.span, self.angles = head_frame(points), float(head.scale), head.angles[0]

        # A skull's outline shifts as it turns, but hardly narrows. Shoulders do not even tilt with it.
        centre, neck = head.place((torch.stack([_SKULL_CENTRE, _NECK]) + origin)[None])[0, :, :2]
        self.vertices = face_vertices(head)[0, :, :2]
        self.turn = float(smoothstep(self.angles[:2].norm(), _FACING, _TURNED))  # how much of it is taken out
        seen, unturned = (transform(levelling(each), each) for each in (points[:, :2], face.frontal[0, :, :2]))
        self.points = seen.lerp(unturned, self.turn)
        posed = torch.cat([self.vertices[_USED], centre + _RINGS @ self.frame[:, :2].T, neck + _SHOULDERS * self.span])
        self._posed, self._front = transform(invert(self.frame), posed), _anchors(self.points)

    def to_picture(self, places: Tensor) -> Tensor:
        """Convert (..., 2) positions from frontal eye spans to the picture's pixels."""
        return transform(self.frame, ThinPlateSpline(self._front, self._posed)(places))

    def onto(self, other: "FrontalView", places: Tensor, *, mirrored: bool = False) -> Tensor:
        """Convert (..., 2) pixel positions on this head to the matching ones in another head's picture."""
        usual = _anchors(average_face()[:, :2])
        matching = other._posed[torch.cdist(usual * torch.tensor([-1 if mirrored else 1, 1]), usual).argmin(1)]
        return transform(other.frame, ThinPlateSpline(self._posed, matching)(transform(invert(self.frame), places)))

    def from_picture(self, places: Tensor) -> Tensor:
        """Convert (..., 2) positions from the picture's pixels to frontal eye spans."""
        return ThinPlateSpline(self._posed, self._front)(transform(invert(self.frame), places))
