"""Roughly where a picture shows people, by MediaPipe's segmenter."""

import torch
from torch import Tensor

from animator.face.topology import EYE_CORNERS
from animator.models.mediapipe import load_mediapipe
from animator.ops.affine import compose, invert, transform_pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import crop, sample

SEGMENTATION_SIZE = 256

_CPU = torch.device("cpu")
_HEAD_VIEW = 5.0  # the side of the crop around a head, in eye spans
_SMALL_HEAD = 0.7  # of the picture's side; a head whose crop is smaller gets a look of its own
_LEAST_DOUBT = 1e-4


def segment_person(picture: Tensor, views: Tensor, device: torch.device = _CPU) -> Tensor:
    """Return the (count, 1, 256, 256) probability that each pixel is a person, in the crops that `views` give."""
    pictures = picture[..., :3].contiguous().expand(len(views), -1, -1, -1)
    patches = crop(pictures, views, SEGMENTATION_SIZE, SEGMENTATION_SIZE)
    probability: Tensor = load_mediapipe(device).matte(patches.to(device))[0].cpu()
    return probability


def eye_spans(faces: Tensor) -> Tensor:
    """Return the (count,) distances between the eyes' outer corners, for (count, 478, 3) landmarks."""
    return faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1)


def rough_mask(
    picture: Tensor, faces: Tensor, size: tuple[int, int], device: torch.device = _CPU, *, thorough: bool = False
) -> Tensor:
    """Return the probability of a person over the whole upright picture, as a plane of `size` rows and columns.

    Each small one of the (count, 478, 3) `faces` is also seen from nearer. A `thorough` mask is the mean of the
    picture's and its mirror image's, which seldom mistake the same thing for a person.
    """
    extent = torch.tensor([picture.shape[1], picture.shape[0]]).float()
    boxes = [(torch.zeros(2), extent)]
    for centre, side in zip(faces[..., :2].mean(1), eye_spans(faces) * _HEAD_VIEW, strict=True):
        if side < _SMALL_HEAD * extent.max():
            inner = extent.clamp(max=side)
            boxes.append(((centre - inner / 2).minimum(extent - inner).clamp(min=0), inner))
    to_picture, logits = _box(torch.zeros(2), extent, torch.tensor(size[::-1])), torch.zeros(size)
    for number, (corner, sides) in enumerate(boxes):
        mirrored = _box(corner + sides * torch.tensor([1, 0]), sides * torch.tensor([-1, 1]))
        views = torch.stack([_box(corner, sides), mirrored][: 1 + thorough])
        places = transform_pixel_centres(compose(invert(views), to_picture), *size)
        seen = sample(segment_person(picture, views, device).logit(_LEAST_DOUBT), places).mean(0)[0]
        margin = torch.minimum(places[0], SEGMENTATION_SIZE - places[0]).amin(2)
        logits = logits.lerp(seen, smoothstep(margin, 0, SEGMENTATION_SIZE / 6)) if number else seen
    return logits.sigmoid()


def _box(corner: Tensor, sides: Tensor, pixels: Tensor | int = SEGMENTATION_SIZE) -> Tensor:
    """Return the (2, 3) matrix from a grid of so many `pixels` to a box in the picture."""
    return torch.cat([torch.diag(sides / pixels), corner[:, None]], 1)
