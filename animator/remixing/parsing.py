"""Runs the face parser."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.parser import STRIDE
from animator.ops import affine
from animator.ops.compositing import Rect
from animator.ops.sampling import crop, resize
from animator.remixing import parser_input, planes, shapes
from animator.remixing.canvas import HeadCanvas
from animator.remixing.classes import Label
from animator.remixing.head import LOOSE, ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parser_rules import apply_parser_rules
from animator.tracking.matting import coarse_matte

_MEMORY, _CHANGE = 0.8, 0.06  # in a video: the last frame's share in the parse, and the change of colour that ends it


def parse_head(
    picture: Tensor, points: Tensor, networks: RemixNetworks, previous: ParsedHead | None = None
) -> ParsedHead:
    """Classify the pixels around a face in an (H, W, 3) uint8 picture. A video's `previous` frame steadies them."""
    canvas = HeadCanvas.around(picture, points)
    person = parser_input.person_probability(picture, points, networks.device)
    shown = parser_input.parser_planes(picture, person, points, canvas.view, *canvas.places.shape[:2])
    colours, coarse = (shown[0, :3].contiguous() + 1) / 2, shown[0, :4, ::STRIDE, ::STRIDE].contiguous()
    logits = networks.parser(shown.to(networks.device))[0].cpu().contiguous()
    logits = apply_parser_rules(logits, coarse, canvas.spans[:, ::STRIDE, ::STRIDE])
    if previous is not None:
        to_previous = affine.compose(affine.invert(previous.grid), canvas.grid)
        then = affine.transform_pixel_centres(to_previous[None], *colours.shape[1:])[0]
        change = planes.blur((planes.sample_at(previous.colours, then) - colours).abs().mean(0), 0.02)
        share, then = (functional.avg_pool2d(each, STRIDE) for each in (change[None], then.permute(2, 0, 1)))
        remembered = planes.sample_at(previous.logits, then.permute(1, 2, 0) / STRIDE)
        logits = logits.lerp(remembered, _MEMORY * (-((share / _CHANGE) ** 2)).exp())
    windows = shapes.windows_for(networks.genes.config, canvas.frontal.points)
    return ParsedHead(**vars(canvas), colours=colours, logits=logits, windows=windows, device=networks.device)


def carry_parse(known: ParsedHead, picture: Tensor, points: Tensor, networks: RemixNetworks) -> ParsedHead:
    """Return another frame's head with a `known` one's classes, which is much quicker and enough to warp its parts."""
    canvas = HeadCanvas.around(picture, points)
    colours = crop(picture[None], canvas.view[None], *canvas.places.shape[:2])[0]
    then = affine.transform(affine.invert(known.grid), canvas.spans[:, ::STRIDE, ::STRIDE].permute(1, 2, 0))
    logits = planes.sample_at(known.logits, then / STRIDE)
    windows = shapes.windows_for(networks.genes.config, canvas.frontal.points)
    return replace(known, **vars(canvas), colours=colours, logits=logits, windows=windows)


def label_map(head: ParsedHead, networks: RemixNetworks) -> Tensor:
    """Return the (H, W) uint8 classes at the picture's own size."""
    labels = _rest_of_figure(head, networks)
    window, loose = Rect.around(head.places, head.picture), planes.blur(head.hair, 0.015)
    for strip in window.strips():
        places = strip.centres(labels.device).view(strip.height, strip.width, 2)
        found, at = head.labels_at(places), head.on_canvas(places)
        is_strand = planes.sample_at(functional.pad(loose, (1, 1, 1, 1)), at + 1) > LOOSE
        found[(found == Label.BACKGROUND) & is_strand] = Label.HAIR
        rows = strip.of(labels[..., None])[..., 0]
        rows[:] = torch.where(((at > 1) & (at < torch.tensor(loose.shape[::-1]) - 1)).all(2) | (found > 0), found, rows)
    return labels


def _rest_of_figure(head: ParsedHead, networks: RemixNetworks) -> Tensor:
    """Return an (H, W) label map in which this person's body is clothes, for use past the canvas."""
    height, width = head.picture.shape[:2]
    person = coarse_matte(head.picture, head.points[None], networks.device)
    places = affine.pixel_centres(*person.shape) * (width / person.shape[1])
    is_below = affine.transform(affine.invert(head.frontal.frame), places)[..., 1] > 1
    return (resize((person * is_below * 255).byte(), width, height) > 127).byte() * Label.CLOTHES
