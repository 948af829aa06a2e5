"""What landmarks do not say: where the teeth are, and a frown. A few numbers a frame, all zero where unknown."""

import torch
from torch import Tensor

ROWS = 16
# From the upper lip to the lower: the logarithm of how much lighter the mouth's middle is than its surroundings.
TONES = slice(ROWS)
GAP = ROWS  # between those lips, in eye spans
FROWN = ROWS + 1  # as tracked, the contrast between the brows; as followed, the amount of AU04 to add
TRUST = ROWS + 2  # 0 to 1; a small face shows too little
TRACKED_COUNT = ROWS + 3
STANDARD = ROWS + 3  # 1 where the tones were changed to suit `USUAL_TEETH`, for use on another person
COUNT = ROWS + 4

USUAL_TEETH = 0.3


def unknown(count: int) -> Tensor:
    return torch.zeros(count, COUNT)


def with_teeth_at(tones: Tensor, measured: Tensor | float, wanted: Tensor | float) -> Tensor:
    """The teeth go from one tone to another. Lips, tongue and cavity stay."""
    return tones + (wanted - measured) * ((tones - measured + 0.6) / 0.5).clamp(0, 1)
