"""Corrects the lips from the pixels. The mesh network often reads too small a gap, and misses lips that roll in."""

import numpy as np
import torch
from torch import Tensor

from animator.face import mouth_patch, openness
from animator.face.mouth_patch import HEIGHT, PIXELS_PER_SPAN, TRUSTED_SPANS, WIDTH
from animator.face.topology import LOWER_LIP, UPPER_LIP
from animator.models.lips import COLUMN_STEP, load_lip_network
from animator.ops.affine import invert, transform
from animator.ops.inference import compiled
from animator.ops.planes import ramp
from animator.ops.sampling import crop

_EDGES = torch.tensor([UPPER_LIP[3], UPPER_LIP[0], LOWER_LIP[0], LOWER_LIP[3]])[:, 3:-3]  # the middle five of each
# Lengths are in the patch's pixels. Each pair says where a correction starts, and where it is whole.
_SURE = 3.0, 1.8  # an edge's standard deviation
_MISREAD = 0.3, 1.8  # by which the gap is wider than the landmarks'
_THINNER = 0.1, 0.35  # the share of a lip that does not show
# The painter has learned from landmarks, whose gap on development clips exceeds the network's by this much.
_GAPS, _USUAL_EXCESS = (0, 11), (-0.8, 2)
_APART = np.array([-1, 1], np.float32)


def with_corrected_lips(pictures: Tensor, points: Tensor) -> Tensor:
    """Return (count, 478, 3) landmarks whose lips are no closer together, and no thicker, than the pictures show."""
    matrices = mouth_patch.patch_matrices(points)
    return corrected_in_patches(crop(pictures, matrices, HEIGHT, WIDTH)[:, :3], matrices, points)


def corrected_in_patches(patches: Tensor, matrices: Tensor, points: Tensor) -> Tensor:
    """Run `with_corrected_lips` on mouth patches that these matrices have cut already."""
    read = compiled(load_lip_network(patches.device))(patches).cpu().numpy()
    level = transform(invert(matrices), points[..., :2])
    # NumPy is quicker on so few numbers.
    columns, tracked = np.moveaxis(level[:, _EDGES].numpy(), 3, 0)
    nearness = np.maximum(1 - np.abs(columns[..., None] / COLUMN_STEP - 0.5 - np.arange(read.shape[3])), 0)
    seen, doubt = np.einsum("nkec,nec->kne", read, nearness.mean(2))
    tracked, spans = tracked.mean(2), np.hypot(*matrices[:, :, :1].numpy().swapaxes(0, 1)) * PIXELS_PER_SPAN
    sure = ramp(np.maximum(doubt[:, :-1], doubt[:, 1:]), *_SURE) * ramp(spans, *TRUSTED_SPANS)  # lip, gap and lip

    outwards = (seen - tracked)[:, 1:3] * _APART
    wider, shares = outwards.sum(1, keepdims=True), np.maximum(outwards, 1e-6)
    excess = np.interp(np.diff(seen[:, 1:3]), _GAPS, _USUAL_EXCESS)
    misread = ramp(wider + np.minimum(excess, 0), *_MISREAD) * sure[:, 1:2]
    shifts = (wider + excess) * misread * shares / shares.sum(1, keepdims=True)
    hidden = 1 - np.maximum(np.diff(seen)[:, ::2], 0) / np.maximum(np.diff(tracked)[:, ::2], 1)
    hidden = hidden * ramp(hidden, *_THINNER) * sure[:, ::2]
    if not (shifts.any() or hidden.any()):
        return points
    shifts, hidden = (torch.from_numpy(each).float() for each in (shifts, hidden))
    moved = openness.with_parted_lips(openness.with_thinner_lips(level, hidden), shifts)
    return points + torch.nn.functional.pad((moved - level)[..., 1:] * matrices[:, None, :, 1], (0, 1))
