"""One head in one picture: its pixels' classes on a small upright canvas, and its genes."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.face.mesh import face_vertices
from animator.face.topology import OVAL
from animator.models.parser import MULTIPLE, STRIDE
from animator.ops.affine import (
    compose,
    invert,
    square_crop_matrices,
    to_opencv_matrix,
    transform,
    transform_pixel_centres,
)
from animator.ops.compositing import Rect
from animator.remixing import parser_input, planes, shapes
from animator.remixing.classes import UNKNOWN, Label
from animator.remixing.frontal import FrontalView
from animator.remixing.matting import matte
from animator.remixing.networks import RemixNetworks
from animator.remixing.parser_rules import apply_parser_rules
from animator.remixing.upright import grid
from animator.tracking.segmentation import SEGMENTATION_SIZE, segment_person

_NEVER_HAIR = [Label.EYES, Label.EYEBROWS, Label.GLASSES, Label.NOSE, Label.UPPER_LIP, Label.LOWER_LIP, Label.TEETH]
LOOSE = 0.4  # the opacity from which loose strands count as hair
_MEMORY, _CHANGE = 0.8, 0.06  # in a video: the last frame's share in the parse, and the change of colour that ends it


@dataclass(frozen=True)
class DecodedGenes:
    """What genes say of a head."""

    layers: Tensor  # (parts, LAYERS, side, side): each part in its window
    logits: Tensor  # (MAP_CLASSES, side, side): the whole face, from the front


class Head:
    def __init__(self, picture: Tensor, points: Tensor, networks: RemixNetworks, before: "Head | None" = None) -> None:
        """`picture` is (H, W, 3) uint8. `before` is the last frame's head, which steadies this one."""
        self.picture, self.points, self.networks, self.frontal = picture, points, networks, FrontalView(points)
        self._bounds = torch.tensor([[0.0, 0], [picture.shape[1], picture.shape[0]]])
        photo = transform(invert(self.frontal.frame), parser_input.corners(self._bounds))
        cell = MULTIPLE / parser_input.PIXELS_PER_SPAN
        first = (photo.amin(0).maximum(parser_input.EXTENT[0]) / cell * 8).floor() * cell / 8
        width, height = (
            ((photo.amax(0).minimum(parser_input.EXTENT[1]) - first) / cell).ceil().int().mul(MULTIPLE).tolist()
        )
        self.grid = grid(first.tolist(), parser_input.PIXELS_PER_SPAN)
        self.view = compose(self.frontal.frame, self.grid)  # from the canvas to the picture
        self.places = transform_pixel_centres(self.view[None], height, width)[0]
        self.on_photo = self.holds(self.places)

        shown = parser_input.parser_planes(
            picture, parser_input.person_probability(picture, points, networks.matte), points, self.view, height, width
        )
        self.colours = (shown[0, :3].contiguous() + 1) / 2
        logits = networks.parser(shown.to(networks.device))[0].cpu().contiguous()
        self.logits = apply_parser_rules(
            logits, shown[0, :4, ::STRIDE, ::STRIDE].contiguous(), self.spans[:, ::STRIDE, ::STRIDE]
        )
        if before is not None:
            self._steady(before)

    def _steady(self, before: "Head") -> None:
        then = transform_pixel_centres(compose(invert(before.grid), self.grid)[None], *self.on_photo.shape)[0]
        change = planes.blur((planes.read(before.colours, then) - self.colours).abs().mean(0), 0.02)
        share, then = (functional.avg_pool2d(each, STRIDE) for each in (change[None], then.permute(2, 0, 1)))
        remembered = planes.read(before.logits, then.permute(1, 2, 0) / STRIDE)
        self.logits = self.logits.lerp(remembered, _MEMORY * (-((share / _CHANGE) ** 2)).exp())

    def holds(self, places: Tensor) -> Tensor:
        """Whether (..., 2) places are on the photo."""
        (x, y), (width, height) = places.unbind(-1), self._bounds[1].tolist()
        return (x >= 0) & (x <= width) & (y >= 0) & (y <= height)

    def on_canvas(self, places: Tensor) -> Tensor:
        return transform(invert(self.view), places)

    @functools.cached_property
    def spans(self) -> Tensor:
        """(2, h, w): each canvas pixel's place, in eye spans."""
        return transform_pixel_centres(self.grid[None], *self.on_photo.shape)[0].permute(2, 0, 1).contiguous()

    @functools.cached_property
    def odds(self) -> Tensor:
        """(classes, h, w) probabilities."""
        return functional.interpolate(self.logits[None], scale_factor=STRIDE, mode="bilinear")[0].softmax(0)

    def share(self, labels: list[Label]) -> Tensor:
        return self.odds[labels].sum(0)

    def area(self, labels: list[Label]) -> Tensor:
        return (self.share(labels) > 0.5) & self.on_photo

    @functools.cached_property
    def hair(self) -> Tensor:
        """Its opacity."""
        share = self.share([Label.HAIR])
        opacity = matte(self.colours, share, self.share([Label.HAIR, Label.BACKGROUND]), self.on_photo)
        return opacity * (1 - self.share(_NEVER_HAIR)) * planes.connected_to(opacity > 0.03, share > 0.5)

    @functools.cached_property
    def oval_depth(self) -> Tensor:
        """How far inside the landmarks' outline of the face each pixel is."""
        inside = np.zeros(self.on_photo.shape, np.uint8)
        oval = self.on_canvas(face_vertices(self.points[None])[0, OVAL, :2]) - 0.5
        cv2.fillPoly(inside, [(oval * 16).round().int().numpy()], 1, shift=4)
        return planes.signed_distance(torch.from_numpy(inside) > 0)

    def labels_at(self, places: Tensor) -> Tensor:
        """uint8 classes at (h, w, 2) places in the picture. Past the canvas there is only background."""
        at = self.on_canvas(places)
        (x, y), (height, width) = at.unbind(2), self.on_photo.shape
        labels = planes.read(self.logits, at / STRIDE).max(0)[1].byte() * (
            (x > 0) & (x < width) & (y > 0) & (y < height)
        )
        return torch.where(self.holds(places), labels, UNKNOWN)

    def label_map(self) -> Tensor:
        """(H, W) uint8 classes, at the picture's own size."""
        labels = self._rest_of_figure()
        window, loose = Rect.around(self.places, self.picture), planes.blur(self.hair, 0.015)
        for strip in window.strips():
            places = strip.centres(labels.device).view(strip.height, strip.width, 2)
            found, at = self.labels_at(places), self.on_canvas(places)
            found[(found == Label.BACKGROUND) & (planes.read(functional.pad(loose, (1, 1, 1, 1)), at + 1) > LOOSE)] = (
                Label.HAIR
            )
            rows = strip.of(labels[..., None])[..., 0]
            rows[:] = torch.where(
                ((at > 1) & (at < torch.tensor(loose.shape[::-1]) - 1)).all(2) | (found > 0), found, rows
            )
        return labels

    def _rest_of_figure(self) -> Tensor:
        """Past the canvas, whatever belongs to this person counts as clothes."""
        height, width = self.picture.shape[:2]
        view = square_crop_matrices(
            self._bounds[1] / 2, torch.tensor([float(max(height, width)), 0]), SEGMENTATION_SIZE
        )[None]
        likely, places = (
            segment_person(self.picture, view, self.networks.matte)[0, 0],
            transform_pixel_centres(view, SEGMENTATION_SIZE, SEGMENTATION_SIZE)[0],
        )
        x, y = transform(invert(self.frontal.frame), places).unbind(2)
        likely = likely * planes.connected_to(likely > 0.3, x.hypot(y) < 1) * (y > 1)
        whole = cv2.warpAffine(
            (likely * 255).byte().numpy(), to_opencv_matrix(view[0]), (width, height), borderMode=cv2.BORDER_REPLICATE
        )
        return torch.from_numpy(whole > 127).byte() * Label.CLOTHES

    @functools.cached_property
    def windows(self) -> Tensor:
        return shapes.windows_for(self.networks.genes.config, self.frontal.points)

    @functools.cached_property
    def marks(self) -> Tensor:
        return shapes.in_windows(self.frontal.points, self.windows)

    @functools.cached_property
    def frontal_places(self) -> Tensor:
        return shapes.frontal_places(self.frontal)

    @functools.cached_property
    def codes(self) -> Tensor:
        return shapes.flagged(self.labels_at(self.frontal_places), self.frontal.points)

    @functools.cached_property
    def genes(self) -> Tensor:
        """(parts, GENE_SIZE)"""
        network = self.networks.genes
        read = shapes.encoder_views(
            network.config, self.codes, self.windows, lambda: shapes.frontal_picture(self.picture, self.frontal_places)
        )
        return network.encode(read[None].to(self.networks.device))[0].cpu()

    def decode(self, genes: Tensor) -> DecodedGenes:
        """Anyone's genes, laid out as this face is."""
        network, genes = self.networks.genes, genes[None].to(self.networks.device)
        layers = network.decode_parts(genes).softmax(2)[:, :, 1:]
        return DecodedGenes(
            layers[0].cpu(), network.decode(genes, layers, self.windows[None].to(genes.device))[0].cpu()
        )

    @functools.cached_property
    def decoded(self) -> DecodedGenes:
        return self.decode(self.genes)

    @functools.cached_property
    def framed(self) -> Tensor:
        """(h, w, 2): each canvas pixel's place in the genes' frame, from -1 to 1."""
        return transform(invert(shapes.FRAME), self.frontal.from_picture(self.places))

    def posed(self, frontal: Tensor, window: Tensor | None = None) -> Tensor:
        """Planes that fill the genes' frame, or a window of it, on the canvas."""
        places = self.framed if window is None else transform(invert(window), self.framed)
        return planes.read(frontal, (places + 1) * (frontal.shape[-1] / 2))
