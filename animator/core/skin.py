"""How a driver's skin moves and folds: three small maps of the face laid flat, packed into one row of bytes a frame.

The maps hold only changes since the person's first frame, and are all zero where nothing is known.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

SIDE, FLOW_SIDE, TRUST_SIDE = 96, 16, 24
FOLDS_SIDE = 128  # of the map that motion makes of them for rendering, which is the atlas's
_SIZES = SIDE**2, 2 * FLOW_SIDE**2, TRUST_SIDE**2
_STEPS = 1 / 50, 1 / 16, 1 / 8  # of each map, for one step of a byte
BYTE_COUNT = sum(_SIZES)


class SkinMaps(NamedTuple):
    """The maps of one frame, or of several along a first dimension."""

    shading: NDArray[Any]  # (SIDE, SIDE): the change in the logarithm of the brightness, without broad light
    flow: NDArray[Any]  # (FLOW_SIDE, FLOW_SIDE, 2): the movement that the landmarks missed, in the shading's pixels
    trust: NDArray[Any]  # (TRUST_SIDE, TRUST_SIDE): from 0 to 1, where the shading is that of bare, well-seen skin

    def packed(self) -> NDArray[np.int8]:
        """Return one frame's maps as BYTE_COUNT numbers."""
        steps = np.concatenate([each.ravel() / step for each, step in zip(self, _STEPS, strict=True)])
        return np.asarray(np.rint(steps).clip(-127, 127), np.int8)

    @classmethod
    def unpack(cls, rows: NDArray[np.int8]) -> Self:
        """Return the maps in (frames, BYTE_COUNT) numbers."""
        parts = np.split(rows, np.cumsum(_SIZES[:-1]), 1)
        shading, flow, trust = (each * np.float32(step) for each, step in zip(parts, _STEPS, strict=True))
        return cls(
            shading.reshape(-1, SIDE, SIDE),
            flow.reshape(-1, FLOW_SIDE, FLOW_SIDE, 2),
            trust.reshape(-1, TRUST_SIDE, TRUST_SIDE).clip(0, 1),
        )
