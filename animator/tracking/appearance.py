"""What pixels say about continuity: how a face looks, and where the picture changes all at once."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.topology import MESH_POINT_COUNT
from animator.ops.affine import invert, square_crop_matrices, transform
from animator.ops.sampling import crop, sample
from animator.tracking.detection import region_around

_PATCH = 48  # pixels along the crop that a face is sampled from
_BLACK = 0.05  # added before the logarithm, so that dark pixels stay finite
_CELLS, _SAMPLES = 16, 3  # along a thumbnail's side, and along a cell's
_LEAST_JUMP, _JUMP_RATIO = 0.08, 2.5  # the latter over the change a frame earlier, so that a pan is no jump


def appearances(picture: Tensor, faces: Tensor) -> Tensor:
    """Return a descriptor for each face: shading and hue at its landmarks, which vary little with pose or exposure."""
    regions = region_around(faces)
    matrices = square_crop_matrices(regions[:, :2], regions[:, 2:], _PATCH)
    patches = crop(picture.expand(len(faces), -1, -1, -1), matrices, _PATCH, _PATCH).cpu()
    places = transform(invert(matrices), faces[:, :MESH_POINT_COUNT, :2])
    colours = (sample(patches, places[:, None]) + _BLACK).log()
    light = colours.mean(1, keepdim=True)
    shading = functional.layer_norm(light, light.shape[-1:])
    return torch.cat([shading / 4, (colours - light) * 2], 1).flatten(1)


def appearance_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return how much appearances differ: about 0.04 for one person a second apart, and 0.18 for two people."""
    return (first - second).abs().mean(-1)


class JumpDetector:
    """Finds the frames that may start a new shot, because much of the picture has changed since the frame before."""

    def __init__(self) -> None:
        self._thumbnail: Tensor | None = None
        self._change = torch.zeros(1)

    def __call__(self, pictures: Tensor) -> list[bool]:
        """Return whether each of a video's next uint8 frames is such a jump."""
        side = _CELLS * _SAMPLES
        subsampled = pictures[:, :: max(pictures.shape[1] // side, 1), :: max(pictures.shape[2] // side, 1)]
        thumbnails = functional.adaptive_avg_pool2d(subsampled.cpu().permute(0, 3, 1, 2).float(), _CELLS) / 255
        earlier = thumbnails[:1] if self._thumbnail is None else self._thumbnail
        cells = thumbnails.diff(dim=0, prepend=earlier).abs().mean(1).flatten(1)
        # The quarter that changed most, as two shots may share their backdrop.
        changes = torch.cat([self._change, cells.topk(_CELLS**2 // 4).values.mean(1)])
        self._thumbnail, self._change = thumbnails[-1:], changes[-1:]
        return (changes[1:] > (changes[:-1] * _JUMP_RATIO).clamp(min=_LEAST_JUMP)).tolist()
