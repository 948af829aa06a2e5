"""What the sliders do to a face."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from animator.core.state import FaceState, PosedShape
from animator.face import openness
from animator.face.actions import ACTIONS, skin_lines, skin_offsets
from animator.face.emotions import EMOTIONS
from animator.face.fit import MOST_GAZE, OPEN_EYE, WIDEST_EYE, FaceFit, widest_eyes
from animator.face.gaze import shift_to_camera
from animator.face.sliders import SLIDER_RANGES
from animator.ops.curves import soft_clamp

_INNER_RAISE, _LOWERING, _WORRY, _SMILE = map(list(ACTIONS).index, ("AU01", "AU04", "AU01+04", "AU12"))
_MIXES = torch.tensor([[mix.get(name, 0) for name in ACTIONS] for mix in EMOTIONS.values()])
_GAPS, _EYES = torch.tensor([[each.lip_gap, each.eyes] for each in ACTIONS.values()]).T
_MOST_AMOUNT = 1.2  # of an action, when several sliders add to it
_WIDE_OPEN, _SMILE_GAP = 0.32, 0.1  # between the lips, in eye spans
_LEAST_GRIN = 0.02  # that happiness adds to lips that are apart already


def slider_table(sliders: Mapping[str, Tensor | float], count: int = 1) -> Tensor:
    """Lay out numbers or (count,) tensors by name as a (count, sliders) tensor. Those left out are 0."""
    table = torch.zeros(count, len(SLIDER_RANGES))
    for column, name in enumerate(SLIDER_RANGES):
        if name in sliders:
            table[:, column] = sliders[name]
    return table


def with_sliders(state: FaceState, sliders: Tensor, source: FaceFit, *, speaks: bool = False) -> FaceState:
    """Return a state after `apply_sliders`, with the lines that its actions draw on the skin."""
    face = FaceFit(state)
    head = apply_sliders(face, sliders, source, speaks=speaks)
    amounts = _amounts(_by_name(sliders), _own_smile(face)).clamp(min=0)
    folds = state.folds + torch.tensordot(amounts, skin_lines(), 1) if amounts.any() else state.folds
    return replace(state, shape=head.shape, angles=head.angles, position=head.position, folds=folds)


def apply_sliders(face: FaceFit, sliders: Tensor, source: FaceFit | None = None, *, speaks: bool = False) -> PosedShape:
    """Change a face's expression and pose by each row of a `slider_table`.

    Give the `source` if the face has already been moved: only the eyes that are shut there can be opened.
    If the face `speaks`, its lips still meet and part when they did, whatever its smile or emotion.
    """
    values = _by_name(sliders)
    amounts = _amounts(values, _own_smile(face))
    gaps = _lip_gaps(face, values, amounts @ _GAPS, speaks)
    angles = face.turned(torch.stack([-values["yaw"], -values["pitch"], values["roll"]], 1).deg2rad())
    to_camera = shift_to_camera(face, angles) * values["eye_contact"][:, None].clamp(max=1)
    lids = values["eyes"][:, None] + torch.stack([values["left_eye"], values["right_eye"]], 1)
    opened = (1 + amounts @ _EYES[:, None]).clamp(min=0) * (1 + torch.where(lids > 0, lids * (WIDEST_EYE - 1), lids))
    opened = opened * (1 - to_camera[:, 1:] / OPEN_EYE)  # lids that were lowered to read rise with the irises
    heights = (face.eye_heights * opened).minimum(widest_eyes(face.eye_heights))
    heights = heights.maximum((source or face).shut_eyes * lids.clamp(0, 1) * OPEN_EYE)
    # A blink shuts the eyes, however far the other sliders widen them.
    unblinked = (1 - values["AU45"][:, None]).clamp(min=0)
    heights = heights.minimum(widest_eyes(face.eye_heights.maximum(heights)) * unblinked)
    gaze = torch.stack([values["gaze_x"], -values["gaze_y"]], 1) * MOST_GAZE + to_camera
    shape = face.shape(angles, torch.tensordot(amounts, skin_offsets(), 1), gaps, heights, gaze)
    shift = torch.stack([values["shift_x"], -values["shift_y"], torch.zeros(len(sliders))], 1)
    position = face.head.position + shift * face.head.scale[:, None]
    return face.head.lerp(PosedShape(shape, angles, position, face.head.scale), sliders.any(1).float())


def _by_name(sliders: Tensor) -> dict[str, Tensor]:
    return dict(zip(SLIDER_RANGES, sliders.T, strict=True))


def _amounts(values: dict[str, Tensor], own_smile: Tensor) -> Tensor:
    """Return the (count, actions) amounts of all that the sliders ask for. A smile below 0 undoes the face's own."""
    smile, glum, brows = values["smile"].clamp(min=0), (-values["smile"]).clamp(min=0), values["brows"]
    implied = {"AU12": smile, "AU06": smile * 0.6, "AU15": glum * (1 - own_smile)}
    implied |= {"AU01": brows.clamp(min=0) * 0.9, "AU02": brows.clamp(min=0), "AU04": (-brows).clamp(min=0)}
    amounts = torch.stack([values.get(name, 0 * smile) + implied.get(name, 0) for name in ACTIONS], 1)
    amounts = amounts + torch.stack([values[name] for name in EMOTIONS], 1) @ _MIXES
    # A face that smiles already has less far to go.
    amounts[:, _SMILE] = amounts[:, _SMILE] * (1 - own_smile).clamp(min=0.3) - _sobering(values) * own_smile
    # These two do not cancel: together they slant the brows.
    amounts[:, _WORRY] = amounts[:, _INNER_RAISE].minimum(amounts[:, _LOWERING])
    amounts[:, [_INNER_RAISE, _LOWERING]] -= amounts[:, [_WORRY]]
    return amounts.clamp(max=_MOST_AMOUNT)


def _sobering(values: dict[str, Tensor]) -> Tensor:
    """Return the (count,) share of a face's own smile that the sliders take away."""
    unsmiling = (values[name] for name in EMOTIONS if name != "happy")
    return sum(unsmiling, (-values["smile"]).clamp(min=0)).clamp(max=1)


def _lip_gaps(face: FaceFit, values: dict[str, Tensor], added: Tensor, speaks: bool) -> Tensor:
    """Return the (count, 9) gaps, given the (count,) gap that the actions add."""
    own, parted = face.lip_gaps[:, 4].clamp(min=0), 1 + values["mouth"].clamp(max=0)
    kept = parted * (1 - values["pucker"])
    asked = sum(values[name] * ACTIONS[name].lip_gap for name in ("AU25", "AU26"))
    if speaks:
        added = asked + (added - asked) * (own / _WIDE_OPEN).clamp(max=1)
    else:  # lips part in a broad smile, unless they have already or are told not to
        grin = ((values["smile"] - 0.3) / 0.7 * _SMILE_GAP - own).clamp(min=0)
        grin = grin.maximum(values["happy"] * (_SMILE_GAP - own).clamp(min=_LEAST_GRIN))
        added, kept = asked + (added - asked + grin) * parted, kept * (1 - _sobering(values))
    added = soft_clamp(added + values["mouth"].clamp(min=0) * _WIDE_OPEN, _WIDE_OPEN, 0.45)
    return face.lip_gaps * kept[:, None] + added[:, None] * openness.LIP_PROFILE


def _own_smile(face: FaceFit) -> Tensor:
    model = face.model
    own = openness.smile(model.offsets(model.guess_expression(face.frontal)))
    return (own / openness.smile(skin_offsets()[[_SMILE]])).clamp(0, 1)
