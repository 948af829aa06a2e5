"""Facial actions as movements of the skin.

Each is given at a few points, as FACS describes it. The rest of the face does what the face model finds likeliest.
"""

import functools
from dataclasses import dataclass, field

import torch
from torch import Tensor

from animator.face.openness import with_lid_gaps, with_lip_gaps
from animator.models.face import load_face_model

Handle = tuple[int, int]  # a point on the picture's left, and its mirror image

_INNER_BROW, _MID_BROW, _OUTER_BROW = (107, 336), (105, 334), (70, 300)
_CHEEK, _NOSE_WING, _CORNER = (50, 280), (129, 358), (61, 291)
_UPPER_LIP, _LOWER_LIP, _CHIN = (37, 267), (84, 314), (208, 428)
_ANCHORS = [(33, 263), (133, 362), (234, 454), (109, 338), (122, 351), (148, 377), (45, 275)]
_USUALLY_STILL = [_INNER_BROW, _OUTER_BROW, _CORNER, *_ANCHORS]
_KERNEL_STD, _KERNEL_LENGTH = 0.012, 0.16  # of movement that the face model lacks


@dataclass(frozen=True)
class Action:
    """How one facial action moves the face at full strength, in eye spans."""

    moves: dict[Handle, tuple[float, float]] = field(default_factory=dict)  # outwards, and up
    lip_gap: float = 0
    eyes: float = 0  # as a share of their height
    one_sided: bool = False  # only the picture's right moves


ACTIONS = {
    "AU01": Action({_INNER_BROW: (0, 0.07), _OUTER_BROW: (0, 0.005)}),
    "AU02": Action({_INNER_BROW: (0, 0.015), _MID_BROW: (0.003, 0.06), _OUTER_BROW: (0.005, 0.055)}),
    "AU04": Action({_INNER_BROW: (-0.03, -0.055), _OUTER_BROW: (-0.01, -0.015)}, eyes=-0.12),
    "AU05": Action(eyes=0.5),
    "AU06": Action({_CHEEK: (0.01, 0.04), _CORNER: (0.01, 0.012)}, eyes=-0.25),
    "AU07": Action(eyes=-0.4),
    "AU09": Action({_NOSE_WING: (0.005, 0.04), _INNER_BROW: (-0.015, -0.03), _UPPER_LIP: (0, 0.025)}, 0.02, -0.2),
    "AU10": Action({_UPPER_LIP: (0, 0.04), _NOSE_WING: (0.008, 0.02), _LOWER_LIP: (0, 0.02)}, 0.05),
    "AU12": Action({_CORNER: (0.1, 0.1), _UPPER_LIP: (0.03, 0.025), _LOWER_LIP: (0.03, 0.03)}),
    "AU14": Action({_CORNER: (0.045, 0.008)}),
    "AU15": Action({_CORNER: (0.01, -0.055), _LOWER_LIP: (0, 0.005)}),
    "AU17": Action({_CHIN: (0, 0.04), _LOWER_LIP: (0, 0.025), _CORNER: (0, -0.01)}),
    "AU20": Action({_CORNER: (0.075, -0.025)}),
    "AU23": Action({_UPPER_LIP: (-0.003, -0.02), _LOWER_LIP: (-0.003, 0.03), _CORNER: (-0.02, 0)}),
    "AU25": Action(lip_gap=0.08),
    "AU26": Action(lip_gap=0.22),
    "AU45": Action(eyes=-1),
    "right_cheek": Action(
        {_CHEEK: (0.008, 0.05), _CORNER: (0.035, 0.045), _MID_BROW: (0, -0.04), _OUTER_BROW: (-0.005, -0.03)},
        one_sided=True,
    ),
    "pucker": Action({_CORNER: (-0.085, 0), _UPPER_LIP: (-0.008, 0.012), _LOWER_LIP: (-0.012, -0.012)}),
    "smirk": Action({_CORNER: (0.06, 0.06)}, one_sided=True),
}


@functools.cache
def skin_offsets() -> Tensor:
    """Return each action's landmark offsets, (actions, 478, 3) in eye spans, with lid and lip gaps unchanged."""
    return torch.stack([_interpolate_handles(action) for action in ACTIONS.values()])


def _interpolate_handles(action: Action) -> Tensor:
    """Return (478, 3) offsets: the mean of a Gaussian process over the face, given the action's handles."""
    model = load_face_model()
    moves = dict.fromkeys(_USUALLY_STILL, (0.0, 0.0)) | action.moves
    points = [point for handle in moves for point in handle]
    wanted = torch.tensor([[side * out, -up] for out, up in moves.values() for side in (-1, 1)])
    wanted[::2] *= not action.one_sided
    basis = model.basis[1:]  # the jaw belongs to the lip gap
    learned = torch.einsum("kpa,kqb->paqb", basis, basis[:, points, :2])
    kernel = (-((torch.cdist(model.mean, model.mean[points]) / _KERNEL_LENGTH) ** 2) / 2).exp()
    covariance = (learned + _KERNEL_STD**2 * torch.einsum("pq,ab->paqb", kernel, torch.eye(3, 2))).flatten(2)
    known = covariance[points, :2].flatten(0, 1)
    offsets = covariance @ torch.linalg.solve(known + 1e-6 * torch.eye(len(known)), wanted.flatten())
    return with_lip_gaps(with_lid_gaps(offsets[None], torch.zeros(())), torch.zeros(()), model.jaw)[0]
