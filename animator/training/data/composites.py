"""Keyed people laid over made-up, busy backgrounds, and spoiled as a camera would."""

import functools
import random
import string
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator.training.data.keying import MatteData

Planes = NDArray[Any]  # float32, from 0 to 1

_REAL_SHARE = 0.12  # of examples, so that the network does not merely learn to see a pasted edge
_CLUTTER_SHARE = 0.55  # of textures; the scenery beside portraits is mostly out of focus
_CLUTTERS, _CLUTTER_SIDE = 1000, 160
_OUTLINE_ERROR = 0.012  # how far a drawn outline may be from the true one, in picture widths


def draw_example(data: MatteData, side: int, chance: random.Random) -> Tensor:
    """Return (5, side, side) planes from 0 to 1: the colours, the true opacity, and where that is known."""
    if data.outlined and chance.random() < _REAL_SHARE:
        photo = _framed(chance.choice(data.outlined), side, chance, may_shrink=False)
        colours, opacity = photo[..., :3], photo[..., 3]
        spread = cv2.blur(opacity, (round(side * _OUTLINE_ERROR) * 2 + 1,) * 2)
        known, opacity = (np.abs(spread - 0.5) > 0.48).astype(np.float32), opacity.round()
    else:
        # Of two people, the larger photo has the finer hair.
        keyed = max(chance.choices(data.people, k=2), key=len)
        person = _framed(keyed, side, chance, may_shrink=not keyed[0, :, 3].any())
        opacity, known = person[..., 3], np.ones((side, side), np.float32)
        front = _dressed(person[..., :3], data, chance) * _tint(chance)
        back = _background(front, opacity, data, chance)
        colours = back + (front - back) * opacity[..., None]
    planes = np.dstack([_photographed(colours, chance), opacity, known])
    return torch.from_numpy(planes).permute(2, 0, 1).contiguous()


