"""Boolean areas of a picture."""

import cv2
import torch
from torch import Tensor


def connected_to(area: Tensor, seed: Tensor) -> Tensor:
    """Return the connected components of a boolean area that overlap the seed."""
    count, pieces = cv2.connectedComponents(area.byte().numpy())
    touching = torch.zeros(count, dtype=torch.bool)
    touching[torch.from_numpy(pieces)[seed & area]] = True
    return touching[torch.from_numpy(pieces)]
