"""How much of each pixel is hair. The parser gives the mass of it, and colour gives its edge and loose strands."""

from torch import Tensor

from animator.ops.curves import smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import planes

_LOOSE, _FLYING = 0.08, 0.35  # how far strands are sought past the parser's edge: anywhere, and before a plain wall
_CONTRAST = 0.02  # squared; with less between hair and what is behind it, colour cannot tell them apart


def matte(colours: Tensor, share: Tensor, open_air: Tensor, on_photo: Tensor) -> Tensor:
    """Return hair's (h, w) alpha, from the probabilities of hair (`share`) and of it or background (`open_air`)."""
    inside = planes.signed_distance(share > 0.5)
    foreground = push_pull_inpaint(colours, (smoothstep(inside, 0, 0.1) ** 2 + 1e-3 * share) * on_photo)
    alpha = share
    for _ in range(2):  # the second time, the strands that were found no longer count as background
        clear = (inside < -0.06) * smoothstep(planes.blur(alpha, 0.02), 0.15, 0.02) * on_photo
        background = push_pull_inpaint(colours, clear)
        towards = foreground - background
        alpha = (((colours - background) * towards).sum(0) + _CONTRAST * share) / (towards.square().sum(0) + _CONTRAST)
        alpha = alpha.clamp(0, 1)
    far = (inside < -0.15) * (open_air > 0.9) * on_photo
    roughness = (colours - planes.blur(push_pull_inpaint(colours, far * clear), 0.1)).abs().mean(0)
    plain = smoothstep(planes.blur(roughness * far, 0.35) / (planes.blur(far, 0.35) + 1e-3), 0.03, 0.015)
    flying = smoothstep(inside, -_FLYING, -_FLYING / 2) * plain * smoothstep(open_air, 0.8, 1)
    alpha = smoothstep(alpha, 0, 1).lerp(alpha, 0.5) * smoothstep(inside, -_LOOSE, -0.01).maximum(flying)
    return alpha.maximum(smoothstep(inside, 0.02, 0.1))
