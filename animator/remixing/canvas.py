"""The small upright grid on which a head's edits are worked out."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.face.topology import OVAL
from animator.models.parser import MULTIPLE
from animator.ops.affine import compose, invert, transform, transform_pixel_centres
from animator.remixing import planes, shapes
from animator.remixing.frontal import FrontalView
from animator.remixing.parser_input import EXTENT, PIXELS_PER_SPAN, corners
from animator.remixing.upright import grid


@dataclass(frozen=True, eq=False)
class HeadCanvas:
    """One head in one picture, and the maps between that picture and its (h, w) canvas."""

    picture: Tensor  # (H, W, 3) uint8
    points: Tensor  # (478, 3) landmarks
    frontal: FrontalView
    grid: Tensor  # (2, 3) from the canvas to eye spans
    view: Tensor  # (2, 3) from the canvas to the picture
    spans: Tensor  # (2, h, w) each canvas pixel's place, in eye spans
    places: Tensor  # (h, w, 2) the same in the picture

    @staticmethod
    def around(picture: Tensor, points: Tensor) -> "HeadCanvas":
        """Lay a canvas over as much of the head and shoulders as the picture holds."""
        frontal, cell = FrontalView(points), MULTIPLE / PIXELS_PER_SPAN
        photo = transform(invert(frontal.frame), corners(torch.tensor([[0.0, 0], picture.shape[1::-1]])))
        first = (photo.amin(0).maximum(EXTENT[0]) / cell * 8).floor() * cell / 8
        width, height = ((photo.amax(0).minimum(EXTENT[1]) - first) / cell).ceil().int().mul(MULTIPLE).tolist()
        view = compose(frontal.frame, to_spans := grid(first.tolist(), PIXELS_PER_SPAN))
        spans, places = (transform_pixel_centres(each[None], height, width)[0] for each in (to_spans, view))
        return HeadCanvas(picture, points, frontal, to_spans, view, spans.permute(2, 0, 1).contiguous(), places)

    def contains(self, places: Tensor) -> Tensor:
        """Return whether each of the (..., 2) pixel positions is inside the photo."""
        (x, y), (height, width) = places.unbind(-1), self.picture.shape[:2]
        return (x >= 0) & (x <= width) & (y >= 0) & (y <= height)

    @functools.cached_property
    def on_photo(self) -> Tensor:
        """Whether each canvas pixel is on the photo."""
        return self.contains(self.places)

    def on_canvas(self, places: Tensor) -> Tensor:
        """Convert (..., 2) positions from the picture's pixels to the canvas's."""
        return transform(invert(self.view), places)

    @functools.cached_property
    def oval_distance(self) -> Tensor:
        """The (h, w) signed distance to the landmarks' outline of the face, in eye spans and positive inside."""
        inside = np.zeros(self.on_photo.shape, np.uint8)
        oval = self.on_canvas(self.frontal.vertices[OVAL]) - 0.5
        cv2.fillPoly(inside, [(oval * 16).round().int().numpy()], 1, shift=4)
        return planes.signed_distance(torch.from_numpy(inside) > 0)

    @functools.cached_property
    def frontal_places(self) -> Tensor:
        """The (SIDE, SIDE, 2) position in the picture of each pixel of the frontal label map."""
        return shapes.frontal_places(self.frontal)

    @functools.cached_property
    def gene_coordinates(self) -> Tensor:
        """The (h, w, 2) position of each canvas pixel in the genes' frame, which runs from -1 to 1."""
        return transform(invert(shapes.FRAME), self.frontal.from_picture(self.places))

    def from_frontal(self, frontal: Tensor, window: Tensor | None = None) -> Tensor:
        """Warp square frontal planes, which fill the genes' frame or a `window` of it, onto the canvas."""
        places = self.gene_coordinates if window is None else transform(invert(window), self.gene_coordinates)
        return planes.sample_at(frontal, (places + 1) * (frontal.shape[-1] / 2))
