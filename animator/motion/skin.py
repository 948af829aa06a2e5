"""Turns a driver's skin maps into what any face can use: a correction to its shape, and folds to lay on it."""

import functools
from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT
from animator.core.options import MotionMode, Region
from animator.core.skin import FLOW_SIDE, SIDE, SkinMaps
from animator.core.state import PosedShape
from animator.face import atlas, openness, topology
from animator.face.fit import FaceFit
from animator.models.face import load_face_model
from animator.models.skin import SIZE
from animator.motion.folds import folds_in
from animator.ops.curves import smoothstep, soft_clamp
from animator.ops.planes import Plane, blur, ramp, resized
from animator.ops.sampling import sample

_CALM_SHARE = 0.3  # of the first frames, which make the rest face
_TRUSTED_TURN = 0.45, 0.2  # radians from the rest pose; further round, the light and the view change the skin too
_LOPSIDED_VIEW = 0.12, 0.28  # radians of yaw
_FOLD_JITTER = 0.015  # in the brightness's logarithm
_FLOW_READ = 0.8  # the share of a known frown, sneer or pout that the flow finds
# Lengths are in eye spans.
_LOCAL_SIZE, _LOCAL_REACH = 0.01, 0.15  # of movement that the face model lacks
_SYMMETRY = 0.9  # of that movement; where the flow's errors are free to be lopsided, they twist the lips
_FLOW_NOISE, _DRIFT = 0.012, 0.02  # at one point, and of the whole face as the tracker wanders
_USUAL_MOVE, _MOST_MOVE = 0.04, 0.07
_LID_FREEDOM, _EDGE_FREEDOM = torch.tensor([0, 0.4, 0.8]), 0.3  # by row from the opening; of the face's outline


