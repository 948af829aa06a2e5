"""The mouth's network in 8 bits. Its ranges are calibrated on drawn faces, so that no job changes a later one.

Those are starker than photos, which leaves the ranges some headroom.
"""

import functools
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from animator.face import openness
from animator.face.mouth_map import read_mouths
from animator.face.topology import LOWER_LIP, UPPER_LIP, outline
from animator.models.cvae import CVAE
from animator.models.face import load_face_model
from animator.ops.inference import compiled
from animator.rendering.mouth import MouthPainter

_SPAN = 100  # pixels between the eyes' corners, in a picture twice as wide
_SKINS = (60, 40, 30), (170, 120, 90), (250, 215, 195)
_LIP_TINT, _CAVITY, _TEETH = np.array([0.9, 0.6, 0.65]), (25, 10, 10), (240, 235, 225)
_TEETH_ROWS = 9
_GAPS = 0, 0.06, 0.16, 0.4  # between the lips, in eye spans


@functools.lru_cache(4)
def int8_decoder(network: CVAE) -> Callable[..., Tensor]:
    """Return the network's `decode`, which a CPU runs in 8 bits."""
    return compiled(network, "decode", functools.partial(_samples, network))


def _samples(network: CVAE) -> Iterator[tuple[Tensor, ...]]:
    """Yield what the painter gives the network, for shut and open sources of each skin, under each as the driver."""
    given = []

    def decode(*inputs: Tensor) -> Tensor:
        given.append(inputs)
        return network.decode(*inputs)

    for source, driver, own in zip(_SKINS * 2, _SKINS[::-1] + _SKINS, (0, 2, 0, 2, 0, 2), strict=True):
        frames, points = _drawn_faces(source)
        painter = MouthPainter(network, frames[own], points[own], decode)
        painter.draw(frames, points, read_mouths(*_drawn_faces(driver)))
    yield from given


def _drawn_faces(skin: tuple[int, int, int]) -> tuple[Tensor, Tensor]:
    """Return uint8 pictures of a mouth at each of the gaps, and their landmarks."""
    model = load_face_model()
    gaps = torch.tensor(_GAPS)[:, None] * openness.LIP_PROFILE
    shapes = openness.with_lip_gaps(model.mean.expand(len(gaps), -1, -1), gaps, model.jaw)
    points = (shapes - model.mean[UPPER_LIP[0][5]] + 1) * _SPAN
    pictures = np.full((len(gaps), 2 * _SPAN, 2 * _SPAN, 3), skin, np.uint8)
    for picture, face in zip(pictures, points[..., :2].round().int().numpy(), strict=True):
        outer, inner = (face[outline(UPPER_LIP[row], LOWER_LIP[row])] for row in (3, 0))
        cv2.fillPoly(picture, [outer], (_LIP_TINT * skin).tolist())
        cv2.fillPoly(picture, [inner], _CAVITY)
        cv2.fillPoly(picture[: inner[:, 1].min() + _TEETH_ROWS], [inner], _TEETH)
    return torch.from_numpy(pictures), points
