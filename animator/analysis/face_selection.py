"""Keeps to one person where py-feat lists several faces in a frame."""

import numpy as np

from animator.analysis.table import Floats

BOX_COLUMNS = ("FaceRectX", "FaceRectY", "FaceRectWidth", "FaceRectHeight")

_MAX_JUMP = 1.0  # in face sides: further away, a face may be somebody else
_PATIENCE = 32  # frames without the face, after which any face is taken


def boxes_to_squares(boxes: Floats) -> Floats:
    """Convert py-feat's (faces, 4) boxes to (faces, 3) centre x, centre y and side, in pixels."""
    return np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])


class FaceSelector:
    """Picks the largest face, or number `face` from 1 on the left, and then follows it while it is there."""

    def __init__(self, face: int | None = None) -> None:
        self._face = face
        self._last: Floats | None = None
        self._missed = 0

    def choose(self, faces: Floats) -> int | None:
        """Return the followed face's index in the next frame's `boxes_to_squares`, or None. NaN rows are no face."""
        scores = faces[:, 2]
        if self._last is not None and self._missed < _PATIENCE:
            scores = _MAX_JUMP - np.linalg.norm(faces - self._last, axis=1) / self._last[2]
        elif self._face:
            scores = scores * (faces[:, 0].argsort().argsort() == self._face - 1)
        if not (scores > 0).any():
            self._missed += 1
            return None
        chosen = int(np.nanargmax(scores))
        self._last, self._missed = faces[chosen], 0
        return chosen
