"""Teaches a small network to find the edges of the lips, from portraits with label maps.

Few of those press or purse their lips, so each is reshaped: lips are thinned, and mouths narrowed.
"""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import mouth_patch
from animator.face.mouth_patch import HEIGHT, WIDTH
from animator.face.openings import Opening
from animator.models.lips import COLUMN_STEP, ROW_STEP, LipNetwork
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.sampling import crop, sample
from animator.ops.tensors import channels_last, make_grid
from animator.remixing.classes import Label
from animator.training.data.cameras import between, degraded
from animator.training.data.parsing import ParsedPortrait
from animator.training.loop import Task

# uint8 patches with a margin; then (count, EDGES, 1, columns) heights of the labelled edges, and of the tracked ones
Lips = tuple[Tensor, Tensor, Tensor]

_MARGIN = 16  # pixels, which reshaped patches may show
_PARTS = torch.tensor([Label.UPPER_LIP, Label.TEETH, Label.LOWER_LIP])
_BATCH = 32
_BESIDE = 0.1  # the weight of a column without lips
_MIDDLE = slice(8, 16)  # of the network's columns, which are scored


def gather(portraits: list[ParsedPortrait]) -> Lips:
    """Cut out each portrait's mouth, and measure its edges in every column."""
    patches, labelled, tracked = (torch.cat(each) for each in zip(*map(_measured, portraits), strict=True))
    return patches, labelled, tracked


def _measured(portrait: ParsedPortrait) -> Lips:
    matrix, size = mouth_patch.patch_matrices(portrait.points[None]), (HEIGHT + 2 * _MARGIN, WIDTH + 2 * _MARGIN)
    matrix[..., 2] -= matrix[..., :2].sum(2) * _MARGIN
    parts = crop((portrait.labels[None, ..., None] == _PARTS).byte() * 255, matrix, *size)[0]
    heights, rows = parts.sum(1), torch.arange(size[0])[:, None] + 0.5
    total = heights.sum(0)
    # Beyond the corners, all four edges go on level from the nearest column that has lips.
    nearest = ((torch.arange(size[1]) - torch.arange(size[1])[:, None]).abs() + size[1] * (total < 1)).argmin(1)
    middle = ((parts.sum(0) * rows).sum(0) / total.clamp(min=1))[nearest]
    edges = middle - total / 2 + functional.pad(heights.cumsum(0), (0, 0, 1, 0))
    inner, outer = (
        Opening.of(each, size[1]) for each in mouth_patch.lips_in_patch(portrait.points[None], matrix).unbind(1)
    )
    patch = (crop(portrait.picture[None], matrix, *size) * 255).round().byte()
    return patch, edges[None, :, None], torch.cat([outer.top, inner.top, inner.bottom, outer.bottom], 1)


class LipsTask(Task):
    """Trains the network that corrects the tracker's lips."""

    network: LipNetwork
    learning_rate = 6e-3
    betas = (0.9, 0.99)
    weight_decay = 0.05

    def __init__(self, network: LipNetwork, training: Lips, development: Lips, device: torch.device) -> None:
        self.network, self.settings, self.device = network, {"kind": "lips"}, device
        self.training, self.development = training, development
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        chosen = torch.randint(len(self.training[0]), (_BATCH,))
        with torch.autocast("cpu", enabled=False):
            patches, edges = _reshaped(self.training[0][chosen] / 255, self.training[1][chosen])
            patches, edges = degraded(_with_beards(patches, edges)), _by_column(edges).to(self.device)
        odds = self.network.logits(channels_last(patches.to(self.device))).log_softmax(2)
        rows = torch.arange(odds.shape[2], device=self.device)[:, None] + 0.5
        truth = (1 - (rows - edges / ROW_STEP).abs()).clamp(min=0)
        weights = (edges[:, -1:] - edges[:, :1]).clamp(_BESIDE, 1)
        return {"edges": -(truth * odds * weights).sum(2).mean()}

    def evaluate(self, network: LipNetwork) -> tuple[dict[str, float], Tensor]:
        inside = slice(_MARGIN, -_MARGIN)
        patches = self.development[0][..., inside, inside] / 255
        truth, tracked = (_by_column(each[..., inside])[:, :, 0] - _MARGIN for each in self.development[1:])
        read, figures = network(patches.to(self.device))[:, 0].cpu(), dict[str, float]()
        for name, edges in (("development", read), ("tracker", tracked)):
            upper, gap, lower = (edges - truth).diff(dim=1)[..., _MIDDLE].mean(2).abs().mean(0).tolist()
            figures |= {f"{name}_gap_error": gap, f"{name}_lip_error": (upper + lower) / 2}
        rows = (torch.arange(HEIGHT)[:, None] + 0.5 - read.repeat_interleave(COLUMN_STEP, 2)[:, :, None]).abs()
        marked = patches.lerp(torch.ones(()), (rows.amin(1, keepdim=True) < 0.5) / 2)
        return figures, make_grid(marked[:96] * 2 - 1, 12)


