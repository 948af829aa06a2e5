"""Learns each action unit's movement and lines from photos of posed expressions, which need no labels.

Each photo is compared with the same person's neutral one. FACS's description of the units says how much of each it
shows, and regression over all photos then gives what goes with each unit everywhere else on the face.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT, Batch
from animator.core.errors import AnimatorError
from animator.face import atlas
from animator.face.actions import LEARNED, described_offsets, without_gaps
from animator.face.fit import FaceFit
from animator.face.topology import MESH_POINT_COUNT, UPPER_LIP
from animator.models.actions import ActionModel
from animator.models.face import load_face_model
from animator.models.skin import SIZE, blurred, log_brightness
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.planes import Plane, blur, pixel_indices, sampled
from animator.ops.sampling import sample
from animator.training.data.takes import Take, group_by_setting
from animator.training.tasks.line_fit import fit_lines

_NEUTRAL = re.compile(r"_(n\d*|neutral(_front)?)$")  # how the name of a person's neutral photo ends
_LEAST_PHOTOS = 32
_NOSE_WING = 129
_MOST_TURN = 0.3  # radians from the neutral photo; further round, the view changes the skin more than the face does
_BROAD = 5  # pixels: shading that is wider than this is the room's light
_FLOW_PATCH, _FLOW_STIFFNESS, _FLOW_BLUR = 12, 60, 1.5
_DEEPEST = 0.4  # in the brightness's logarithm; more is hair or teeth
_SPARSITY = 0.04  # the amount of a unit that is taken for noise
_TRUST_IN_FACS = 6.0  # in photos that show a unit fully
_SWEEPS, _ALIGNMENTS = 30, 2
_REACH = 0.2  # in eye spans: how far a unit's lines lie from the skin that it moves most
_WIDEST_LINE, _SMUDGE = 2, 0.6  # pixels either way; the share of wider shading that goes, as it looks like dirt
_RESTORED, _DEEPEST_LINE = 3.5, 0.25  # averaging and that thinning leave a line much shallower than anyone's own
_STRETCH = 0.12, 0.0  # gains in area at which no line is left, and all of it
_MOST_SLIDE = 3.0  # pixels that a person's line may lie from the typical one


@dataclass(frozen=True)
class _Changes(Batch):
    """How photos differ from their neutral ones."""

    moves: Tensor  # (photos, 478, 3) in eye spans, with the gaps between lids and lips left out
    shading: Tensor  # (photos, SIZE, SIZE) in the brightness's logarithm
    others: Tensor  # (photos, 4) changes that are no unit's: the gaps between lips and lids, yaw and pitch


def fit_actions(takes: list[Take]) -> ActionModel:
    """Learn the `LEARNED` units, from people who have a neutral photo and others."""
    found = [changes for *_, changes in _poses(takes)]
    if len(found) < _LEAST_PHOTOS:
        remedy = "Add some to expressions/, with names such as set_001_neutral.jpg and set_001_angry.jpg"
        raise AnimatorError(f"Actions need {_LEAST_PHOTOS} photos of people who also have a neutral one. {remedy}.")
    fitted = _fit(_Changes.join(found))
    # Few people pose, and their mean has no crisp lines between or above the brows.
    return ActionModel(fitted.offsets, fitted.left_lines + fit_lines(takes)[..., : SIZE // 2])


def _fit(changes: _Changes) -> ActionModel:
    described = described_offsets(LEARNED)
    moves = (changes.moves + _mirrored(changes.moves)) / 2
    amounts = _amounts(moves, described)
    reach = _reach(described)
    known = torch.cat([amounts, changes.others], 1)
    unexplained = (moves - torch.einsum("nu,upa->npa", amounts, described)).flatten(1)
    more = torch.linalg.solve(known.T @ known + _TRUST_IN_FACS * torch.eye(known.shape[1]), known.T @ unexplained)
    offsets = described + more[: len(LEARNED)].view_as(described) * reach[..., None]
    lines = _lines(changes, amounts, _on_atlas(reach)) * _unstretched(offsets)
    return ActionModel(without_gaps(offsets), lines[..., : SIZE // 2])


def posed_amounts(takes: list[Take]) -> Iterator[tuple[Take, Take, Tensor]]:
    """Yield each posed photo after its person's neutral one, with its (1, units) amounts of the `LEARNED` units."""
    described = described_offsets(LEARNED)
    for neutral, posed, changes in _poses(takes):
        yield neutral, posed, _amounts((changes.moves + _mirrored(changes.moves)) / 2, described)


