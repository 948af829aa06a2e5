"""A face as the action-unit network sees it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.batches import Batch
from animator.face.pose import fit_pose
from animator.face.topology import EYE_CORNERS
from animator.models.action_units import HEIGHT, WIDTH
from animator.ops.affine import invert, pixel_centres, similarity, transform
from animator.ops.sampling import crop

_EYE_SPAN, _EYE_LEVEL = 60, 31  # pixels in the patch: between the eyes' corners, and from its top down to them
# Eye corners, nose and the sides of the face, which is close to what OpenFace aligns on.
_ANCHORS = [33, 133, 362, 263, 168, 6, 197, 195, 5, 4, 2, 98, 327, 234, 454, 93, 323, 127, 356, 132, 361]
_LUMA = (0.299, 0.587, 0.114)
_OUTLINE_SIDES = 24  # of the polygon that stands for the convex hull


@dataclass(frozen=True)
class AlignedFaces(Batch):
    """The action-unit network's input for a batch of faces."""

    pixels: Tensor  # (count, 1, HEIGHT, WIDTH) uint8 grey, black outside the face
    geometry: Tensor  # (count, GEOMETRY_SIZE) the landmarks' offsets from the template, pose removed; then the pose


def make_template(mean_face: Tensor) -> Tensor:
    """Return the (478, 3) mean face, scaled and placed in the aligned patch's pixels."""
    left, right = mean_face[list(EYE_CORNERS)]
    scale = _EYE_SPAN / torch.linalg.vector_norm(right - left)
    template: Tensor = (mean_face - (left + right) / 2) * scale + torch.tensor([WIDTH / 2, _EYE_LEVEL, 0])
    return template.half().float()  # as it will be stored


def align_faces(pictures: Tensor, points: Tensor, template: Tensor) -> AlignedFaces:
    """Align the faces in uint8 (count, H, W, 3) pictures to the template, by their (count, 478, 3) landmarks."""
    matrices = _patch_to_picture(points, template)
    grey = crop(pictures, matrices, HEIGHT, WIDTH).permute(0, 2, 3, 1) @ torch.tensor(_LUMA, device=pictures.device)
    pixels = grey[:, None] * _hull_mask(transform(invert(matrices), points[..., :2]).to(pictures.device)) * 255
    heads = fit_pose(points, template)
    geometry = torch.cat([(heads.shape - template)[..., :2].flatten(1), heads.angles * _EYE_SPAN], 1)
    return AlignedFaces(pixels.round().to(torch.uint8), geometry)


def _patch_to_picture(points: Tensor, template: Tensor) -> Tensor:
    """Return (count, 2, 3) least-squares similarities from the template, as line fits in complex numbers."""
    known, seen = (torch.view_as_complex(each[..., _ANCHORS, :2].contiguous()) for each in (template, points))
    spread = known - known.mean()
    axis = (seen * spread.conj()).sum(1) / spread.abs().square().sum()
    return similarity(torch.view_as_real(seen.mean(1) - axis * known.mean()), torch.view_as_real(axis))


def _hull_mask(points: Tensor) -> Tensor:
    """Return a (count, 1, HEIGHT, WIDTH) mask of the landmarks' convex hull, which hides the background."""
    angles = torch.arange(_OUTLINE_SIDES, device=points.device) * (math.tau / _OUTLINE_SIDES)
    normals = torch.stack([angles.cos(), angles.sin()])
    reaches = (points @ normals).amax(1)
    centres = pixel_centres(HEIGHT, WIDTH, points.device).flatten(0, 1)
    depths = points.new_ones(len(points), len(centres))
    for reach, along in zip(reaches.T, normals.T @ centres.T, strict=True):
        depths.clamp_(max=reach[:, None] - along)
    return depths.clamp_(min=0).view(-1, 1, HEIGHT, WIDTH)
