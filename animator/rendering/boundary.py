"""The square in which the C-VAE sees a whole face, or anything else with landmarks. Training and rendering share it."""

import colorsys
import functools

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.face import topology
from animator.face.topology import LOWER_LIDS, LOWER_LIP, UPPER_LIDS, UPPER_LIP
from animator.models.cvae import CVAE, LandmarkScheme
from animator.ops.affine import invert, perpendicular, pixel_centres, similarity, transform
from animator.ops.sampling import crop, sample
from animator.ops.splines import thin_plate_weights

HIDDEN_PART = "opening"  # kept from the appearance encoder: a source with closed lips must still get teeth
_FILLED_SHARE = 0.8  # of the square, by the average shape
_SUBPIXEL_BITS = 4
_HUE_STEP = 0.382  # the golden angle, in turns, which keeps any number of parts' hues apart

FACE: LandmarkScheme = {  # a closed curve ends on its first point
    "face": [[*topology.OVAL, topology.OVAL[0]]],
    "nose": [[168, 197, 5, 1], [129, 98, 97, 2, 326, 327, 358]],
    "brows": [[*brow[:5], *brow[:4:-1], brow[0]] for brow in topology.BROWS],
    "eyes": [upper[0] + lower[0][-2::-1] for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True)],
    "irises": [[iris, iris] for iris in topology.IRISES],
    "lips": [UPPER_LIP[3] + LOWER_LIP[3][-2::-1]],
    HIDDEN_PART: [UPPER_LIP[0] + LOWER_LIP[0][-2::-1]],
}


def used_points(scheme: LandmarkScheme) -> list[int]:
    """Return the sorted indices of the landmarks that a scheme's curves pass through."""
    return sorted({point for curves in scheme.values() for curve in curves for point in curve})


def _fit(template: Tensor, shapes: Tensor) -> Tensor:
    """Return the similarities that bring the (points, 2) template nearest to (count, points, 2) shapes."""
    known, seen = template - template.mean(0), shapes - shapes.mean(1, keepdim=True)
    axis = torch.stack([(seen * each).sum((1, 2)) for each in (known, perpendicular(known))], 1) / known.square().sum()
    return similarity(shapes.mean(1) - axis * template[:, 0].mean() - perpendicular(axis) * template[:, 1].mean(), axis)


def average_shape(shapes: Tensor) -> Tensor:
    """Return the Procrustes mean of (count, points, 2) shapes, centred in a square of side 1."""
    centred = shapes - shapes.mean(1, keepdim=True)
    average = (centred / centred.flatten(1).norm(dim=1)[:, None, None]).mean(0)
    average = transform(invert(_fit(average, shapes)), shapes).mean(0)
    low, high = average.amin(0), average.amax(0)
    return (average - (low + high) / 2) * _FILLED_SHARE / (high - low).max() + 0.5


class BoundaryMapper:
    """Aligns landmarks to a C-VAE's template, and makes its inputs: crops, boundary maps and masks."""

    def __init__(self, network: CVAE) -> None:
        scheme = network.config.scheme
        self.size, self._used = network.config.size, used_points(scheme)
        self._parts = {part: [list(map(self._used.index, curve)) for curve in scheme[part]] for part in scheme}
        self._template = network.template.float().cpu()
        self._spline = _spline(network)
        hidden = np.zeros((self.size // 2, self.size // 2), np.uint8)
        for curve in self._parts.get(HIDDEN_PART, []):
            _draw(hidden, self._template[curve] * len(hidden), (255,), (255,), thickness=2)
        self._shown = 1 - torch.from_numpy(hidden) / 255

    def place(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return square-to-picture matrices for (count, landmarks, 2 or 3) points, and their shapes of side 1."""
        shapes = points[:, self._used, :2].cpu()
        matrices = _fit(self._template, shapes)
        return matrices / torch.tensor([self.size, self.size, 1]), transform(invert(matrices), shapes)

    def patches(self, pictures: Tensor, matrices: Tensor) -> Tensor:
        """Crop uint8 pictures through the matrices, as (count, 3, size, size) from -1 to 1."""
        return crop(pictures, matrices, self.size, self.size)[:, :3] * 2 - 1

    def boundaries(self, shapes: Tensor) -> Tensor:
        """Draw uint8 (count, 3, size, size) maps with a colour for each part, bright on its curves and dim inside."""
        maps = np.zeros((len(shapes), self.size, self.size, 3), np.uint8)
        for number, curves in enumerate(self._parts.values()):
            colour = np.array(colorsys.hsv_to_rgb(number * _HUE_STEP % 1, 1, 255))
            for drawn, shape in zip(maps, shapes * self.size, strict=True):
                for curve in curves:
                    thickness = 1 if len(set(curve)) > 1 else max(self.size // 32, 1)  # a lone point is a dot
                    _draw(drawn, shape[curve], tuple(colour), tuple(colour * 0.5), thickness)
        return torch.from_numpy(maps).permute(0, 3, 1, 2)

    def appearances(self, patches: Tensor, shapes: Tensor) -> Tensor:
        """Warp the patches to the average shape at half size, so that little of their pose reaches the code."""
        places = (self._spline @ shapes).unflatten(1, self._shown.shape).to(patches.device)
        halved = torch.nn.functional.avg_pool2d(patches, 2)
        return sample(halved, places * halved.shape[-1]) * self._shown.to(patches.device)

    def hulls(self, shapes: Tensor, *, inset: bool = False) -> Tensor:
        """Draw uint8 (count, 1, size, size) convex hulls, whose soft edge lies outside the shape unless `inset`."""
        masks = np.zeros((len(shapes), self.size, self.size), np.uint8)
        for mask, shape in zip(masks, shapes * self.size, strict=True):
            hull = torch.from_numpy(cv2.convexHull(shape.numpy())[:, 0])
            _draw(mask, torch.cat([hull, hull[:1]]), (255,), (255,), thickness=1 if inset else self.size // 20)
            cv2.GaussianBlur(mask, (0, 0), self.size / 64, mask)
        return torch.from_numpy(masks)[:, None]


@functools.lru_cache(2)
def _spline(network: CVAE) -> Tensor:
    """Return weights that give each pixel of the half-size template square as a mix of any shape's points."""
    half = network.config.size // 2
    return thin_plate_weights(network.template.cpu(), pixel_centres(half, half).flatten(0, 1) / half)


def _draw(
    picture: cv2.typing.MatLike, curve: Tensor, line: tuple[float, ...], fill: tuple[float, ...], thickness: int
) -> None:
    corners = [((curve - 0.5) * 2**_SUBPIXEL_BITS).round().int().numpy()]
    if torch.equal(curve[0], curve[-1]):
        cv2.fillPoly(picture, corners, fill, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.polylines(picture, corners, False, line, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
