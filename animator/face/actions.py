"""Facial actions as movements of the skin.

Each is given at a few points, as FACS describes it. The rest of the face does what the face model finds likeliest.
`animate train actions` corrects that from posed photos, and adds the lines that each unit draws.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from animator.face.openness import with_lid_gaps, with_lip_gaps, with_thinner_lips
from animator.models.actions import load_action_model
from animator.models.face import load_face_model
from animator.ops.curves import smoothstep

Handle = tuple[int, int]  # a point on the picture's left, and its mirror image

_INNER_BROW, _MID_BROW, _OUTER_BROW = (107, 336), (105, 334), (70, 300)
_CHEEK, _NOSE_WING, _CORNER = (50, 280), (129, 358), (61, 291)
_UPPER_LIP, _LOWER_LIP, _CHIN = (37, 267), (84, 314), (208, 428)
_ANCHORS = [(33, 263), (133, 362), (234, 454), (109, 338), (122, 351), (148, 377), (45, 275)]
_USUALLY_STILL = [_INNER_BROW, _OUTER_BROW, _CORNER, *_ANCHORS]
_SMIRK = {"AU12": 0.6, "AU14": 0.6}  # whose lines it has, on one side
_KERNEL_STD, _KERNEL_LENGTH = 0.012, 0.16  # of movement that the face model lacks


@dataclass(frozen=True)
class Action:
    """How one facial action moves the face at full strength, in eye spans."""

    moves: dict[Handle, tuple[float, float]] = field(default_factory=dict)  # outwards, and up
    lip_gap: float = 0
    eyes: float = 0  # as a share of their height
    thinning: float = 0  # the share of the lips that rolls in
    one_sided: bool = False  # only the picture's right moves


ACTIONS = {
    "AU01": Action({_INNER_BROW: (0, 0.07), _OUTER_BROW: (0, 0.005)}),
    "AU02": Action({_INNER_BROW: (0, 0.015), _MID_BROW: (0.003, 0.06), _OUTER_BROW: (0.005, 0.055)}),
    "AU04": Action({_INNER_BROW: (-0.03, -0.055), _OUTER_BROW: (-0.01, -0.015)}, eyes=-0.12),
    "AU01+04": Action({_INNER_BROW: (-0.028, 0.065), _MID_BROW: (-0.018, 0), _OUTER_BROW: (-0.008, -0.02)}),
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
    "AU23": Action({_CORNER: (-0.005, 0)}, thinning=0.4),
    "AU25": Action(lip_gap=0.08),
    "AU26": Action(lip_gap=0.22),
    "AU45": Action(eyes=-1),
    "right_cheek": Action(
        {_CHEEK: (0.008, 0.05), _CORNER: (0.035, 0.045), _MID_BROW: (0, -0.04), _OUTER_BROW: (-0.005, -0.03)},
        one_sided=True,
    ),
    "pucker": Action({_CORNER: (-0.085, 0), _UPPER_LIP: (-0.008, 0.012), _LOWER_LIP: (-0.012, -0.012)}),
    "smirk": Action({_CORNER: (0.065, 0.075), _CHEEK: (0.008, 0.02)}, one_sided=True),
}
LEARNED = [name for name, action in ACTIONS.items() if name.startswith("AU") and action.moves]


@functools.cache
def skin_offsets() -> Tensor:
    """Return each action's landmark offsets, (actions, 478, 3) in eye spans, with lid and lip gaps unchanged."""
    return _by_action(load_action_model().offsets, lambda name: described_offsets([name])[0])


@functools.cache
def skin_lines() -> Tensor:
    """Return each action's lines, (actions, SIZE, SIZE), as changes in the atlas's log brightness."""
    lines = load_action_model().lines
    on_right = smoothstep(torch.linspace(-1, 1, lines.shape[2]), -0.1, 0.1)
    smirk = sum(lines[LEARNED.index(name)] * share for name, share in _SMIRK.items()) * on_right
    lines = _by_action(lines, lambda name: smirk * (name == "smirk"))
    lines[list(ACTIONS).index("AU12")] = 0  # the skin network draws a smile's folds, and to suit each face
    return lines


def _by_action(learned: Tensor, otherwise: Callable[[str], Tensor]) -> Tensor:
    return torch.stack([learned[LEARNED.index(name)] if name in LEARNED else otherwise(name) for name in ACTIONS])


def described_offsets(names: Iterable[str]) -> Tensor:
    """Return the (names, 478, 3) offsets that follow from the actions' descriptions alone."""
    actions, mean = [ACTIONS[name] for name in names], load_face_model().mean
    hidden = torch.tensor([[float(action.thinning)] * 2 for action in actions])
    rolled_in = with_thinner_lips(mean.expand(len(actions), -1, -1), hidden) - mean
    return without_gaps(torch.stack(list(map(_interpolate_handles, actions))) + rolled_in)


def without_gaps(offsets: Tensor) -> Tensor:
    """Return (count, 478, 3) offsets that leave the gaps between lids and lips as they are."""
    return with_lip_gaps(with_lid_gaps(offsets, torch.zeros(())), torch.zeros(()), load_face_model().jaw)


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
    offsets: Tensor = covariance @ torch.linalg.solve(known + 1e-6 * torch.eye(len(known)), wanted.flatten())
    return offsets
