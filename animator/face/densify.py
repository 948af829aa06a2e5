"""All 478 landmarks from fewer: the 68 of iBUG, or a handful of named points."""

from collections.abc import Sequence
from difflib import get_close_matches

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT
from animator.core.errors import AnimatorError
from animator.face import openness
from animator.face.topology import EYE_CORNERS, IRISES, LOWER_LIDS, LOWER_LIP, MESH_POINT_COUNT, UPPER_LIDS, UPPER_LIP
from animator.formats.landmarks import LandmarkFile
from animator.formats.tables import normalise_name
from animator.models.face import load_face_model
from animator.ops.affine import perpendicular
from animator.ops.splines import thin_plate_weights

Place = int | tuple[int, int]  # a landmark, or halfway between two

# fmt: off
IBUG: list[Place] = [
    127, 234, (93, 132), (132, 58), (58, 172), 136, 149, (176, 148), 152,
    (400, 377), 378, 365, (288, 397), (361, 288), (323, 361), 454, 356,
    (70, 46), 63, (105, 52), (66, 65), (107, 55), (336, 285), (296, 295), (334, 282), 293, (300, 276),
    168, 197, 5, 4, 75, 97, 2, 326, 305,
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,
]
NAMED: dict[str, Place] = {  # left and right are the picture's
    "left_eye_outer": 33, "left_eye_inner": 133, "right_eye_inner": 362, "right_eye_outer": 263,
    "mouth_left": 61, "mouth_right": 291, "chin": 152,
    "left_eye_top": 159, "left_eye_bottom": 145, "right_eye_top": 386, "right_eye_bottom": 374,
    "left_pupil": 468, "right_pupil": 473, "left_brow": (105, 52), "right_brow": (334, 282),
    "nose_tip": 4, "upper_lip": 13, "lower_lip": 14, "left_cheek": 234, "right_cheek": 454, "forehead": 10,
}
# fmt: on
_PLAIN_NAMES = {normalise_name(name): name for name in NAMED}
REQUIRED = list(NAMED)[:7]
_LEAST_AXIS_SINE = 0.3  # of the angle from the line of the eyes to that of the nose; less is a flat or mirrored face
_MIN_POINTS_FOR_POSE = 40  # points; with fewer, a cartoon's proportions would be read as a pose


class Densifier:
    """Poses the average face, opens its lids and lips as far as the points show, and bends it through them."""

    def __init__(self, places: Sequence[Place]) -> None:
        self._model = model = load_face_model()
        self._pairs = torch.tensor([place if isinstance(place, tuple) else (place, place) for place in places])
        self._lips = _facing(places, UPPER_LIP[0], LOWER_LIP[0])
        self._lids = [_facing(places, upper[0], lower[0]) for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)]
        self._has_pupils = all(iris in places for iris in IRISES)
        # With the lips apart, each follows its own points.
        self._opened = openness.with_lip_gaps(model.mean[None], 0.2 * openness.LIP_PROFILE, model.jaw)
        self._spline = thin_plate_weights(self._at(self._opened)[0, :, :2], self._opened[0, :, :2])

    def __call__(self, given: Tensor) -> Tensor:
        """Return (count, 478, 3) landmarks for (count, places, 2) given points, in pixels."""
        shape = self._model.mean.expand(len(given), -1, -1)
        for _ in range(2):
            axes = self._camera(self._at(shape), given)
            heights = (given @ axes[:, :2, 1:2])[..., 0] / axes[:, :2, 1].square().sum(1, keepdim=True)
            shape = self._opened_like(heights)
        points = shape @ axes.mT
        points[..., :2] += self._spline @ (given - self._at(points)[..., :2])
        for upper, lower, facing in zip(UPPER_LIDS, LOWER_LIDS, self._lids, strict=True):
            if len(facing) == 1:
                _round_off(points, upper)
                _round_off(points, lower)
        if not self._has_pupils:
            for iris, upper, lower in zip(IRISES, UPPER_LIDS, LOWER_LIDS, strict=True):
                middle = points[:, [upper[0][0], upper[0][-1], upper[0][4], lower[0][4]], :2].mean(1)
                points[:, iris : iris + 5, :2] += (middle - points[:, iris, :2])[:, None]
        return points

    def _at(self, shapes: Tensor) -> Tensor:
        return shapes[:, self._pairs].mean(2)

    def _camera(self, known: Tensor, seen: Tensor) -> Tensor:
        """Fit (count, 3, 3) weak-perspective cameras, each a rotation times a scale, from 3D points to 2D ones."""
        known, seen = known - known.mean(1, keepdim=True), seen - seen.mean(1, keepdim=True)
        if len(self._pairs) >= _MIN_POINTS_FOR_POSE:
            affine = torch.linalg.solve(known.mT @ known, known.mT @ seen).mT
            left, singular, right = torch.linalg.svd(affine, full_matrices=False)
            rows, scale = left @ right, singular.mean(1)
        else:
            flat = known[..., :2]
            axis = torch.stack([(seen * each).sum((1, 2)) for each in (flat, perpendicular(flat))], 1)
            across, scale = functional.normalize(axis, dim=1), axis.norm(dim=1) / flat.square().sum((1, 2))
            rows = functional.pad(torch.stack([across, perpendicular(across)], 2), (0, 1))
        axes: Tensor = torch.cat([rows, torch.linalg.cross(rows[:, :1], rows[:, 1:])], 1) * scale[:, None, None]
        return axes

    def _opened_like(self, heights: Tensor) -> Tensor:
        """Return the average face with lids and lips as open as the (count, places) heights of the points show."""

        def ratio(facing: Tensor, shape: Tensor) -> Tensor:
            usual = self._at(shape)[:, facing, 1].diff(dim=2).sum()
            return heights[:, facing].diff(dim=2).sum(1).clamp(min=0) / usual

        mean = self._model.mean[None]
        shape, lids = mean.expand(len(heights), -1, -1), openness.lid_gaps(mean).repeat(len(heights), 1, 1)
        if len(self._lips):
            gaps = openness.lip_gaps(self._opened) * ratio(self._lips, self._opened)
            shape = openness.with_lip_gaps(shape, gaps, self._model.jaw)
        for side, facing in enumerate(self._lids):
            if len(facing):
                lids[:, side] *= ratio(facing, mean)
        return openness.with_lid_gaps(shape, lids)


