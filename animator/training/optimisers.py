"""An optimiser that learns more from few steps."""

from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # Muon's coefficients (Jordan et al., 2024)


class OrthogonalAdamW(torch.optim.AdamW):
    """AdamW with each convolution's step orthogonalised, as in Muon, so that no few directions dominate it."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Take AdamW's step, and keep its length."""
        kernels = [each for each in self.param_groups[0]["params"] if each.ndim == 4]
        before = [each.clone() for each in kernels]
        loss = super().step(closure)
        for kernel, old in zip(kernels, before, strict=True):
            kernel.copy_(old + _orthogonalised((kernel - old).flatten(1)).view(kernel.shape))
        return loss


def _orthogonalised(matrix: Tensor) -> Tensor:
    (first, second, third), length = _NEWTON_SCHULZ, matrix.norm()
    result = matrix / (length + 1e-12)
    for _ in range(_ITERATIONS):
        square = result @ result.T
        result = first * result + (second * square + third * square @ square) @ result
    return result * (length / (result.norm() + 1e-12))
