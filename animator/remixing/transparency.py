"""Cut-outs: they are remixed over a plain ground, and their outline is then found again where it changed."""

import torch
from torch import Tensor

from animator.ops.compositing import alpha_composite
from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.sampling import crop
from animator.remixing import planes
from animator.remixing.classes import Label
from animator.remixing.composite import Composite
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parsing import parse_head

_GROUND = 200  # the grey level behind a cut-out while it is remixed


def remove_alpha(picture: Tensor) -> Tensor:
    """Return an RGB or RGBA uint8 picture as RGB, over plain grey."""
    if picture.shape[2] == 3:
        return picture.contiguous()
    return alpha_composite(picture[None], torch.full((*picture.shape[:2], 3), _GROUND, dtype=torch.uint8))[0]


def restore_alpha(result: Tensor, original: Tensor, head: ParsedHead, networks: RemixNetworks) -> Tensor:
    """Return an RGB result with the `original`'s alpha, if it had one, estimated again where the remix changed it."""
    if original.shape[2] == 3:
        return result
    after, alpha = parse_head(result, head.points, networks), original[..., [3, 3, 3]].contiguous()
    canvas_alpha = crop(alpha[None], head.view[None], *head.on_photo.shape)[0]
    ground = push_pull_inpaint(canvas_alpha, head.area([Label.BACKGROUND]).float())
    solid = (smoothstep(after.probability([Label.BACKGROUND, Label.HAIR]), 0.8, 0.2) + after.hair).clamp(max=1)
    changed = planes.dilate((after.colours - head.colours).abs().amax(0) > 0.04, 0.03, 0.08)
    alpha = (Composite(ground.round() * (1 - solid) + solid) * changed).over(alpha, changed, head.view)[..., :1]
    touched = (result != head.picture).any(2)
    # The ground's share is taken out of soft edges again.
    colours = _GROUND + (result[touched] - float(_GROUND)) / (alpha[touched] / 255).clamp(min=0.25)
    whole = original.clone()
    whole[touched] = torch.cat([colours.round().clamp(0, 255).byte(), alpha[touched]], 1)
    return whole
