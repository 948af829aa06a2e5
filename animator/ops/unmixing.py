"""Tells a foreground's share of each pixel from the background's, by the colours nearby."""

from torch import Tensor
from torch.nn import functional

from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint

_CELL = 2  # pixels a side that share their nearby colours
_DISTINCT = 0.01  # squared; two colours nearer than this say little about a mixture


def nearby_colours(colours: Tensor, mask: Tensor, margin: int) -> tuple[Tensor, Tensor]:
    """Return the foreground's and the background's (3, H, W) colours, spread from where an (H, W) mask is sure.

    The mask's edge is not trusted within `margin` pixels.
    """
    small, share = (functional.avg_pool2d(each, _CELL, ceil_mode=True) for each in (colours, mask[None]))
    reach = margin // _CELL
    share = functional.avg_pool2d(share, 2 * reach + 1, 1, reach, count_include_pad=False)[0]
    front, back = (
        functional.interpolate(push_pull_inpaint(small, smoothstep(sure, 0.9, 1))[None], mask.shape, mode="bilinear")[0]
        for sure in (share, 1 - share)
    )
    return front, back


def foreground_share(colours: Tensor, front: Tensor, back: Tensor, prior: Tensor, least: float = _DISTINCT) -> Tensor:
    """Return how far each pixel's colour lies from `back` towards `front`, or the `prior` where those are alike."""
    apart = front - back
    return ((((colours - back) * apart).sum(0) + least * prior) / (apart.square().sum(0) + least)).clamp(0, 1)
