"""How much of each pixel is hair: the person's matte, times hair's share of the person there."""

import torch
from torch import Tensor

from animator.ops.compositing import Rect
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.unmixing import foreground_share, nearby_colours
from animator.remixing import planes
from animator.tracking.matting import refine_mask

_FLYING = 24  # canvas pixels past the parser's hair in which strands are sought
_UNSURE = 4  # and how far its edge over skin or clothes may be from the true one


def hair_matte(colours: Tensor, hair: Tensor, person: Tensor, device: torch.device) -> Tensor:
    """Return hair's (h, w) opacity, from (3, h, w) colours and the parser's probabilities of hair and of a person."""
    result = torch.zeros_like(hair)
    if not len(found := (hair > 0.5).nonzero()):
        return result
    box = Rect.around(found.flip(1).float(), hair[..., None], _FLYING)
    window = ..., slice(box.top, box.top + box.height), slice(box.left, box.left + box.width)
    colours, hair, person = colours[window], hair[window], person[window]
    share = push_pull_inpaint((hair / person.clamp(min=1e-3))[None], smoothstep(person, 0.3, 0.9))[0]
    share = share.lerp(hair / person.clamp(min=1e-3), smoothstep(person, 0.3, 0.9))
    # Over skin and clothes the person's matte has no edge, so colour gives it.
    front, back = nearby_colours(colours, 0.5 + (share - 0.5) * person, _UNSURE)
    near = planes.blur(share, 0.04)
    inner = smoothstep(foreground_share(colours, front, back, share), 0.1, 0.9)
    inner = inner.clamp(smoothstep(near, 0.7, 1), smoothstep(near, 0, 0.3))
    result[window] = refine_mask(colours, person, device) * share.lerp(inner, smoothstep(person, 0.8, 1))
    return result * planes.dilate(result > 0.8, 0.08, 0.16)  # a haze far from any solid hair is only doubt
