"""Where irises lie when they look into the camera."""

import torch
from torch import Tensor

from animator.face.fit import MOST_GAZE, FaceFit
from animator.ops.curves import smoothstep, soft_clamp

# In eye spans, across and down, as fitted to portraits by `benchmarks.edits`.
_AHEAD = torch.tensor([0, -0.019])  # with the head facing the camera
_PER_SINE = torch.tensor([0.085, -0.041])  # of its yaw and its pitch
GAZE_DEGREES = (MOST_GAZE / _PER_SINE.abs()).rad2deg()  # that the eyes turn when a gaze slider is at 1
_SEEN_HEIGHTS = 0.03, 0.055  # of eyes whose irises the tracker can place


def shift_to_camera(face: FaceFit, angles: Tensor) -> Tensor:
    """Return the (frames, 2) move of a face's irises that meets the camera, once its head is at these angles."""
    shift = _AHEAD + _PER_SINE * angles[:, :2].sin() - face.gaze
    seen = smoothstep(face.eye_heights.amax(1, keepdim=True), *_SEEN_HEIGHTS)
    return soft_clamp(shift, MOST_GAZE, 1.3 * MOST_GAZE) * seen
