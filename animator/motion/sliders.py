"""What the sliders do to a face."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from animator.core.state import FaceState, PosedShape
from animator.face import openness
from animator.face.actions import ACTIONS, skin_offsets
from animator.face.emotions import EMOTIONS
from animator.face.fit import MOST_GAZE, OPEN_EYE, WIDEST_EYE, FaceFit, widest_eyes
from animator.face.gaze import shift_to_camera
from animator.face.sliders import SLIDER_RANGES
from animator.ops.curves import soft_clamp

_SMILE = list(ACTIONS).index("AU12")
_MIXES = torch.tensor([[mix.get(name, 0) for name in ACTIONS] for mix in EMOTIONS.values()])
_MOST_AMOUNT = 1.2  # of an action, when several sliders add to it
_WIDE_OPEN, _SMILE_GAP = 0.32, 0.1  # between the lips, in eye spans


def slider_table(sliders: Mapping[str, Tensor | float], count: int = 1) -> Tensor:
    """Lay out numbers or (count,) tensors by name as a (count, sliders) tensor. Those left out are 0."""
    return torch.stack([torch.zeros(count) + sliders.get(name, 0) for name in SLIDER_RANGES], 1)


def with_sliders(state: FaceState, sliders: Tensor, source: FaceFit, *, speaks: bool = False) -> FaceState:
    """Return a state after `apply_sliders`."""
    head = apply_sliders(FaceFit(state), sliders, source, speaks=speaks)
    return replace(state, shape=head.shape, angles=head.angles, position=head.position)


def apply_sliders(face: FaceFit, sliders: Tensor, source: FaceFit | None = None, *, speaks: bool = False) -> PosedShape:
    """Change a face's expression and pose by each row of a `slider_table`.

    Give the `source` if the face has already been moved: only the eyes that are shut there can be opened.
    If the face `speaks`, its lips still meet and part when they did, whatever its smile or emotion.
    """
    values = dict(zip(SLIDER_RANGES, sliders.T, strict=True))
    smile, sad, brows = values["smile"].clamp(min=0), (-values["smile"]).clamp(min=0), values["brows"]
    own = _own_smile(face)
    implied = {"AU12": smile, "AU06": smile * 0.6, "AU15": sad * (1 - own)}
    implied |= {"AU01": brows.clamp(min=0) * 0.9, "AU02": brows.clamp(min=0), "AU04": (-brows).clamp(min=0)}
    amounts = torch.stack([values.get(name, 0 * smile) + implied.get(name, 0) for name in ACTIONS], 1)
    amounts = amounts + torch.stack([values[name] for name in EMOTIONS], 1) @ _MIXES
    # A face that smiles already has less far to go.
    amounts[:, _SMILE] = amounts[:, _SMILE] * (1 - own).clamp(min=0.3) - sad * own
    amounts = amounts.clamp(max=_MOST_AMOUNT)
    gap, eyes = (amounts @ torch.tensor([[each.lip_gap, each.eyes] for each in ACTIONS.values()])).T

    # Lips part in a broad smile, unless told not to.
    parted = 1 + values["mouth"].clamp(max=0)
    own_gap, kept = face.lip_gaps[:, 4].clamp(min=0), parted * (1 - values["pucker"])
    if speaks:
        asked = sum(values[name] * ACTIONS[name].lip_gap for name in ("AU25", "AU26"))
        gap = asked + (gap - asked) * (own_gap / _WIDE_OPEN).clamp(max=1)
    else:
        gap, kept = gap + ((smile - 0.3) / 0.7 * _SMILE_GAP - own_gap).clamp(min=0) * parted, kept * (1 - sad)
    gap = gap + values["mouth"].clamp(min=0) * _WIDE_OPEN
    gaps = face.lip_gaps * kept[:, None] + soft_clamp(gap, _WIDE_OPEN, 0.45)[:, None] * openness.LIP_PROFILE

    lids = values["eyes"][:, None] + torch.stack([values["left_eye"], values["right_eye"]], 1)
    opened = (1 + eyes[:, None]).clamp(min=0) * (1 + torch.where(lids > 0, lids * (WIDEST_EYE - 1), lids))
    heights = (face.eye_heights * opened).minimum(widest_eyes(face.eye_heights))
    heights = heights.maximum((source or face).shut_eyes * lids.clamp(0, 1) * OPEN_EYE)
    # A blink shuts the eyes, however far the other sliders widen them.
    heights = heights.minimum(
        widest_eyes(face.eye_heights.maximum(heights)) * (1 - values["AU45"][:, None]).clamp(min=0)
    )
    angles = face.turned(torch.stack([-values["yaw"], -values["pitch"], values["roll"]], 1).deg2rad())
    offsets = (amounts @ skin_offsets().flatten(1)).unflatten(1, (-1, 3))
    gaze = torch.stack([values["gaze_x"], -values["gaze_y"]], 1) * MOST_GAZE
    gaze = gaze + shift_to_camera(face, angles) * values["eye_contact"][:, None].clamp(max=1)
    shape = face.shape(angles, offsets, gaps, heights, gaze)
    shift = torch.stack([values["shift_x"], -values["shift_y"], torch.zeros(len(sliders))], 1)
    position = face.head.position + shift * face.head.scale[:, None]
    return face.head.lerp(PosedShape(shape, angles, position, face.head.scale), sliders.any(1).float())


def _own_smile(face: FaceFit) -> Tensor:
    model = face.model
    own = openness.smile(model.offsets(model.guess_expression(face.frontal)))
    return (own / openness.smile(skin_offsets()[[_SMILE]])).clamp(0, 1)
