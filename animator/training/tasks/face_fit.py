"""Learns the face model from landmarks, in closed form."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.core.state import PosedShape
from animator.face import topology
from animator.face.openness import eye_heights, lip_gaps, smile, with_lid_gaps
from animator.face.pose import fit_pose
from animator.models.face import BROW_COMPONENTS, FaceModel, view_terms
from animator.ops.curves import smoothstep
from animator.training.data.takes import Take, group_by_setting

_NECK = (0, 0.75, 0.75)  # the head's origin, in eye spans from between the eyes
_LOWER_FACE_COMPONENTS = 20
_LEAST_PEOPLE = 16  # counting mirror images
_WIDE_GAP, _CLOSED_GAP = 0.25, 0.005  # between the lips, in eye spans
_FAINT_SMILE = 0.06  # the most that a rest face may smile
_LANDMARK_NOISE = 0.018  # generous, so that no guess hangs on one point


def fit_face_model(takes: list[Take]) -> FaceModel:
    """Fit the mean face, the expression basis and the tracker's view bias to the takes' landmarks."""
    photos = torch.cat([take.points for take in takes if not take.is_clip] or [take.points for take in takes])
    template, mirror = _template(photos)
    groups = [torch.cat([take.points[::2] for take in setting]) for setting in group_by_setting(takes)]
    groups = [points for group in groups if len(group) > 1 for points in (group, _mirrored(group, mirror))]
    heads = [fit_pose(points, template) for points in groups]
    heads = [group[_seen_well(group)] for group in heads if _seen_well(group).sum() > 1]
    if len(heads) < _LEAST_PEOPLE:
        raise AnimatorError("The face model needs clips, or several photos, of more people. Add some to the data.")
    drift = _drift(heads)

    def frontal(group: PosedShape) -> Tensor:
        return group.shape - (view_terms(group.angles) @ drift.flatten(1)).view_as(group.shape)

    strangers = fit_pose(torch.cat([photos, _mirrored(photos, mirror)]), template)
    shapes = frontal(strangers[_seen_well(strangers)])
    neutral = shapes[_is_neutral(shapes)]
    mean = neutral.mean(0)
    gaps = lip_gaps(shapes)[:, 4]
    yawn = shapes[gaps >= gaps.quantile(0.98).clamp(max=_WIDE_GAP)].mean(0) - mean
    changes = torch.cat([*(_changes(frontal(group)) for group in heads), yawn.expand(len(heads) // 10, -1, -1)])
    # Lids are set by their own gaps.
    changes = with_lid_gaps(changes, torch.zeros(()))
    basis = _basis(changes, yawn, mean)
    reader = torch.linalg.pinv(basis.flatten(1))
    coefficients = changes.flatten(1) @ reader
    limits = coefficients.abs().quantile(0.999, 0) * 1.5
    model = FaceModel(mean, basis, limits, reader, _guesser(neutral, basis, coefficients), drift)
    return with_better_guesses(model, list(map(frontal, heads)))


def with_better_guesses(model: FaceModel, people: list[Tensor]) -> FaceModel:
    """Refine the guesser by ridge regression, on people whose (count, 478, 3) shapes include a rest face."""
    seen, errors = [], []
    for shapes in people:
        order = (smile(shapes) + 2 * lip_gaps(shapes)[:, 4]).argsort()
        rest = shapes[order[: max(len(shapes) // 8, 1)]].mean(0, keepdim=True)
        if lip_gaps(rest)[0, 4] < 2 * _CLOSED_GAP and smile(model.offsets(model.guess_expression(rest))) < _FAINT_SMILE:
            picked = shapes[order[torch.linspace(0, len(shapes) - 1, 6).long()]]
            seen.append((picked - model.mean).flatten(1).double())
            errors.append((model.expression(picked, rest) - model.guess_expression(picked)).double())
    if len(seen) < _LEAST_PEOPLE:
        return model
    inputs = torch.cat(seen)
    correction = torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), inputs.T @ torch.cat(errors))
    return replace(model, guesser=model.guesser + correction.float())


def _template(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Return the symmetric (478, 3) average face, and the index of each point's mirror image."""
    centred = photos - photos[:, topology.EYE_CORNERS].mean(1, keepdim=True)
    average = (centred / _eye_span(centred)[:, None, None]).mean(0)
    average = fit_pose(photos, average).shape.mean(0)
    across = functional.normalize(average[topology.EYE_CORNERS[1]] - average[topology.EYE_CORNERS[0]], dim=0)
    reflected = average - 2 * (average @ across)[:, None] * across
    mirror = torch.cdist(reflected, average).argmin(1)
    for row in topology.UPPER_LIP + topology.LOWER_LIP:  # too crowded to match by distance
        mirror[row] = torch.tensor(row[::-1])
    average = (average + _mirrored(average[None], mirror)[0]) / 2
    return average / _eye_span(average[None]) - torch.tensor(_NECK), mirror


