"""Switches off torch's bookkeeping for gradients, which is a sixth of a small call's time."""

from typing import Any

import torch


class Untracked(torch.no_grad):
    """Like `torch.no_grad`, but views and changes in place are not tracked either.

    `torch.inference_mode` is as quick, but what is cached under it could never be used in training.
    """

    def __enter__(self) -> None:
        super().__enter__()
        self._guard = torch._C._AutoDispatchBelowADInplaceOrView()
        self._guard.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._guard.__exit__(*exception)
        super().__exit__(*exception)
