"""Resampling of pictures: OpenCV on the CPU, torch elsewhere.

Coordinates are continuous pixels, (x, y), with the first pixel's centre at 0.5. Edges are repeated outwards.
"""

from itertools import groupby
from typing import Any

import cv2
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

_MOST_SUPERSAMPLING = 4
_MOST_BYTES_TO_ENLARGE = 12_000_000


def sent(values: Tensor, device: torch.device) -> Tensor:
    """Geometry is worked out on the CPU. An ordinary copy to a CUDA device would wait for all work queued there."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def similarity(origin: Tensor, x_axis: Tensor) -> Tensor:
    """(..., 2, 3) matrices that send (0, 0) to `origin` and (1, 0) to `origin + x_axis`."""
    return torch.stack([x_axis, perpendicular(x_axis), origin], -1)


def perpendicular(vectors: Tensor) -> Tensor:
    """Right turned into down."""
    return torch.stack([-vectors[..., 1], vectors[..., 0]], -1)


def square(centre: Tensor, side: Tensor, size: int) -> Tensor:
    """Matrices from a patch of `size` pixels to the square whose top edge is the vector `side`."""
    return similarity(centre - (side + perpendicular(side)) / 2, side / size)


def transform(matrices: Tensor, points: Tensor) -> Tensor:
    """Apply (..., 2, 3) matrices to (..., points, 2)."""
    # The shift goes in as a third coordinate: adding it afterwards, two numbers at a time, is slow.
    return functional.pad(points, (0, 1), value=1) @ matrices.mT


def invert(matrices: Tensor) -> Tensor:
    a, b, c, d = matrices[..., :2].flatten(-2).unbind(-1)
    linear = torch.unflatten(torch.stack([d, -b, -c, a], -1), -1, (2, 2)) / (a * d - b * c)[..., None, None]
    return torch.cat([linear, -linear @ matrices[..., 2:]], -1)


def pixel_centres(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """(height, width, 2) coordinates."""
    rows, columns = torch.arange(height, device=device), torch.arange(width, device=device)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1) + 0.5


def map_pixels(matrices: Tensor, height: int, width: int) -> Tensor:
    """Where each matrix sends the pixels of a picture: (count, height, width, 2)."""
    centres = pixel_centres(height, width, matrices.device).flatten(0, 1)
    return transform(matrices, centres).unflatten(1, (height, width))


def sample(planes: Tensor, coordinates: Tensor, *, cubic: bool = False) -> Tensor:
    """Float (count or 1, channels, H, W) at (count, h, w, 2) coordinates, differentiably."""
    height, width = planes.shape[-2:]
    grid = torch.stack([coordinates[..., 0] * (2 / width), coordinates[..., 1] * (2 / height)], -1) - 1
    planes = planes.expand(len(grid), -1, -1, -1)
    mode = "bicubic" if cubic else "bilinear"
    return functional.grid_sample(planes, grid, mode=mode, padding_mode="border", align_corners=False)


class Texture:
    """A uint8 (H, W, channels) picture to resample."""

    def __init__(self, picture: Tensor, *, reused: bool) -> None:
        self._picture = picture
        # Bilinear samples of a bicubic enlargement are as sharp as bicubic ones, at a fifth of the cost.
        # An odd factor keeps every original pixel.
        self._enlarged = None
        if reused and picture.is_cpu and picture.shape[2] <= 4 and picture.numel() <= _MOST_BYTES_TO_ENLARGE:
            self._enlarged = cv2.resize(picture.numpy(), None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)

    def at(self, coordinates: Tensor) -> Tensor:
        """At (count, h, w, 2) coordinates."""
        if self._enlarged is None:
            return remap(self._picture, coordinates)
        return _remap_array(self._enlarged, coordinates, 3, cv2.INTER_LINEAR)


def remap(picture: Tensor, coordinates: Tensor) -> Tensor:
    """One uint8 (H, W, channels) picture, bicubically, at (count, h, w, 2) coordinates."""
    return (remap_opencv if picture.is_cpu else remap_torch)(picture, coordinates)


def remap_opencv(picture: Tensor, coordinates: Tensor) -> Tensor:
    if picture.shape[2] > 4:  # more than OpenCV takes at once
        return torch.cat([remap_opencv(part.contiguous(), coordinates) for part in picture.chunk(2, 2)], 3)
    return _remap_array(picture.numpy(), coordinates, 1, cv2.INTER_CUBIC)


def _remap_array(picture: NDArray[Any], coordinates: Tensor, zoom: int, interpolation: int) -> Tensor:
    result = torch.empty((*coordinates.shape[:3], picture.shape[2]), dtype=torch.uint8)
    for places, frame in zip(coordinates.numpy(), result.numpy(), strict=True):
        indices = cv2.addWeighted(places, zoom, places, 0, -0.5)
        cv2.remap(picture, indices, None, interpolation, frame, cv2.BORDER_REPLICATE)
    return result


def remap_torch(picture: Tensor, coordinates: Tensor) -> Tensor:
    return to_bytes(sample(picture.permute(2, 0, 1)[None].float(), coordinates, cubic=True))


def to_bytes(planes: Tensor) -> Tensor:
    """Float (count, channels, H, W) from 0 to 255, as uint8 (count, H, W, channels)."""
    return planes.round().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def resize(picture: Tensor, width: int, height: int) -> Tensor:
    """One uint8 picture on the CPU."""
    if picture.shape[:2] == (height, width):
        return picture
    interpolation = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_CUBIC
    return torch.from_numpy(cv2.resize(picture.contiguous().numpy(), (width, height), interpolation=interpolation))


def dense(planes: Tensor) -> Tensor:
    """The layout in which convolutions are fastest."""
    return planes.contiguous(memory_format=torch.channels_last)


def tiled(planes: Tensor, columns: int) -> Tensor:
    """(count, 3, H, W) pictures from -1 to 1, as one uint8 sheet. A short last row ends in white."""
    planes = functional.pad(planes, (0, 0, 0, 0, 0, 0, 0, -len(planes) % columns), value=1)
    sheet = torch.cat([torch.cat(list(row), 2) for row in planes.split(columns)], 1)
    return to_bytes((sheet[None] + 1) * 127.5)[0]


def crop(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Patches of uint8 (count, H, W, channels), as float (count, channels, height, width) from 0 to 1.

    Each matrix, on the CPU, maps patch to picture. Strong reductions are averaged, so noise does not alias.
    """
    return (crop_opencv if pictures.is_cpu else crop_torch)(pictures, matrices, height, width)