def _eye_span(points: Tensor) -> Tensor:
    span: Tensor = points[:, topology.EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1)
    return span


def _mirrored(points: Tensor, mirror: Tensor) -> Tensor:
    return points[:, mirror] * torch.tensor([-1, 1, 1])


def _seen_well(heads: PosedShape) -> Tensor:
    return (heads.angles[:, :2].abs() < torch.tensor([0.8, 0.55])).all(1)


def _drift(groups: list[PosedShape]) -> Tensor:
    def centred(values: Tensor) -> Tensor:
        return (values - values.mean(0)) / len(values) ** 0.5

    terms = torch.cat([centred(view_terms(group.angles)) for group in groups])
    shapes = torch.cat([centred(group.shape.flatten(1)) for group in groups])
    drift: Tensor = torch.linalg.solve(terms.T @ terms + 0.1 * torch.eye(terms.shape[1]), terms.T @ shapes)
    return drift.unflatten(1, (-1, 3))


def _is_neutral(shapes: Tensor) -> Tensor:
    closed = lip_gaps(shapes)[:, 4] < _CLOSED_GAP
    awake = eye_heights(shapes).amin(1) > eye_heights(shapes).median() / 2
    return closed & awake & (smile(shapes) < smile(shapes[closed]).quantile(0.5))


def _changes(shapes: Tensor) -> Tensor:
    """Return a few of one person's shapes minus their calmest. Few, so that long clips do not outweigh photos."""
    order = (smile(shapes) + 2 * lip_gaps(shapes)[:, 4]).argsort()
    calm = max(len(shapes) // 8, 1)
    picked = torch.linspace(calm, len(shapes) - 1, min(len(shapes) - calm, 12)).long()
    return shapes[order[picked]] - shapes[order[:calm]].mean(0)


def _basis(changes: Tensor, yawn: Tensor, mean: Tensor) -> Tensor:
    below_eyes = mean[:, 1] - mean[topology.EYE_CORNERS[0], 1]
    lower_face = smoothstep(below_eyes, -0.05, 0.12)[:, None]
    jaw = _hinge(yawn, mean) * smoothstep(below_eyes, 0.3, 0.6)[:, None]
    opened = (changes * jaw).sum((1, 2), keepdim=True) / jaw.square().sum()
    regions = [((changes - opened * jaw) * lower_face, _LOWER_FACE_COMPONENTS)]
    regions.append((changes * (1 - lower_face), BROW_COMPONENTS))
    basis = [jaw[None]]
    for region, count in regions:
        region[:, topology.MESH_POINT_COUNT :] = 0
        _, strengths, directions = torch.linalg.svd(region.flatten(1), full_matrices=False)
        basis.append((directions[:count] * strengths[:count, None] / len(region) ** 0.5).unflatten(1, (-1, 3)))
    return torch.cat(basis)


def _hinge(yawn: Tensor, mean: Tensor) -> Tensor:
    """Return the (478, 3) offsets of a small turn about the line between the ears, as far as a yawn follows it."""
    arm = mean - mean[topology.TEMPLES, :].mean(0)
    swing = torch.stack([torch.zeros(len(arm)), -arm[:, 2], arm[:, 1]], 1)
    return swing * ((yawn * swing).sum(1) / (swing.square().sum(1) + 0.01)).clamp(min=0)[:, None]


def _guesser(neutral: Tensor, basis: Tensor, coefficients: Tensor) -> Tensor:
    """Return the map from a shape to its posterior mean expression, for Gaussian identity and expression."""
    directions = basis.flatten(1).double()
    expression = (coefficients.T @ coefficients).double() / len(coefficients)
    identity = neutral.flatten(1).double().T.cov() + _LANDMARK_NOISE**2 * torch.eye(directions.shape[1])
    guesser: Tensor = torch.linalg.solve(identity + directions.T @ expression @ directions, directions.T @ expression)
    return guesser.float()