class SkinTransfer:
    """Follows one driver's skin, given their first faces and those faces' packed `SkinMaps`."""

    def __init__(self, heads: PosedShape, rows: Tensor, mode: MotionMode) -> None:
        maps = SkinMaps.unpack(rows.numpy())
        calm = np.zeros(1, int) if mode == "absolute" else _calmest(heads, maps)
        self._rest = SkinMaps(*(each[calm].mean(0) for each in maps))
        self._angles = heads.angles[calm, :2].mean(0)
        self._shown: Plane | None = None

    def __call__(self, heads: PosedShape, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return (frames, 478, 3) offsets to a shape, and (frames, SIZE, SIZE) folds, for the driver's next frames."""
        maps = SkinMaps.unpack(rows.numpy())
        facing = smoothstep((heads.angles[:, :2] - self._angles).norm(dim=1), *_TRUSTED_TURN)
        # Where less is seen than at rest, the flow has faded, and so must the rest face's.
        seen = torch.from_numpy(ramp(maps.trust.mean((1, 2)) / (self._rest.trust.mean() + 1e-6), 0.3, 0.8))
        flows = torch.from_numpy(maps.flow - self._rest.flow)
        # Seen from the side, lips that move forwards seem to move sideways, so only what both halves do counts.
        mirrored = smoothstep(heads.angles[:, 0].abs(), *_LOPSIDED_VIEW)[:, None, None, None] / 2
        flows = flows.lerp(flows.flip(2) * torch.tensor([-1, 1]), mirrored).flatten(1) * (facing * seen)[:, None]
        moves = (flows @ _likeliest_moves()).view(len(rows), POINT_COUNT, 2)
        length = moves.norm(dim=2, keepdim=True).clamp(min=1e-6)
        moves = moves * soft_clamp(length, _USUAL_MOVE, _MOST_MOVE) / length
        trust = np.minimum(maps.trust, 2 * self._rest.trust) * facing.numpy()[:, None, None]
        folds = (
            folds_in(each * resized(seen, SIDE))
            for each, seen in zip(maps.shading - self._rest.shading, trust, strict=True)
        )
        return functional.pad(moves, (0, 1)), torch.from_numpy(np.stack(list(map(self._steadied, folds))))

    def _steadied(self, folds: Plane) -> Plane:
        """Return one frame's folds at the atlas's size. They follow a clear change at once, and ignore noise."""
        if self._shown is not None:
            change = blur(cv2.dilate(np.abs(folds - self._shown), np.ones((3, 3))), 1)
            folds = self._shown + (folds - self._shown) * ramp(change, _FOLD_JITTER, 4 * _FOLD_JITTER)
        self._shown = folds
        return cv2.resize(folds, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def emphasised_folds(folds: Tensor, strengths: Mapping[Region, float]) -> Tensor:
    """Scale (frames, SIZE, SIZE) folds by the strength of the region that each lies in."""
    if strengths["brows"] == strengths["eyes"] == strengths["mouth"] == 1:
        return folds
    heights = atlas.flat_vertices()[[168, 33, 23, 5], 1]  # the bridge, an eye's corner, a lower lid, the nose
    knots = [strengths[region] for region in ("brows", "eyes", "eyes", "mouth")]
    return folds * torch.from_numpy(np.interp(np.arange(SIZE), heights.sort().values, knots)).float()[:, None]


def _calmest(heads: PosedShape, maps: SkinMaps) -> Plane:
    """Return the numbers of the frames with the least expression and the fewest folds, as landmarks miss a frown."""
    faces = FaceFit(heads)
    expression = faces.model.offsets(faces.model.guess_expression(faces.frontal)).flatten(1).norm(dim=1).numpy()
    coarse = np.stack([resized(each, SIDE // 2) for each in maps.shading])
    darkening = np.minimum(coarse - np.quantile(coarse, 0.7, 0), 0) * resized(maps.trust.mean(0), SIDE // 2)
    folded = np.sqrt(np.square(darkening).mean((1, 2)))
    turned = (heads.angles[:, :2] - heads.angles[:, :2].median(0).values).norm(dim=1).numpy() / _TRUSTED_TURN[1]
    trust = maps.trust.mean((1, 2))
    effort = sum(each / (each.mean() + 1e-6) for each in (expression, folded))
    effort += turned**2 - 3 * trust / (trust.max() + 1e-6)  # a calm face that is seen badly is no use
    return np.argsort(effort, kind="stable")[: max(round(len(heads) * _CALM_SHARE), 1)]


@functools.cache
def _likeliest_moves() -> Tensor:
    """Return the matrix from a flow to the 478 x 2 moves of a face that best explain it, by a Gaussian process.

    Lips and lids keep their gaps, which have measurements of their own.
    """
    model, flat = load_face_model(), atlas.flat_vertices()
    centred, mirror = model.mean - model.mean.mean(0), torch.tensor([-1.0, 1])
    places, basis = model.mean[:, :2], model.basis[1:, :, :2].flatten(1)  # the jaw belongs to the lips' gap
    near, opposite = (
        (-((torch.cdist(places, each) / _LOCAL_REACH) ** 2) / 2).exp() for each in (places, places * mirror)
    )
    local = torch.kron(near, torch.eye(2)) + _SYMMETRY * torch.kron(opposite, mirror.diag())
    freedom = torch.ones(POINT_COUNT, 2)
    freedom[topology.MESH_POINT_COUNT :], freedom[topology.OVAL] = 0, _EDGE_FREEDOM
    for lids in (topology.UPPER_LIDS, topology.LOWER_LIDS):
        freedom[torch.tensor(lids)] = _LID_FREEDOM[:, None, None]
    covariance = (basis.T @ basis + _LOCAL_SIZE**2 * local) * freedom.flatten().outer(freedom.flatten())
    drift = torch.kron(_DRIFT**2 * (1 + centred @ centred.T), torch.eye(2))

    read = _read_points()
    rows = (read[:, None] * 2 + torch.arange(2)).flatten()
    known = (covariance + drift)[rows][:, rows] + _FLOW_NOISE**2 * torch.eye(len(rows))
    cells = torch.eye(FLOW_SIDE**2).view(1, -1, FLOW_SIDE, FLOW_SIDE)
    at_points = sample(cells, flat[None, None, read] * FLOW_SIDE / SIZE)[0, :, 0]
    at_points = torch.kron(at_points, (atlas.pixel_size() * SIZE / SIDE / _FLOW_READ).diag())
    moves = torch.linalg.solve(known, at_points.T).T @ covariance[rows]
    moves = openness.with_lip_gaps(functional.pad(moves.view(-1, POINT_COUNT, 2), (0, 1)), torch.zeros(()), model.jaw)
    return moves[..., :2].flatten(1)


def _read_points() -> Tensor:
    """Return the numbers of the vertices whose flow counts. The nose's ridge shifts with every turn of the head."""
    mean = load_face_model().mean[: topology.MESH_POINT_COUNT]
    read = sample(atlas.inside(9)[None, None], atlas.flat_vertices()[None, None]).flatten() > 0.5
    read[torch.tensor([topology.UPPER_LIDS, topology.LOWER_LIDS])[:, :, :2]] = False
    read[torch.tensor([topology.UPPER_LIP, topology.LOWER_LIP])[:, :3]] = False
    on_ridge = (mean[:, 2] < mean[129, 2] - 0.07) & ((mean[:, 1] - mean[5, 1]).abs() < 0.22)
    return (read & ~on_ridge).nonzero()[:, 0]
