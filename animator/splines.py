"""Smooth interpolation between scattered points."""

import torch
from torch import Tensor
from torch.nn import functional

_STIFFNESS = 1e-3


def thin_plate(known: Tensor, places: Tensor) -> Tensor:
    """(places, known): values at (places, 2) as mixes of those at (known, 2). Lengths should be of the order of 1."""

    def terms(points: Tensor) -> Tensor:
        distances = torch.cdist(points.double(), known.double())
        return torch.cat([torch.xlogy(distances.square(), distances), points, torch.ones(len(points), 1)], 1)

    count, rows = len(known), terms(known)
    rows[:, :count] += _STIFFNESS * torch.eye(count)
    system = torch.cat([rows, functional.pad(rows[:, count:].T, (0, 3))])
    return (terms(places) @ system.pinverse()[:, :count]).float()
