"""Separates the person from the background, and fills in the background behind them."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.state import PosedShape
from animator.models.registry import load_network
from animator.models.store import SHIPPED
from animator.models.transformer import background_draft, repaint
from animator.ops.inpainting import inpaint_background
from animator.ops.palette import Palette
from animator.tracking.matting import coarse_matte, face_hulls

_FAINTEST = 0.2  # the least opacity that counts as the person, so that loose strands do
_SKULL = 1.08  # times the face's outline; it always counts, as the matte may miss a statue or a drawing
_MARGIN, _FEATHER = 0.05, 0.07  # eye spans of background that move with the head, so that no hair is left behind
_BEYOND_EDGE = 0.75  # eye spans; about as far as a tilted head brings its crown into the picture
_PAINTED_SIDE = 256  # pixels
_LIKE_BACKGROUND = 25  # levels of 255


def split_layers(picture: Tensor, head: PosedShape, people: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the person's (H, W) uint8 matte, and the picture with the background inpainted over them.

    The two differ only where the matte is fully opaque, so laying one over the other gives the picture exactly.
    Given the (count, 478, 3) landmarks of all the `people` in a group, it holds each of them.
    """
    faces, (height, width) = head.points if people is None else people, picture.shape[:2]
    person = coarse_matte(picture, faces, picture.device)
    zoom = len(person) / height
    elsewhere = ~((person > _FAINTEST) | face_hulls(faces[..., :2] * zoom, person.shape, _SKULL))
    outside = cv2.distanceTransform(elsewhere.byte().numpy(), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    spans = torch.from_numpy(cv2.resize(outside, (width, height))) / (zoom * head.scale)
    matte = ((_MARGIN + _FEATHER - spans) * (255 / _FEATHER)).round().clamp(0, 255).byte()
    hidden = matte == 255
    return matte, torch.where(hidden[..., None], inpaint_background(picture, ~hidden, _painted), picture)


def _painted(colours: Tensor, hidden: Tensor) -> Tensor:
    """Return (3, H, W) colours with background painted by the transformer wherever they are `hidden`."""
    network = load_network(SHIPPED / "transformer.safetensors", colours.device, torch.float32)
    zoom = min(_PAINTED_SIDE / max(hidden.shape), 1)
    height, width = (max(round(side * zoom), 1) for side in hidden.shape)
    small, hole = (functional.adaptive_avg_pool2d(each, (height, width)) for each in (colours, hidden[None]))
    draft = background_draft(small, hole[0].ceil())
    painted = Palette(small[None]).limit((draft[:3] + repaint(network, draft))[None])
    return functional.interpolate(painted, hidden.shape, mode="bilinear")[0]


def extend_layer(layer: Tensor, behind: Tensor | None, span: float) -> tuple[Tensor, int]:
    """Return a uint8 (H, W, channels) layer carried on past its edges, and the pixels added on each side.

    A head that moves away from an edge would otherwise trail streaks. Colours are mirrored, which keeps hair's grain.
    The matte, its last channel, is not, as that would show a second head: it narrows outwards, as a crown does.
    Nor does it carry on where the edge shows only the background that is `behind` the layer.
    """
    pad = math.ceil(span * _BEYOND_EDGE)
    extended = cv2.copyMakeBorder(layer.contiguous().numpy(), pad, pad, pad, pad, cv2.BORDER_REFLECT)
    matte = layer[..., -1].numpy().copy()
    if behind is not None:
        for edge in (np.s_[0], np.s_[:, 0], np.s_[:, -1]):  # at the bottom there is always a body
            difference = (layer[edge][:, :3].float() - behind[edge][:, :3]).abs().amax(1).numpy()
            matte[edge] *= cv2.blur(difference[None], (math.ceil(span * _FEATHER), 1))[0] > _LIKE_BACKGROUND
    matte = np.pad(matte, pad, "edge")
    for strip in (matte[:pad], matte[::-1][:pad], matte.T[:pad], matte.T[::-1][:pad]):
        inside = cv2.distanceTransform(strip[-1:].copy(), cv2.DIST_L1, 3)
        strip[:] = strip * ((inside - np.arange(pad, 0, -1)[:, None]) / (_FEATHER * span)).clip(0, 1)
    extended[..., -1] = np.minimum(extended[..., -1], matte)
    extended[pad:-pad, pad:-pad] = layer.numpy()
    return torch.from_numpy(extended), pad
