"""What landmarks do not say: where the teeth are, and a frown. A few numbers a frame, all zero where unknown."""

import torch
from torch import Tensor

ROWS = 16
# From the upper lip to the lower: the logarithm of how much lighter the mouth's middle is than its surroundings.
TONES = slice(ROWS)
LIGHT = ROWS  # the logarithm of those surroundings' own brightness
GAP = ROWS + 1  # between those lips, in eye spans
FROWN = ROWS + 2  # as tracked, the contrast between the brows; as followed, the amount of AU04 to add
TRUST = ROWS + 3  # 0 to 1; a small face shows too little
TRACKED_COUNT = ROWS + 4
TEETH = ROWS + 4  # the usual tone of the driver's teeth, where they are lent to another person
COUNT = ROWS + 5


def unknown(count: int) -> Tensor:
    """Return the (count, COUNT) zeros that stand for unknown cues."""
    return torch.zeros(count, COUNT)
