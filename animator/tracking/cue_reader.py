"""Reads the mouth map and the cues from the pixels around the landmarks."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core import cues
from animator.core.batches import Observations
from animator.face.mouth_map import read_mouths
from animator.face.topology import EYE_CORNERS
from animator.ops.affine import pixel_centres, similarity, transform
from animator.ops.curves import smoothstep
from animator.ops.tensors import to_device

_BRIDGE = [133, 362, 168, 6]
_BROW_ROWS, _BROW_COLUMNS = 14, 44
_BROW_STEP, _BROW_OFFSET = torch.tensor([0.018, 0.036]), torch.tensor([0.396, 0.48])  # eye spans, from the bridge
_BROWS = pixel_centres(_BROW_ROWS, _BROW_COLUMNS).view(-1, 2) * _BROW_STEP - _BROW_OFFSET
_BLACK = 0.03  # added before the logarithm, so that dark pixels stay finite
_TRUSTED_SPANS = 20, 36  # pixels between the eye corners, over which trust rises from 0 to 1


def with_cues(pictures: Tensor, faces: Observations) -> Observations:
    """Return the observations with their mouth maps and brow cues, measured in the uint8 frames that they came from."""
    if not faces.found.any():
        return faces
    points = faces.points[..., :2]
    eyes = faces.points[:, EYE_CORNERS[1]] - faces.points[:, EYE_CORNERS[0]]
    span = eyes.norm(dim=1, keepdim=True).clamp(min=1)
    brows = transform(similarity(points[:, _BRIDGE].mean(1), functional.normalize(eyes[:, :2]) * span), _BROWS)
    between = _green(pictures, brows)

    read = cues.unknown(len(faces))
    read[:, cues.FROWN] = _upright_lines(between.view(-1, 1, _BROW_ROWS, _BROW_COLUMNS))
    read[:, cues.TRUST] = smoothstep(span[:, 0], *_TRUSTED_SPANS)
    mouths = read_mouths(pictures, faces.points.where(faces.found[:, None, None], faces.points[faces.found][0]))
    return replace(faces, cues=read * faces.found[:, None], mouth=mouths * faces.found[:, None, None, None])


def _upright_lines(brows: Tensor) -> Tensor:
    """Measure frown lines as the contrast between the brows over the whole region's, to cancel light and focus."""
    light = functional.avg_pool2d((brows + _BLACK).log(), 2, 1)
    across, down = light.diff(dim=3).abs(), light.diff(dim=2).abs()
    return across[..., 2:9, 17:25].mean((1, 2, 3)) / (across.mean((1, 2, 3)) + down.mean((1, 2, 3)) / 2 + 0.007)


def _green(pictures: Tensor, places: Tensor) -> Tensor:
    """Sample the green channel bilinearly, from 0 to 1, onto the CPU."""
    count, height, width = pictures.shape[:3]
    places = (places - 0.5).clamp(min=0).minimum(torch.tensor([width, height]) - 1.001)
    corner, share = places.long(), places.frac()
    first = (torch.arange(count)[:, None] * height + corner[..., 1]) * width + corner[..., 0]
    indices = to_device(first + torch.tensor([[0, 1], [width, width + 1]])[..., None, None], pictures.device)
    upper, lower = pictures[..., 1].take(indices).cpu() / 255
    left, right = upper.lerp(lower, share[..., 1])
    return left.lerp(right, share[..., 0])