def _by_column(edges: Tensor) -> Tensor:
    return functional.avg_pool2d(edges, (1, COLUMN_STEP))


def _reshaped(patches: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Return patches without their margin and their edges, with other widths, gaps and thicknesses of lip."""
    count, (x, y) = len(patches), pixel_centres(HEIGHT, WIDTH).unbind(2)
    x = x[:1] - WIDTH / 2
    mirror = torch.where(between(0, 1, count) < 0.5, 1, -1)
    narrowing = between(-1, 1.2, count).clamp(min=-0.15) * 14 * (x / 14).tanh()
    columns = (x + narrowing) * mirror * between(0.9, 1.1, count) + between(-4, 4, count) + WIDTH / 2 + _MARGIN
    edges = sample(edges, torch.stack([columns, 0 * columns], -1)[:, 0])
    pressed = between(0, 4, count).clamp(0.15, 1)
    sizes = torch.cat([pressed, torch.ones_like(pressed), pressed], 1) * between(0.7, 1.35, count, 3)
    moved = functional.pad((edges.diff(dim=1) * sizes).cumsum(1), (0, 0, 0, 0, 1, 0))
    moved = moved - moved[:, 1:2] + edges[:, 1:2] - _MARGIN + between(-4, 4, count) + between(-0.1, 0.1, count) * x
    # Between two edges the rows are stretched evenly, and beyond the lips they are only shifted.
    within = ((y - moved[:, :-1]) / moved.diff(dim=1).clamp(min=1e-3)).clamp(0, 1)
    rows = edges[:, 0] + (within * edges.diff(dim=1)).sum(1) + y - y.clamp(moved[:, 0], moved[:, -1])
    return sample(patches, torch.stack([columns[:, 0].expand_as(rows), rows], -1)), moved


def _with_beards(patches: Tensor, edges: Tensor) -> Tensor:
    """Darken the skin around some mouths, and all but the teeth of others, as the portraits are mostly fair."""
    count, y = len(patches), torch.arange(HEIGHT)[:, None] + 0.5
    opening = smoothstep(torch.minimum(y - edges[:, 1:2], edges[:, 2:3] - y), -0.5, 0.5)
    beyond = torch.maximum(edges[:, :1] - y, y - edges[:, -1:] - between(1, 20, count))
    hairs = functional.interpolate(torch.rand(count, 1, HEIGHT // 4, WIDTH), (HEIGHT, WIDTH), mode="bilinear")
    beard = smoothstep(beyond + 3 * hairs, 0, 3) * (0.7 + 0.3 * hairs) * between(0.3, 0.9, count)
    dark = (1 - opening) * between(-1.2, 0.65, count).clamp(min=0)
    return patches * (1 - beard * (between(0, 1, count) < 0.15)) * (1 - dark)
