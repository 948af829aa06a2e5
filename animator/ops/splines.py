"""Smooth interpolation between scattered points. Lengths should be of the order of 1."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.sampling import sample

_STIFFNESS = 1e-3  # regularisation: more gives a smoother spline that fits its points less closely
_MOST_PLACES, _COARSE = 1500, 48  # more places than that are read off a grid with this many a side


def thin_plate_weights(known: Tensor, places: Tensor) -> Tensor:
    """Return the (places, known) weights that interpolate values at (known, 2) points to (places, 2) points."""
    return (_terms(places.double(), known.double()) @ _system(known, _STIFFNESS).pinverse()[:, : len(known)]).float()


class ThinPlateSpline:
    """A smooth function of the plane that passes through `values` at the (count, 2) `known` places."""

    def __init__(self, known: Tensor, values: Tensor, stiffness: float = _STIFFNESS) -> None:
        wanted = functional.pad(values.double(), (0, 0, 0, 3))
        self._known, self._weights = known, torch.linalg.solve(_system(known, stiffness), wanted).float()

    def __call__(self, places: Tensor) -> Tensor:
        """Evaluate it at (..., 2) places, through a coarse grid if they are many."""
        flat = places.reshape(-1, 2)
        if len(flat) <= _MOST_PLACES:
            return self.exactly(places)
        low, high = flat.aminmax(dim=0)
        cell = (high - low + 1e-4) / (_COARSE - 1)
        steps = torch.arange(_COARSE)
        coarse = self.exactly(low + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2) * cell)
        read = sample(coarse.permute(2, 0, 1)[None], ((flat - low) / cell + 0.5)[None, None])
        return read[0, :, 0].T.reshape(*places.shape[:-1], -1)

    def exactly(self, places: Tensor) -> Tensor:
        """Evaluate it at (..., 2) places, without the coarse grid."""
        return (_terms(places.reshape(-1, 2), self._known) @ self._weights).view(*places.shape[:-1], -1)


def _terms(places: Tensor, known: Tensor) -> Tensor:
    squares = torch.cdist(places, known).square().clamp(min=1e-20)
    return torch.cat([squares * squares.log() / 2, places, torch.ones(len(places), 1)], 1)


def _system(known: Tensor, stiffness: float) -> Tensor:
    count, rows = len(known), _terms(known.double(), known.double())
    rows[:, :count] += stiffness * torch.eye(count)
    return torch.cat([rows, functional.pad(rows[:, count:].T, (0, 3))])
