"""What the parser cannot know. Its training portraits end at the chin, so below that it is told what a torso is."""

import torch
from torch import Tensor

from animator.ops.curves import smoothstep
from animator.ops.regions import connected_to
from animator.remixing import planes
from animator.remixing.classes import Label

_PENALTY = 20  # taken from a logit to rule its class out
_ON_HEAD = [each for each in Label if each not in (Label.BACKGROUND, Label.HAIR, Label.NECK, Label.CLOTHES, Label.HAT)]


def apply_parser_rules(logits: Tensor, shown: Tensor, spans: Tensor) -> Tensor:
    """Return logits with priors added. The parser's input `shown` and the positions `spans` are at their size."""
    (x, y), colours, person = spans, shown[:3], shown[3]
    below, logits = smoothstep(y, 1.6, 2.0), logits.clone()
    logits[_ON_HEAD] -= _PENALTY * smoothstep(y, 1.7, 2.1).maximum(smoothstep(x.abs(), 1.6, 1.9))
    logits[Label.HAT] -= _PENALTY * below
    logits[Label.BACKGROUND] -= 6 * person * below
    known = (logits.max(0)[1] == Label.HAIR) & (y < 1.5)
    if known.sum() > 10 and below.any():  # hair goes on down in its own colours
        centred = planes.blur(colours, 0.015) - colours[:, known].mean(1)[:, None, None]
        inverse = (centred[:, known].cov() + 1e-3 * torch.eye(3)).inverse()
        mahalanobis = (torch.tensordot(inverse, centred, 1) * centred).sum(0)
        dressed = (logits.max(0)[1] == Label.CLOTHES) & (below > 0)
        is_distinct = smoothstep((mahalanobis > 9)[dressed].float().mean().nan_to_num(), 0.3, 0.6)  # the clothes differ
        logits[Label.HAIR] += below * (
            4 * is_distinct * smoothstep(mahalanobis, 6, 2) - 1 - (mahalanobis - 6).clamp(0, 12)
        )
    # Hair or a hat that does not touch this head is someone else's, or a shadow.
    skull, best = x.square() / 1.1**2 + (y - 0.2).square() / 1.4**2 < 1, logits.amax(0)
    for label, place in (Label.HAIR, skull), (Label.HAT, skull & (y < 0)):
        found = logits[label] > best - 1
        logits[label] -= _PENALTY * (found & ~connected_to(found, place))
    return logits