def face_from_file(file: LandmarkFile) -> Tensor:
    """Return all (478, 3) landmarks, from those that a user gave."""
    counts = {len(IBUG): IBUG, MESH_POINT_COUNT: range(MESH_POINT_COUNT), POINT_COUNT: range(POINT_COUNT)}
    if file.names:
        places = [NAMED[name] for name in _checked_names(file)]
    elif len(file.points) in counts:
        places = list(counts[len(file.points)])
    else:
        remedy = f"Give 68, 468 or 478, or name them in a column `name`: at least {', '.join(REQUIRED)}"
        raise AnimatorError(f"{file.path} has {len(file.points)} points. {remedy}.")
    points = Densifier(places)(file.points[None])[0]
    across, down = (points[last, :2] - points[first, :2] for first, last in (EYE_CORNERS, (168, 152)))
    if not torch.linalg.det(functional.normalize(torch.stack([across, down]), dim=1)) > _LEAST_AXIS_SINE:
        remedy = "Left and right are the picture's, and y counts down from the top"
        raise AnimatorError(f"{file.path} gives a mirrored or flat face. {remedy}.")
    return points


def _checked_names(file: LandmarkFile) -> list[str]:
    for name in file.names:
        if normalise_name(name) not in _PLAIN_NAMES:
            choices = get_close_matches(name.lower(), NAMED, 2) or NAMED
            raise AnimatorError(f"{file.path} names a point {name!r}. Did you mean {' or '.join(choices)}?")
    names = [_PLAIN_NAMES[normalise_name(name)] for name in file.names]
    if twice := [name for name in names if names.count(name) > 1]:
        raise AnimatorError(f"{file.path} gives {twice[0]} twice. Remove one.")
    if missing := [name for name in REQUIRED if name not in names]:
        raise AnimatorError(f"{file.path} lacks {', '.join(missing)}. Add a row for each.")
    return names


def _round_off(points: Tensor, rows: list[list[int]]) -> None:
    """Make a lid that is given by its middle alone half an ellipse, as drawn eyes are, in place."""
    lid = points[:, rows[0], :2]
    centre, half = (lid[:, :1] + lid[:, -1:]) / 2, (lid[:, -1:] - lid[:, :1]) / 2
    down = functional.normalize(perpendicular(half), dim=2)
    along, height = ((lid - centre) * half).sum(2) / half.square().sum(2), ((lid - centre) * down).sum(2)
    arc = (1 - along.square()).clamp(min=0).sqrt()
    points[:, rows, :2] += ((arc * height[:, 4:5] / arc[:, 4:5] - height)[..., None] * down)[:, None]


def _facing(places: Sequence[Place], upper: list[int], lower: list[int]) -> Tensor:
    """Return the (pairs, 2) indices of the places that face each other across an opening."""
    pairs = zip(upper[1:-1], lower[1:-1], strict=True)
    return torch.tensor([list(map(places.index, pair)) for pair in pairs if set(pair) <= set(places)])