def _framed(picture: Tensor, side: int, chance: random.Random, *, may_shrink: bool) -> Planes:
    """Return a square of the picture, zoomed about its lower edge, tilted and perhaps mirrored."""
    height, width = picture.shape[:2]
    zoom = side / min(height, width) * chance.uniform(0.6 if may_shrink else 1, 1.15)
    matrix = cv2.getRotationMatrix2D((width / 2, height), chance.gauss(0, 4), zoom)
    matrix[:, 2] += np.array([(side - width) / 2 + chance.gauss(0, side / 25), side * 1.02 - height])
    moved = cv2.warpAffine(picture.numpy(), matrix, (side, side), None, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    return moved[:, :: chance.choice([1, -1])].astype(np.float32) / 255


def _tint(chance: random.Random) -> Planes:
    return np.array([chance.gauss(1, 0.05) for _ in range(3)], np.float32) * chance.uniform(0.6, 1.1)


def _texture(data: MatteData, side: int, chance: random.Random) -> NDArray[np.uint8]:
    """Return a piece of scenery or clutter, mirrored over a square."""
    if chance.random() < _CLUTTER_SHARE:
        piece, zoom = _clutter(chance.randrange(_CLUTTERS)), 0.6 * 5 ** chance.random()
    else:
        piece, zoom = chance.choice(data.scenery).numpy(), 0.4 * 7 ** chance.random()
    matrix = cv2.getRotationMatrix2D((0, 0), chance.choice([0, 0, 90, chance.uniform(0, 180)]), zoom)
    matrix[:, 2] = chance.uniform(0, side), chance.uniform(0, side)
    return np.asarray(cv2.warpAffine(piece, matrix, (side, side), None, cv2.INTER_LINEAR, cv2.BORDER_REFLECT), np.uint8)


def _dressed(front: Planes, data: MatteData, chance: random.Random) -> Planes:
    """Return the person, sometimes with a pattern on their shoulders, as most of the keyed ones wear white."""
    if chance.random() < 0.6:
        return front
    below = (np.linspace(0, 1, len(front), dtype=np.float32)[:, None, None] - chance.uniform(0.75, 0.85)) * 30
    return front * (1 + below.clip(0, 1) * (_texture(data, len(front), chance) * np.float32(1 / 255) - 1))


@functools.cache
def _clutter(seed: int) -> NDArray[np.uint8]:
    """Return a square of grain with many small shapes on it, as shelves, leaves or print make."""
    chance, noise = random.Random(seed), np.random.default_rng(seed)
    palette = (noise.uniform(0, 255, (6, 1)) + noise.normal(0, chance.choice([3, 15, 50]), (6, 3))).clip(0, 255)
    cells = [round(4 * 25 ** chance.random()) for _ in range(2)]
    grain = cv2.resize(noise.random(cells, np.float32), (_CLUTTER_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)
    piece = (palette[0] + (palette[1] - palette[0]) * grain[..., None] * chance.random()).clip(0, 255).astype(np.uint8)
    _draw_shapes(piece, piece[::-1].copy(), palette.tolist(), chance.choice([0, 20, 60, 150]), chance)
    for _ in range(chance.choice([0, 0, 30])):
        word, place = "".join(chance.choices(string.ascii_letters, k=6)), noise.integers(-20, _CLUTTER_SIDE, 2).tolist()
        cv2.putText(piece, word, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, palette[2].tolist(), 1, cv2.LINE_AA)
    speckle = cv2.resize(noise.normal(1, chance.choice([0.03, 0.1, 0.3]), (chance.randint(30, 120),) * 2), grain.shape)
    return np.asarray((piece * speckle[..., None]).clip(0, 255), np.uint8)


def _draw_shapes(
    canvas: NDArray[np.uint8], other: NDArray[np.uint8], colours: list[list[float]], count: int, chance: random.Random
) -> None:
    """Draw boxes, discs, lines and pieces of the `other` picture on a square canvas, mostly in these colours."""
    side = len(canvas)
    for _ in range(count):
        x, y, kind = chance.randrange(side), chance.randrange(side), chance.random()
        width, height = (round(side * 0.01 * (300 / (count + 5)) ** (chance.random() * 1.1)) for _ in range(2))
        colour = chance.choice([*chance.choices(colours, k=3), other[y, x].tolist(), chance.choices(range(256), k=3)])
        if kind < 0.25:
            canvas[y : y + 2 * height, x : x + 2 * width] = other[y : y + 2 * height, x : x + 2 * width]
        elif kind < 0.5:
            cv2.rectangle(canvas, (x - width, y - height), (x + width, y + height), colour, -1)
        elif kind < 0.8:
            thickness = chance.choice([-1, -1, 2])
            cv2.ellipse(canvas, (x, y), (width, height), chance.uniform(0, 180), 0, 360, colour, thickness, cv2.LINE_AA)
        else:
            end = chance.choice([(x, side), (0, y), (chance.randrange(side), chance.randrange(side))])
            cv2.line(canvas, (x, y), end, colour, chance.randint(1, 4), cv2.LINE_AA)


def _background(front: Planes, opacity: Planes, data: MatteData, chance: random.Random) -> Planes:
    """Return scenery with boxes, discs and lines on it, some of them in the person's own colours."""
    side = len(front)
    back, other = _texture(data, side, chance), _texture(data, side, chance)
    own = (front[::16, ::16][opacity[::16, ::16] >= opacity[::16, ::16].max()] * 255).tolist()
    _draw_shapes(back, other, own, chance.choice([0, 3, 8, 20, 50]), chance)
    mixed = cv2.addWeighted(back, 0.9, other, 0.1, 0)  # nothing real is quite flat
    if focus := chance.choice([0, 0, 0, 2, 2, 3, 3, 5, 9, 61]):
        mixed = cv2.blur(mixed, (focus, focus))
    return np.asarray(mixed, np.float32) * (_tint(chance) / 230)


def _photographed(colours: Planes, chance: random.Random) -> Planes:
    """Return the picture with another exposure, and with grain and JPEG's blocks across its edges."""
    if chance.random() < 0.1:
        colours = colours.mean(2, keepdims=True).repeat(3, 2)
    grain = np.random.default_rng(chance.getrandbits(32)).random((*colours.shape[:2], 1), np.float32) - 0.5
    levels = cv2.convertScaleAbs((colours + grain * chance.uniform(0, 0.04)).clip(0, 1), alpha=255)
    levels = cv2.LUT(levels, (np.linspace(0, 1, 256) ** chance.lognormvariate(0, 0.2) * 255).round().astype(np.uint8))
    if chance.random() < 0.5:
        _, coded = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, chance.randint(60, 95)])
        levels = np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR))
    return np.asarray(levels, np.float32) / 255
