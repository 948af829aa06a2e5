"""Keeps to one person where py-feat lists several faces in a frame."""

import numpy as np

from animator.analysis.table import Floats

BOX_COLUMNS = ("FaceRectX", "FaceRectY", "FaceRectWidth", "FaceRectHeight")

_SAME_PLACE = 1.0  # in face sides: further away, a face may be somebody else
_PATIENCE = 32  # frames without the face, after which any face is taken


def boxes_to_squares(boxes: Floats) -> Floats:
    """Centre x, centre y and side, from py-feat's boxes."""
    return np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])


class FaceSelector:
    """The largest face at first, or number `face` from 1 on the left, then that same face while it is there."""

    def __init__(self, face: int | None = None) -> None:
        self._face = face
        self._last: Floats | None = None
        self._missed = 0

    def choose(self, faces: Floats) -> int | None:
        """Which of the next frame's `boxes_to_squares` to use. py-feat gives a frame with no face one row of NaN."""
        merits = faces[:, 2]
        if self._last is not None and self._missed < _PATIENCE:
            merits = _SAME_PLACE - np.linalg.norm(faces - self._last, axis=1) / self._last[2]
        elif self._face:
            merits = merits * (faces[:, 0].argsort().argsort() == self._face - 1)
        if not (merits > 0).any():
            self._missed += 1
            return None
        chosen = int(np.nanargmax(merits))
        self._last, self._missed = faces[chosen], 0
        return chosen
