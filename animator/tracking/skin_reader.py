"""Reads how a driver's skin moves and folds, by comparing each face, laid flat, with the person's first ones."""

import functools
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Observations
from animator.core.skin import BYTE_COUNT, FLOW_SIDE, SIDE, TRUST_SIDE, SkinMaps
from animator.core.state import PosedShape
from animator.face import atlas
from animator.face.mesh import face_triangles, face_vertices
from animator.face.pose import fit_pose
from animator.models import store
from animator.models.registry import load_network
from animator.models.skin import BLACK, SIZE
from animator.ops.compositing import Rect
from animator.ops.curves import smoothstep
from animator.ops.planes import Plane, blur, checked_flow, pixel_indices, ramp, resized, sampled
from animator.ops.raster import rasterise
from animator.tracking.planner import GROUP

_FINEST_SPAN = 80  # pixels between the eyes' corners; a larger face is shrunk first, against aliasing
_CELL = SIDE // TRUST_SIDE
_TRUSTED_SPANS = 28, 56  # in the picture's pixels; a smaller face shows no folds
_TRUSTED_ANGLES = 0.7, 0.4  # radians from the front; towards a profile, the nose hides the cheek
_TRUSTED_WIDTHS = 0.023, 0.046  # of a cell, in eye spans; skin that is seen edge on has less
_SETTLE_SECONDS = 4.0  # for so long, each frame adds to what is known of a person's usual look
_SKIPPED_IN_GROUP, _LONGEST_GAP = (1, 3, 5), 0.1  # frames that are not read, if so many seconds span their neighbours
_BROAD = 1.2  # in cells: shading that is wider than this is the room's light
_WIDEST_FOLD = 7  # pixels
_DOUBT = 0.03  # where no point nearby counts for more than this, the flow fades to nothing
_SPOTS = 4  # how much more a spot's contrast counts than a line's: moles, freckles and stubble never cancel exactly
_FADING, _FORMING = 0.25, 0.004  # each frame's share of a mark: a fold goes when the face relaxes, and hair stays
_FROWN_ALLOWANCE = 0.5  # the share of the contrast between the brows that is taken for a lasting frown's
# Each of these ends with the value that bare skin stays within.
_MARKS = 0.24, 0.12  # lasting contrast
_DARKNESS = -0.9, -0.5  # against the cheeks: a beard, a fringe or a deep shadow
_COVERED = 0.55, 0.3  # a broad change in brightness: a hand or a lock of hair
_SHINE = 0.2, 0.12  # a new highlight
_RELIT = 0.14, 0.09  # the broad change's spread over the whole face: a new light, whose shadows would pass for folds
_CHEEKS = np.s_[TRUST_SIDE * 3 // 8 : TRUST_SIDE * 5 // 8, TRUST_SIDE // 4 : -TRUST_SIDE // 4]


class SkinReader:
    """Reads one stream's frames in order, with no look-ahead unless they come `in_groups`, as a file's do."""

    def __init__(self, *, in_groups: bool = False) -> None:
        self._in_groups = in_groups
        self._people: dict[int, _Person] = {}

    def __call__(self, pictures: Tensor, faces: Observations) -> Observations:
        """Return faces that were found in these uint8 pictures, with their skin's maps."""
        rows = np.zeros((len(faces), BYTE_COUNT), np.int8)
        if not faces.found.any():
            return faces
        heads, people, times = fit_pose(faces.points[faces.found]), faces.people.tolist(), faces.times.tolist()
        views = smoothstep(heads.angles[:, :2].norm(dim=1), *_TRUSTED_ANGLES) * smoothstep(heads.scale, *_TRUSTED_SPANS)
        vertices, spans = face_vertices(heads)[..., :2], heads.scale.tolist()
        between = _frames_between(faces) if self._in_groups else np.zeros(0, int)
        for index, frame in enumerate(np.flatnonzero(faces.found)):
            if frame in between:
                continue
            flat, seen = _laid_flat(pictures[frame], vertices[index], spans[index])
            if people[frame] not in self._people:
                glasses = _glasses(pictures[frame], heads[index : index + 1])
                self._people[people[frame]] = _Person(flat, glasses, times[frame])
            rows[frame] = self._people[people[frame]].read(flat, seen * float(views[index]), times[frame]).packed()
        rows[between] = np.rint((rows[between - 1] + rows[between + 1].astype(np.float32)) / 2)
        return replace(faces, skin=torch.from_numpy(rows))


def _frames_between(faces: Observations) -> Plane:
    """Return the numbers of the frames whose maps can be their neighbours' mean.

    Each group's first and last frames are read, so that the result is the same for any batch of whole groups.
    """
    same, times = np.where(faces.found, faces.people, np.nan), faces.times.numpy()
    middle = np.arange(1, len(faces) - 1)
    is_steady = (same[:-2] == same[1:-1]) & (same[1:-1] == same[2:]) & (times[2:] - times[:-2] < _LONGEST_GAP)
    return middle[is_steady & np.isin(middle % GROUP, _SKIPPED_IN_GROUP)]


class _Person:
    """What one person's face usually looks like, laid flat."""

    def __init__(self, flat: Plane, glasses: Plane, time: float) -> None:
        self._usual, self._broad = _fine_and_broad(flat)
        self._first, self._marks = _valleys(flat), _contrast(self._usual)
        self._start, self._count = time, 0
        self._folding = resized(atlas.folds_mask().numpy(), SIDE) * (1 - glasses)
        self._followed = resized(_skin() * (1 - glasses), FLOW_SIDE) > 0.6
        self._watched = resized(self._folding * resized(atlas.inside(22).numpy(), SIDE), TRUST_SIDE) > 0.4
        self._points = resized(pixel_indices(SIDE), FLOW_SIDE)[self._followed]
        self._learn(self._usual, self._broad)

    def read(self, flat: Plane, seen: Plane, time: float) -> SkinMaps:
        """Return the maps of one frame that `_laid_flat` gave."""
        fine, broad = _fine_and_broad(flat)
        relit = broad - self._broad
        relit -= relit[_CHEEKS].mean()
        seen = seen * ramp(np.abs(relit), *_COVERED) * ramp(relit[self._watched].std(keepdims=True), *_RELIT)
        flow = self._flow(fine, seen)
        shine = cv2.dilate(np.minimum(fine, fine - self._usual), np.ones((5, 5)))  # between two shines lies a valley
        seen = seen * ramp(resized(shine, TRUST_SIDE), *_SHINE)
        flat = sampled(flat, pixel_indices(SIDE) + resized(flow, SIDE))
        if time < self._start + _SETTLE_SECONDS:
            self._learn(*_fine_and_broad(flat))
        return SkinMaps((self._first - _valleys(flat)) * self._folding, flow, self._bare * seen)

    def _learn(self, fine: Plane, broad: Plane) -> None:
        self._count += 1
        self._usual += (fine - self._usual) / self._count
        self._broad += (broad - self._broad) / self._count
        self._matched = _as_bytes(self._usual)
        rise = _contrast(fine) - self._marks
        self._marks += np.minimum(rise * _FADING, rise * _FORMING)
        darkest_near = cv2.erode(self._broad, np.ones((3, 3)))  # a shadow's edge moves
        self._bare = ramp(self._marks, *_MARKS) * ramp(darkest_near - np.median(self._broad[_CHEEKS]), *_DARKNESS)

    def _flow(self, fine: Plane, seen: Plane) -> Plane:
        moves, weights = checked_flow(self._matched, _as_bytes(fine), self._points)
        weights = weights * resized(seen, FLOW_SIDE)[self._followed, None]
        grid = np.zeros((FLOW_SIDE, FLOW_SIDE, 3), np.float32)
        grid[self._followed] = np.hstack([moves * weights, weights])
        grid = blur(grid, 0.5)
        return grid[..., :2] / (grid[..., 2:] + _DOUBT)


def _laid_flat(picture: Tensor, vertices: Tensor, span: float) -> tuple[Plane, Plane]:
    """Return the logarithm of a face's brightness, laid flat, and how well each cell of it is seen."""
    window, factor = Rect.around(vertices, picture), max(span / _FINEST_SPAN, 1)
    green = cv2.extractChannel(window.of(picture).numpy(force=True), 1)
    if min(green.shape) > factor > 1:
        green = cv2.resize(green, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    places = rasterise(_mesh(), (vertices - window.corner) / factor - 0.5, face_triangles(), SIDE, SIDE)[0].numpy()
    cells = np.ascontiguousarray(places[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL])
    in_picture = cv2.remap(np.ones_like(green), cells, None, cv2.INTER_NEAREST)
    widths = np.hypot(*cv2.split(cv2.Sobel(cells, -1, 1, 0, ksize=1, scale=factor / span / 2)))
    return sampled(np.log(green / np.float32(255) + BLACK), places), in_picture * ramp(widths, *_TRUSTED_WIDTHS)


@functools.cache
def _mesh() -> Tensor:
    return functional.pad(atlas.flat_vertices() * SIDE / SIZE, (0, 1))[None]


@torch.no_grad()
def _glasses(picture: Tensor, head: PosedShape) -> Plane:
    """Return 1 on and near any glasses, whose rims slide over the skin as the head turns."""
    network = load_network(store.SHIPPED / "glasses.safetensors", torch.device("cpu"), torch.float32)
    cover = network.cover(atlas.flatten(picture.cpu(), head)[None, :3] / 255)
    return blur(cv2.dilate(resized(cover.numpy(), SIDE), np.ones((3, 3))), 1)


@functools.cache
def _skin() -> Plane:
    return resized(atlas.skin_mask().numpy(), SIDE)


@functools.cache
def _broad_skin() -> Plane:
    return blur(resized(_skin(), TRUST_SIDE), _BROAD) + 1e-3


@functools.cache
def _mark_weights() -> Plane:
    """Return how much contrast counts as a mark. That between the brows is mostly a frown's, however long it lasts."""
    clear = atlas.folds_mask() * (1 - _FROWN_ALLOWANCE * atlas.line_zones()[1])
    return cv2.erode(resized(clear.numpy(), SIDE), np.ones((5, 7)))


def _fine_and_broad(flat: Plane) -> tuple[Plane, Plane]:
    """Split a face into its fine shading and each cell's broad light."""
    broad = blur(resized(flat * _skin(), TRUST_SIDE), _BROAD) / _broad_skin()
    return (flat - resized(broad, SIDE)) * _skin(), broad


def _valleys(flat: Plane) -> Plane:
    """Return how much darker each place is than both its sides. A highlight or a shadow's edge makes no valley."""
    return cv2.morphologyEx(flat, cv2.MORPH_BLACKHAT, np.ones((_WIDEST_FOLD, _WIDEST_FOLD)))


def _contrast(fine: Plane) -> Plane:
    """Return how sharply the skin's brightness varies in each cell."""
    lines, spots = np.abs(fine - blur(fine, 1.5)), np.sqrt(np.abs(cv2.cornerMinEigenVal(fine, 3))) * _SPOTS
    return resized(cv2.dilate(np.maximum(lines, spots) * _mark_weights(), np.ones((5, 5))), TRUST_SIDE)


def _as_bytes(fine: Plane) -> Plane:
    """Return it as a picture in which faint folds count nearly as much as the brows do."""
    return np.asarray(np.tanh(fine * 3) * 127 + 128, np.uint8)
