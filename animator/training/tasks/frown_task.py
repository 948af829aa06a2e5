"""Teaches a small network to see frowns, with no labels.

A posed photo is compared with the same person's neutral one, which gives its frown's amount, movement and lines. Few
people pose, so those changes are also laid on everyone else, who is taken not to frown. Their lines of age then count
as none.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.face.actions import LEARNED
from animator.models.frown import HEIGHT, WIDTH, FrownNetwork
from animator.models.skin import log_brightness
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.planes import blur, sampled
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, make_grid
from animator.tracking.frown import EYE_ROW, brow_patches
from animator.training.data.cameras import between, degraded, reframed
from animator.training.data.takes import Take
from animator.training.loop import Task
from animator.training.tasks.action_fit import dense_flow, posed_amounts

_MARGIN = 6  # pixels, which shifted patches may show
_PIXELS = pixel_centres(HEIGHT + 2 * _MARGIN, WIDTH + 2 * _MARGIN)
_SHARES = torch.tensor([{"AU04": 1, "AU01+04": 0.7, "AU09": 1}.get(name, 0) for name in LEARNED])
_NOISE, _FULL = 0.2, 0.9  # of those units together
_CLIP_FRAMES = 6
_BROAD, _WIDEST_LINE, _DEEPEST = 6, 3, 0.4  # pixels, pixels, and in the brightness's logarithm
_LENT, _PLAIN, _POSED = 32, 24, 8  # in a batch
_CALM_ODDS = 0.3  # of drawing a pose with no frown, so that being warped is no sign of one


@dataclass(frozen=True)
class Brows:
    """Uint8 patches with a margin, and how each posed one differs from its neutral one."""

    plain: Tensor
    posed: Tensor
    frowns: Tensor  # (posed,) from 0 to 1
    flows: Tensor  # (posed, H, W, 2) back to the neutral patch
    lines: Tensor  # (posed, 1, H, W) in the brightness's logarithm


def gather(takes: list[Take]) -> Brows:
    """Cut out the brows of posed photos, and of all the others but those named `..._frown`."""
    poses = list(posed_amounts(takes))
    if not poses:
        remedy = "Add some to expressions/, with names such as set_001_neutral.jpg and set_001_angry.jpg"
        raise AnimatorError(f"Frowns need photos of people who also have a neutral one. {remedy}.")
    frowns = (torch.cat([amounts for *_, amounts in poses]) @ _SHARES - _NOISE) / (_FULL - _NOISE)
    frowning = {posed.name for (_, posed, _), frown in zip(poses, frowns, strict=True) if frown > 0}
    plain = torch.cat([_patches(take) for take in takes if take.name not in frowning and take.name[-6:] != "_frown"])
    neutral, posed = map(torch.cat, zip(*(map(_patches, pose[:2]) for pose in poses), strict=True))
    flows, lines = map(torch.stack, zip(*map(_change, neutral, posed), strict=True))
    return Brows(plain, posed, frowns.clamp(0, 1), flows, lines)


def _patches(take: Take) -> Tensor:
    chosen = take.spaced_indices(_CLIP_FRAMES)
    return (brow_patches(take.pictures(chosen).contiguous(), take.points[chosen], _MARGIN) * 255).round().byte()


def _change(neutral: Tensor, posed: Tensor) -> tuple[Tensor, Tensor]:
    """Return the flow and the lines, on the forehead and between the eyes, that turn one patch into the other."""
    greys = [log_brightness(each.float().mean(0) / 255).numpy() for each in (neutral, posed)]
    before, after = (grey - blur(grey, _BROAD) for grey in greys)
    flow = blur(dense_flow(after, before), 1)
    lines = after - sampled(before, _PIXELS.numpy() - 0.5 + flow)
    x, y = (_PIXELS - _MARGIN - torch.tensor([WIDTH / 2, EYE_ROW])).unbind(2)
    skin = (smoothstep(x.abs(), 12, 6) * smoothstep(y, 11, 5)).maximum(smoothstep(y, -16, -20))
    lines = np.clip(lines - blur(lines, _WIDEST_LINE), -_DEEPEST, _DEEPEST)
    moved = smoothstep(y, -1, -8).maximum(skin)
    return torch.from_numpy(flow) * moved[..., None], torch.from_numpy(lines)[None] * skin


class FrownTask(Task):
    """Trains the network that reads a driver's frown."""

    network: FrownNetwork
    learning_rate = 4e-3
    betas = (0.9, 0.99)
    weight_decay = 0.1

    def __init__(self, network: FrownNetwork, training: Brows, development: Brows, device: torch.device) -> None:
        self.network, self.settings, self.device = network, {"kind": "frown"}, device
        self.training, self.development = training, development
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        brows = self.training
        lent, posed = torch.multinomial(brows.frowns + _CALM_ODDS, _LENT + _POSED, True).split([_LENT, _POSED])
        borrowers, plain = (brows.plain[torch.randint(len(brows.plain), (count,))] / 255 for count in (_LENT, _PLAIN))
        with torch.autocast("cpu", enabled=False):
            moved = sample(borrowers, _PIXELS + brows.flows[lent] * between(0.7, 1.3, _LENT))
            lined = moved * (brows.lines[lent] * between(0.5, 2, _LENT)).exp()
            patches = torch.cat([lined, brows.posed[posed] / 255, plain])
            patches = patches.where(between(0, 1, len(patches)) < 0.5, patches.flip(3))
            patches = degraded(reframed(patches, _MARGIN, shift=1, turn=0.05, stretch=0.08))
        truth = functional.pad(brows.frowns[torch.cat([lent, posed])], (0, _PLAIN)).to(self.device)
        logits = self.network(channels_last(patches.to(self.device)))
        return {"frown": functional.binary_cross_entropy_with_logits(logits[:, 0], truth)}

    def evaluate(self, network: FrownNetwork) -> tuple[dict[str, float], Tensor]:
        brows = self.development
        patches = torch.cat([brows.posed, brows.plain])[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN] / 255
        read = network(patches.to(self.device))[:, 0].sigmoid().cpu()
        posed, plain = read.tensor_split([len(brows.posed)])
        figures = {
            "development_correlation": torch.stack([posed, brows.frowns]).corrcoef()[0, 1].nan_to_num().item(),
            "development_plain_frown": plain.mean().item(),
        }
        return figures, make_grid(patches[read.argsort(descending=True)[:160]] * 2 - 1, 16)
