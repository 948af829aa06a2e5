"""Keeps glasses rigid: the skin under them follows the head, and not the expression."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT
from animator.core.state import PosedShape
from animator.face import atlas
from animator.face.fit import FaceFit
from animator.face.topology import LOWER_LIDS, MESH_POINT_COUNT, UPPER_LIDS
from animator.models.glasses import GlassesNetwork
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample

_LID_FREEDOM = torch.tensor([1, 0.6, 0])  # by row, from the opening outwards
_BRIDGE = 168
_BROW_ROOM, _BRAKING = 14, 0.75  # pixels above a rim in which skin sinks less, and by what share


class Glasses:
    """Finds any glasses in the source's (1, 3, SIZE, SIZE) atlas, from 0 to 1, and holds the mesh under them."""

    def __init__(self, network: GlassesNetwork, flat: Tensor) -> None:
        self.cover = network.cover(flat)
        self.are_worn = bool(self.cover.any())
        # A rim lies between vertices, so those just outside it hold too.
        near = functional.avg_pool2d(functional.max_pool2d(self.cover[None, None], 5, 1, 2), 7, 1, 3, False, False)
        held = smoothstep(sample(near, atlas.flat_vertices()[None, None]).flatten(), 0.05, 0.6)
        for lids in (UPPER_LIDS, LOWER_LIDS):
            held[torch.tensor(lids)] *= 1 - _LID_FREEDOM[:, None]
        self._held = functional.pad(held, (0, POINT_COUNT - MESH_POINT_COUNT))[:, None]
        # Brows that came down freely would be crushed against the rim.
        below = atlas.flat_vertices() + torch.tensor([0, _BROW_ROOM])[None] * torch.linspace(0, 1, 4)[:, None, None]
        resting = sample(near, below[None])[0, 0].amax(0) * (
            atlas.flat_vertices()[:, 1] < atlas.flat_vertices()[_BRIDGE, 1]
        )
        resting[torch.tensor(UPPER_LIDS)[:, :2]] = 0
        self._resting = functional.pad(resting * _BRAKING, (0, POINT_COUNT - MESH_POINT_COUNT))

    def steady(self, head: PosedShape, source: FaceFit) -> PosedShape:
        """Return `head` with the skin under the glasses as the source has it."""
        if not self.are_worn:
            return head
        unmoved = source.frontal + source.model.view_offsets(head.angles)
        shape = head.shape.lerp(unmoved, self._held)
        shape[..., 1] -= (shape - unmoved)[..., 1].clamp(min=0) * self._resting
        return replace(head, shape=shape)
