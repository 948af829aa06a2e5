"""Teaches a small network to tell open, shut and hidden eyes apart.

Shut eyes come from photos named `..._closed` and from blinks in clips, where the eye that is tracked better vouches
for the other. Glasses and whatever hides an eye are drawn on.
"""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.face.fit import FaceFit
from animator.models.lids import HEIGHT, WIDTH, EyeClass, LidNetwork
from animator.ops.affine import pixel_centres
from animator.ops.curves import smoothstep
from animator.ops.tensors import channels_last, make_grid
from animator.tracking.lids import eye_patches
from animator.training.data.cameras import between, degraded, reframed
from animator.training.data.takes import Take
from animator.training.loop import Task

Eyes = tuple[Tensor, Tensor]  # uint8 patches with a margin, and whether each is shut

_MARGIN = 6  # pixels, which shifted patches may show
_OPEN_HEIGHT, _WINK = 0.03, 0.05  # eye spans: between lids that are surely apart, and between two eyes' heights
_BLINK, _NEARLY, _OPEN_SHARE = 0.12, 0.4, 0.42  # of a person's usual height: a blink's lower and higher eye; open
_HALF_SHUT = 0.65
_OPEN_FRAMES = 16  # from each clip
_OPEN, _SHUT, _HIDDEN = 52, 32, 12  # in a batch


def gather(root: Path, takes: list[Take]) -> Eyes:
    """Return the eyes whose state is beyond doubt."""
    patches, labels = [], []
    for take in takes:
        low, high = FaceFit.from_points(take.points).eye_heights.aminmax(dim=1)
        if take.is_clip:
            usual = high.quantile(0.8)
            shut = (low < _BLINK * usual) & (high < _NEARLY * usual)
            is_open = (low > _OPEN_SHARE * usual) & (low > _OPEN_HEIGHT)
            # Half-shut eyes are rare and teach the most, so all of them are kept.
            is_open &= (low < _HALF_SHUT * usual) | torch.isin(
                torch.arange(len(low)), take.spaced_indices(_OPEN_FRAMES)
            )
        else:
            is_named = take.name.endswith("_closed")
            shut, is_open = (high - low < _WINK) & is_named, (low > _OPEN_HEIGHT) & (not is_named)
        if len(chosen := (shut | is_open).nonzero()[:, 0]):
            eyes = eye_patches(take.pictures(chosen).contiguous(), take.points[chosen], _MARGIN)
            patches.append((eyes.flatten(0, 1) * 255).round().byte())
            labels.append(shut[chosen].repeat_interleave(2))
    if not labels or len(torch.cat(labels).unique()) < 2:
        raise AnimatorError(f"{root} needs open and shut eyes. Add clips with blinks, or photos named KEY_closed.")
    return torch.cat(patches), torch.cat(labels)


class LidsTask(Task):
    """Trains the network that corrects the tracker's lids."""

    network: LidNetwork
    learning_rate = 4e-3
    betas = (0.9, 0.99)
    weight_decay = 0.1

    def __init__(self, network: LidNetwork, training: Eyes, development: Eyes, device: torch.device) -> None:
        self.network, self.settings, self.device = network, {"kind": "lids"}, device
        self.training, self.development = training, development
        self._open, self._shut = ((training[1] == state).nonzero()[:, 0] for state in (False, True))
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses(self, step: int) -> dict[str, Tensor]:
        counts = (self._open, _OPEN), (self._shut, _SHUT), (self._open, _HIDDEN)
        patches = self.training[0][torch.cat([pool[torch.randint(len(pool), (count,))] for pool, count in counts])]
        truth = torch.tensor(list(EyeClass)).repeat_interleave(torch.tensor([_OPEN, _SHUT, _HIDDEN]))
        with torch.autocast("cpu", enabled=False):
            patches = reframed(patches / 255, _MARGIN, shift=1.5, turn=0.1, stretch=0.12)
            patches = degraded(_with_glasses(_with_fingers(patches, truth == EyeClass.HIDDEN)))
        logits = self.network(channels_last(patches.to(self.device)))
        return {"class": functional.cross_entropy(logits, truth.to(self.device), label_smoothing=0.01)}

    def evaluate(self, network: LidNetwork) -> tuple[dict[str, float], Tensor]:
        patches, shut = self.development[0][..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN] / 255, self.development[1]
        said = network(patches.to(self.device)).argmax(1).cpu()
        figures = {
            "development_shut_found": (said[shut] == EyeClass.SHUT).float().mean(),
            "development_false_shut": (said[~shut] == EyeClass.SHUT).float().mean(),
            "development_false_hidden": (said == EyeClass.HIDDEN).float().mean(),
        }
        wrong_first = (said != shut.long()).float().argsort(descending=True, stable=True)[:160]
        return {name: value.item() for name, value in figures.items()}, make_grid(patches[wrong_first] * 2 - 1, 16)


def _offsets(count: int, reach: float) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y from a random place near the patch's centre."""
    x, y = (pixel_centres(HEIGHT, WIDTH) - torch.tensor([WIDTH, HEIGHT]) / 2).unbind(2)
    return x - between(-reach, reach, count), y - between(-reach, reach, count)


def _with_fingers(patches: Tensor, hidden: Tensor) -> Tensor:
    """Lay ridges of skin or hair over the `hidden` eyes, and beside some of the others."""
    count, (x, y) = len(patches), _offsets(len(patches), 3)
    angle, width = between(0, 2 * torch.pi, count), between(2, 20, count)
    across = x * angle.cos() + y * angle.sin()
    ridges = (across * torch.pi / width + between(0, torch.pi, count)).sin().abs().sqrt()
    cheek = patches[:, :, -6:].mean((2, 3), keepdim=True)
    blotches = functional.interpolate(0.1 * torch.randn(count, 1, 5, 6), (HEIGHT, WIDTH), mode="bilinear")
    colours = cheek * (between(0.2, 1.9, count).clamp(max=1.2) + blotches) * (1 - between(0, 0.6, count) * (1 - ridges))
    edge = torch.where(hidden[:, None, None, None], between(-20, 0, count), between(10, 70, count))
    shadow = 1 - between(0, 0.6, count) * smoothstep(across - edge, -4, 0)
    return (patches * shadow).lerp(colours, smoothstep(across - edge, -0.7, 0.7))


def _with_glasses(patches: Tensor) -> Tensor:
    """Draw a rim and a reflection on half of them. Few of the shut eyes wear real ones."""
    count, (x, y) = len(patches), _offsets(len(patches), 6)
    worn, tall = between(0, 1, count) < 0.5, between(8, 17, count)
    outside = (((x / between(18, 26, count)).abs() ** 3 + (y / tall).abs() ** 3) ** (1 / 3) - 1) * tall
    rim = (between(0.5, 2.5, count) - outside.abs()).clamp(0, 1)
    x, y = _offsets(count, 14)
    glare = (1.5 - torch.hypot(x / between(1, 9, count), y / between(1, 6, count))).clamp(0, 1)
    patches = patches.lerp(between(0.7, 1, count, 3), worn * glare * between(-0.3, 0.7, count).clamp(min=0))
    return patches.lerp(between(0, 1, count) ** 3 * between(0.7, 1, count, 3), worn * rim)
