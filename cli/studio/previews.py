"""The pictures that the page shows at once: an edit, a live frame and a label map."""

import functools
from pathlib import Path
from typing import Any

import torch
from starlette.responses import Response
from torch import Tensor

import animator
from animator import media
from animator.api.options import ExpressionOptions, MotionOptions, RemixerOptions, SourceOptions
from animator.cli.studio.files import for_screen
from animator.cli.studio.orders import Order
from animator.core.keywords import select
from animator.remixing.classes import colourise

_KEPT_PUPPETS = 4


def edited(order: Order) -> Response:
    """Return a small copy of an edit."""
    return _picture(torch.from_numpy(_puppet_for(order).edit(**select(ExpressionOptions, order.keywords))))


def followed(order: Order, frame: bytes, seconds: float, *, resets: bool) -> Response:
    """Return the portrait acting like a camera's frame. A header says whether that showed a face."""
    puppet, picture = _puppet_for(order), media.decode_photo(frame, "The camera's picture")[..., :3].numpy()
    if resets:
        puppet.reset()
    shown = puppet.follow(picture, seconds, keeps_up=True, **select(MotionOptions, order.keywords))
    response = _picture(torch.from_numpy(shown))
    response.headers["Sees-Face"] = "yes" if puppet.sees_face else "no"
    return response


def label_map(order: Order) -> Response:
    """Return the portrait's parts, each in its brush's colour."""
    labels = animator.Remixer(**select(RemixerOptions, order.keywords)).parse(order.inputs[0].path)
    return _picture(for_screen(colourise(torch.from_numpy(labels))))


def _puppet_for(order: Order) -> animator.Puppet:
    options: dict[str, Any] = dict(select(SourceOptions, order.keywords))
    return _puppet(order.inputs[0].path, **options)


@functools.lru_cache(_KEPT_PUPPETS)
def _puppet(source: Path, **options: Any) -> animator.Puppet:
    return animator.Puppet(source, **options)


def _picture(pixels: Tensor) -> Response:
    kind = "png" if pixels.shape[2] == 4 else "jpeg"
    return Response(media.encode_photo(pixels, f".{kind}"), media_type=f"image/{kind}")