def _poses(takes: list[Take]) -> Iterator[tuple[Take, Take, _Changes]]:
    for person in group_by_setting(takes):
        if neutral := next((take for take in person if _NEUTRAL.search(take.name)), None):
            yield from _changes_from(neutral, person)


def _changes_from(neutral: Take, person: list[Take]) -> Iterator[tuple[Take, Take, _Changes]]:
    rest, flat = FaceFit.from_points(neutral.points), _laid_flat(neutral)
    for take in person:
        face = FaceFit.from_points(take.points)
        turn = (face.head.angles - rest.head.angles)[:, :2]
        if take is neutral or turn.norm() > _MOST_TURN:
            continue
        flow = dense_flow(flat, other := _laid_flat(take))
        shading = torch.from_numpy(sampled(other, pixel_indices(SIZE) + flow) - flat).clamp(-_DEEPEST, _DEEPEST)
        flows = torch.from_numpy(flow).permute(2, 0, 1) * atlas.inside(atlas.BROAD_FADE / 2)
        missed = sample(flows[None], atlas.flat_vertices()[None, None])[0, :, 0].T * atlas.pixel_size()
        moves = face.frontal - rest.frontal + functional.pad(missed, (0, 1, 0, POINT_COUNT - MESH_POINT_COUNT))
        gaps = (face.lip_gaps - rest.lip_gaps)[:, 4:5] * 5, (face.eye_heights - rest.eye_heights).mean(1)[None] * 15
        yield neutral, take, _Changes(without_gaps(moves), shading[None], torch.cat([*gaps, turn * 3], 1))


def _laid_flat(take: Take) -> Plane:
    """Return the logarithm of a face's brightness in the atlas, without the room's light."""
    flat = atlas.flatten(take.pictures()[0], FaceFit.from_points(take.points).head)[:3] / 255
    grey, skin = log_brightness(flat.mean(0)).numpy(), atlas.folds_mask().numpy()
    return np.asarray((grey - blur(grey * skin, _BROAD) / (blur(skin, _BROAD) + 1e-4)) * atlas.inside(4).numpy())


