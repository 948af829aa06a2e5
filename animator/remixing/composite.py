"""Edits that are worked out small and carried out at the photo's own resolution.

An edit is a sum of warped pictures. Only their weights and warps are small, so every pore and strand is kept.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from animator.ops.affine import compose, invert, pixel_centres, to_opencv_matrix, transform
from animator.ops.compositing import Rect
from animator.remixing.parser_input import corners


@dataclass(frozen=True)
class WarpedLayer:
    """A full-size picture, with a warp and a weight at the canvas's resolution."""

    picture: Tensor | None  # (H, W, 3) uint8; None is the one that is edited
    places: Tensor | None  # (h, w, 2) in that picture; None leaves it in place
    gain: Tensor  # (h, w), or one for each channel


@dataclass(frozen=True)
class Composite:
    """An edit, as the sum of a low-resolution colour plane and weighted, warped pictures."""

    paint: Tensor  # (3, h, w), from 0 to 1
    layers: list[WarpedLayer] = field(default_factory=list)

    def __add__(self, other: "Composite") -> "Composite":
        return Composite(self.paint + other.paint, self.layers + other.layers)

    def __mul__(self, weight: Tensor | float) -> "Composite":
        return Composite(self.paint * weight, [replace(layer, gain=layer.gain * weight) for layer in self.layers])

    def over(self, picture: Tensor, cover: Tensor, view: Tensor) -> Tensor:
        """Return `picture * (1 - cover)` plus this edit, as (H, W, 3) uint8. `view` maps canvas to picture."""
        result = picture.clone()
        terms = [WarpedLayer(None, None, -cover), *self.layers]
        windows = [_bounding_rect(layer.gain, view, picture) for layer in terms]
        if (whole := _bounding_rect(cover + self.paint.abs().sum(0), view, picture, windows)) is None:
            return result
        paint, gains = _array(self.paint * 255), [_array(layer.gain.expand_as(self.paint)) for layer in terms]
        for strip in whole.strips():
            total = _upsample(paint, view, strip) + strip.of(picture).numpy()
            for layer, gain, window in zip(terms, gains, windows, strict=True):
                if window and (part := window.within(strip)):
                    inside = replace(part, left=part.left - strip.left, top=part.top - strip.top)
                    pixels = _pixels(layer, picture, view, part)
                    inside.of(total)[:] += cv2.multiply(pixels, _upsample(gain, view, part), dtype=cv2.CV_32F)  # type: ignore[arg-type]
            strip.of(result)[:] = torch.from_numpy(total).round_().clamp_(0, 255)
        return result


def _bounding_rect(gain: Tensor, view: Tensor, picture: Tensor, others: list[Rect | None] | None = None) -> Rect | None:
    used = (gain.reshape(-1, *gain.shape[-2:]).abs().amax(0) > 1e-4).byte().numpy()
    left, top, width, height = cv2.boundingRect(used)
    box = torch.tensor([[left - 0.5, top - 0.5], [left + width + 0.5, top + height + 0.5]])
    points = [transform(view, corners(box))] if width else []
    points += [each.corner + torch.tensor([[0.0, 0], [each.width, each.height]]) for each in others or [] if each]
    return Rect.around(torch.cat(points), picture) if points else None


def _array(planes: Tensor) -> NDArray[Any]:
    return np.asarray(cv2.merge(list(planes.contiguous().numpy())))


def _upsample(small: NDArray[Any], view: Tensor, window: Rect, border: int = cv2.BORDER_CONSTANT) -> NDArray[Any]:
    matrix = to_opencv_matrix(compose(invert(view), torch.cat([torch.eye(2), window.corner[:, None]], 1)))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(small, matrix, (window.width, window.height), None, flags, border)


def _pixels(layer: WarpedLayer, picture: Tensor, view: Tensor, window: Rect) -> NDArray[Any]:
    source = picture if layer.picture is None else layer.picture
    if layer.places is None:
        return window.of(source).numpy()
    # OpenCV interpolates in 32nds of a small pixel, which would show in a steep ramp. So it gets only the residual.
    height, width = layer.places.shape[:2]
    middles = layer.places[height // 2], layer.places[:, width // 2]
    slope = torch.stack([each.diff(dim=0).median(0)[0] for each in middles], 1)
    residual = layer.places - 0.5 - pixel_centres(height, width) @ slope.T
    ramp = compose(functional.pad(slope, (0, 1)), invert(view)).numpy()
    across = np.outer(np.arange(window.width, dtype=np.float32) + window.left + 0.5, ramp[:, 0]) + ramp[:, 2]
    down = np.outer(np.arange(window.height, dtype=np.float32) + window.top + 0.5, ramp[:, 1])
    places = _upsample(residual.contiguous().numpy(), view, window, cv2.BORDER_REPLICATE)
    places += across
    places.view(np.complex64)[:] += down.view(np.complex64)[:, None]  # as pairs, so that the inner loop is long
    return cv2.remap(source.numpy(), places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
