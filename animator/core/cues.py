"""What landmarks do not say of a frown. Two numbers a frame, both zero where unknown."""

import torch
from torch import Tensor

FROWN = 0  # as tracked, the contrast between the brows; as followed, the amount of AU04 to add
TRUST = 1  # 0 to 1; a small face shows too little
COUNT = 2


def unknown(count: int) -> Tensor:
    """Return the (count, COUNT) zeros that stand for unknown cues."""
    return torch.zeros(count, COUNT)
