"""A matte close enough to put the person before another background."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from animator.face.topology import EYE_CORNERS
from animator.models.graph import Graph
from animator.ops.affine import invert, transform_pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.inpainting import inpaint_picture
from animator.ops.sampling import sample
from animator.ops.tensors import to_uint8
from animator.tracking.segmentation import SEGMENTATION_SIZE, segment_person

_HEAD_VIEW = 5.0  # the side of the crop around a head, in eye spans
_WORKING_SIDE = 640  # pixels; the coarse matte of a larger picture is made at this size
_UNSURE_SPANS = 0.06  # how far the network's edge may be from the true one
_DISTINCT = 30.0  # colours nearer than this tell person and background apart no better than the network does


def cut_out(picture: Tensor, faces: Tensor, network: Graph) -> Tensor:
    """Return the people with these (count, 478, 3) faces as uint8 (H, W, 4), free of the old background's colours."""
    if picture.shape[2] == 4:
        return picture
    across = (faces[:, EYE_CORNERS[1], :2] - faces[:, EYE_CORNERS[0], :2]).sum(0)
    if across[0] < across[1].abs():  # the network knows only upright people
        turned = torch.stack([faces[..., 1], picture.shape[1] - faces[..., 0], faces[..., 2]], -1)
        return cut_out(picture.rot90().contiguous(), turned, network).rot90(-1).contiguous()
    height, width = picture.shape[:2]
    zoom = min(_WORKING_SIDE / max(height, width), 1)
    planes = picture.permute(2, 0, 1)[None].float()
    small = functional.interpolate(planes, (max(round(height * zoom), 1), max(round(width * zoom), 1)), mode="area")
    spans = faces[:, EYE_CORNERS].diff(dim=1)[:, 0].norm(dim=1)
    rough = _segment(picture, faces, spans, network, zoom, small.shape[2:])

    radius = max(round(float(spans.max()) * zoom * _UNSURE_SPANS), 2) if len(faces) else 4
    inside, outside = (_box_blur((rough > 0.5).float(), radius) > 0.999), (_box_blur(rough, radius) < 0.02)
    fills = [inpaint_picture(to_uint8(small)[0], sure[0, 0]).permute(2, 0, 1)[None] for sure in (inside, outside)]
    known = functional.interpolate(torch.cat([*fills, rough, inside, outside], 1), (height, width), mode="bilinear")
    front, back, rough, inside, outside = known.split([3, 3, 1, 1, 1], 1)
    # Between the two, a pixel is as opaque as its colour is nearer the person's.
    apart = front - back
    weight = _DISTINCT**2
    share = (((planes - back) * apart).sum(1, keepdim=True) + weight * rough) / (apart.square().sum(1, True) + weight)
    opacity = smoothstep(share.clamp(0, 1).lerp(rough, 0.45), 0.25, 0.75).maximum(inside).minimum(1 - outside)
    colours = planes + (1 - opacity) * (1 - outside) * apart
    return to_uint8(torch.cat([colours.lerp(front, (1 - opacity) ** 2), opacity * 255], 1))[0].contiguous()


def _segment(picture: Tensor, faces: Tensor, spans: Tensor, network: Graph, zoom: float, size: torch.Size) -> Tensor:
    """Return a (1, 1, *size) segmentation of the whole picture, refined by a crop around each small head."""
    extent = torch.tensor([picture.shape[1], picture.shape[0]])
    boxes = [(torch.zeros(2), extent)]
    for centre, side in zip(faces[..., :2].mean(1), spans * _HEAD_VIEW, strict=True):
        if side < 0.7 * extent.max():
            inner = extent.clamp(max=side)
            boxes.append(((centre - inner / 2).minimum(extent - inner).clamp(min=0), inner))
    rough = torch.zeros(1, 1, *size)
    for number, (corner, sides) in enumerate(boxes):
        view = torch.cat([torch.diag(sides / SEGMENTATION_SIZE), corner[:, None]], 1)[None]
        places = transform_pixel_centres(invert(view * zoom), *size)
        margin = torch.minimum(places, SEGMENTATION_SIZE - places).amin(3)
        trust = smoothstep(margin, 0, SEGMENTATION_SIZE / 6)[:, None] if number else 1
        rough = rough + trust * (sample(segment_person(picture, view, network), places) - rough)
    if not len(faces):
        return rough
    # Specks that touch no one are background.
    labels = torch.from_numpy(cv2.connectedComponents((rough[0, 0] > 0.4).byte().numpy())[1])
    columns, rows = (faces[..., :2].flatten(0, 1) * zoom).long().clamp(min=0).T
    people = labels[rows.clamp(max=size[0] - 1), columns.clamp(max=size[1] - 1)]
    return rough * (_box_blur(torch.isin(labels, people[people > 0]).float()[None, None], 2) > 0)


def _box_blur(planes: Tensor, radius: int) -> Tensor:
    for size in ((2 * radius + 1, 1), (1, 2 * radius + 1)):
        planes = functional.avg_pool2d(planes, size, 1, (size[0] // 2, size[1] // 2), count_include_pad=False)
    return planes