def _supersampling(matrices: Tensor) -> Tensor:
    return (matrices[:, :, 0].norm(dim=1) / 2).ceil().clamp(1, _MOST_SUPERSAMPLING).long()


def for_opencv(matrix: Tensor, finer: int = 1) -> NDArray[Any]:
    """OpenCV puts pixel centres on integers. `finer` divides the pixels that the matrix maps from."""
    converted: NDArray[Any] = matrix.double().numpy() / (finer, finer, 1)
    converted[:, 2] += converted[:, :2].sum(1) / 2 - 0.5
    return converted


def crop_opencv(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    patches = pictures.new_empty((len(matrices), height, width, pictures.shape[3]))
    for index, factor in enumerate(_supersampling(matrices).tolist()):
        matrix = for_opencv(matrices[index], factor)
        size, flags = (width * factor, height * factor), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(pictures[index].numpy(), matrix, size, None, flags, cv2.BORDER_REPLICATE)
        cv2.resize(fine, (width, height), patches[index].numpy(), interpolation=cv2.INTER_AREA)
    return patches.permute(0, 3, 1, 2).float().div_(255)


def crop_torch(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    planes, patches, first = pictures.permute(0, 3, 1, 2), [], 0
    for factor, run in groupby(_supersampling(matrices).tolist()):
        chosen = slice(first, first := first + len(list(run)))
        finer = sent(matrices[chosen] / torch.tensor([factor, factor, 1]), pictures.device)
        shown = planes[:1] if pictures.stride(0) == 0 else planes[chosen]  # one picture may stand for all
        patches.append(
            functional.avg_pool2d(sample(shown.float(), map_pixels(finer, height * factor, width * factor)), factor)
        )
    return torch.cat(patches) / 255