def dense_flow(before: Plane, after: Plane) -> Plane:
    """Return (SIZE, SIZE, 2): how far each place of one flat face has moved in another, in pixels."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchSize(_FLOW_PATCH)
    search.setVariationalRefinementAlpha(_FLOW_STIFFNESS)
    first, second = ((np.tanh(each * 3) * 127 + 128).astype(np.uint8) for each in (before, after))
    return blur(search.calc(first, second, None), _FLOW_BLUR)  # type: ignore[call-overload]


def _mirrored(moves: Tensor) -> Tensor:
    mean, flip = load_face_model().mean, torch.tensor([-1, 1, 1])
    return moves[:, torch.cdist((mean * flip).double(), mean.double()).argmin(1)] * flip


def _amounts(moves: Tensor, described: Tensor) -> Tensor:
    """Return the (photos, units) amounts, none negative, whose described movements add up most nearly to these."""
    seen = sample(atlas.inside(12)[None, None], atlas.flat_vertices()[None, None]).flatten()[:, None]
    moves, units = ((each[:, :MESH_POINT_COUNT, :2] * seen).flatten(1) for each in (moves, described))
    overlaps, matches = units @ units.T, moves @ units.T
    amounts = torch.zeros_like(matches)
    for unit in list(range(len(units))) * _SWEEPS:
        step = (matches[:, unit] - amounts @ overlaps[unit]) / overlaps[unit, unit]
        amounts[:, unit] = (amounts[:, unit] + step - _SPARSITY).clamp(min=0)
    return amounts


def _reach(described: Tensor) -> Tensor:
    """Return (units, 478): 1 near the skin that each unit moves, so that units which come together stay apart."""
    mean, lengths = load_face_model().mean[:, :2], described[..., :2].norm(dim=2)
    moved = smoothstep(lengths / lengths.amax(1, keepdim=True), 0.3, 0.6)
    return (moved[:, None] * smoothstep(torch.cdist(mean, mean), 2 * _REACH, _REACH / 2)).amax(2)


def _on_atlas(values: Tensor) -> Tensor:
    """Spread (units, 478) values over (units, SIZE, SIZE) maps."""
    pixels = pixel_centres(SIZE, SIZE).flatten(0, 1)
    weights = (-torch.cdist(pixels, atlas.flat_vertices()).square() / 32).softmax(1)
    return (values[:, :MESH_POINT_COUNT] @ weights.T).view(-1, SIZE, SIZE)


def _unstretched(offsets: Tensor) -> Tensor:
    """Return (units, SIZE, SIZE): 0 where a unit stretches the skin, which then cannot fold, and 1 elsewhere."""
    across, down = (_on_atlas(each) for each in (offsets[..., :2] / atlas.pixel_size()).unbind(2))
    return smoothstep(torch.gradient(across, dim=2)[0] + torch.gradient(down, dim=1)[0], *_STRETCH)


def _lines(changes: _Changes, amounts: Tensor, zones: Tensor) -> Tensor:
    """Return (units, SIZE, SIZE) shading. Everyone's lines lie a little elsewhere, so photos are slid to match."""
    skin = atlas.folds_mask()
    slid = shading = changes.shading * skin
    for _ in range(_ALIGNMENTS):
        expected = torch.einsum("nu,uyx->nyx", amounts, _regressed(slid, amounts, changes.others, zones))
        pairs = zip(expected.numpy(), shading.numpy(), strict=True)
        places = (pixel_indices(SIZE) + dense_flow(*pair).clip(-_MOST_SLIDE, _MOST_SLIDE) for pair in pairs)
        slid = torch.from_numpy(np.stack(list(map(sampled, shading.numpy(), places))))
    dark = _regressed(slid, amounts, changes.others, zones).clamp(max=0)  # light is mostly a brow that has moved away
    maps = (dark - blurred(dark, _WIDEST_LINE) * _SMUDGE) * skin * _beside_upper_lip() * _RESTORED
    return (maps / _DEEPEST_LINE).tanh() * _DEEPEST_LINE


def _beside_upper_lip() -> Tensor:
    """Return (SIZE, SIZE): 0 between the nose and the lips, where any shading looks like a moustache."""
    wing, lips = atlas.flat_vertices()[[_NOSE_WING, UPPER_LIP[0][5]]]
    x, y = pixel_centres(SIZE, SIZE).unbind(2)
    below_nose = smoothstep(y - wing[1], -1, 3) * smoothstep(y - lips[1], 1, -3)
    return 1 - below_nose * smoothstep((x - SIZE / 2).abs() + wing[0] - SIZE / 2, 3, -1)


def _regressed(shading: Tensor, amounts: Tensor, others: Tensor, zones: Tensor) -> Tensor:
    """Return the symmetric maps that best explain the shading, by ridge regression within each unit's zone."""
    known = torch.cat([amounts, others], 1)
    free = functional.pad(zones.flatten(1).T, (0, others.shape[1]), value=1)
    overlaps = known.T @ known * free[:, :, None] * free[:, None] + 2 * torch.eye(known.shape[1])
    maps: Tensor = torch.linalg.solve(overlaps, shading.flatten(1).T @ known * free) * free
    maps = maps.T[: len(zones)].view_as(zones)
    return (maps + maps.flip(2)) / 2
