"""Teaches the C-VAE to paint the inside of a mouth."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import mouth_patch
from animator.face.mouth_patch import WIDTH
from animator.models.cvae import CVAE
from animator.ops.tensors import channels_last, make_grid
from animator.rendering import mouth_planes
from animator.training.data.mouth_data import CLIP, FINE, PHOTO, Lessons, Mouths, draw
from animator.training.data.prefetch import endless_batches
from animator.training.losses import VggLoss
from animator.training.tasks.painter_task import PainterTask

_COUNTS = {FINE: 5, PHOTO: 3, CLIP: 2}  # in a batch
_HELD_OUT = 48  # of each kind
_ROWS, _COLUMNS = 40, 72  # of the windows that the loss networks see
_GAN_START = 1500  # steps into a new network's training
_WEIGHTS = {"pixels": 1.5, "fine": 3.0, "opacity": 3.0, "perceptual": 1.5, "divergence": 0.001, "generator_loss": 0.6}


class MouthTask(PainterTask):
    """Restores a mouth from a stranger's poor view of it, given the lips around it."""

    learning_rate = 8e-4

    def __init__(
        self,
        network: CVAE,
        perceptual: VggLoss,
        training: Mouths,
        development: Mouths,
        device: torch.device,
        *,
        is_new: bool,
    ) -> None:
        super().__init__(network, perceptual, device, _GAN_START * is_new)
        self._supplies = [
            endless_batches(partial(draw, training, device, kind=kind), count * self.scale, device)
            for kind, count in _COUNTS.items()
        ]
        self.held_out = Lessons.join([draw(development, device, _HELD_OUT, kind=kind) for kind in _COUNTS])
        if is_new:
            lips = torch.cat([draw(training, device, 512, kind=kind).lips for kind in (PHOTO, CLIP)])
            network.prior.cluster(mouth_patch.shape_vector(lips))

    def losses(self, step: int) -> dict[str, Tensor]:
        """Return the weighted terms for a fresh batch of photos and clip frames."""
        lessons = Lessons.join(list(map(next, self._supplies)))
        fine, photos = _COUNTS[FINE] * self.scale, (_COUNTS[FINE] + _COUNTS[PHOTO]) * self.scale
        made, real, opacity, gains, divergence = _paint(self.network, lessons, noise=1)
        mask = lessons.opacity
        # Clips are soft, so only their broad tones count, or the network would learn to blur.
        sharp, soft = (made - real)[:photos], functional.avg_pool2d((made - real)[photos:], 4)
        planes = torch.cat([made, real, mask], 1)
        large = functional.interpolate(planes[:fine], scale_factor=2, mode="bilinear")
        made_large, real_large, mask_large = large.split(3, 1)
        made_large = made_large * (1 + (gains[:fine] - 1) * mask_large)
        real_large = real_large * (1 + (lessons.fine[:fine] - 1) * mask_large)
        losses = {
            "pixels": 2 * (sharp.abs().sum() + 16 * soft.abs().sum()) / (3 * mask.sum()),
            "fine": ((gains - lessons.fine)[:fine].abs() * mask_large).sum() / mask_large.sum(),
            "opacity": (opacity - mask).square().sum() / mask.sum(),
            "divergence": divergence,
        }
        # Some fine photos are judged close up, for their edges, and the rest whole, for their rows of teeth.
        close = 3 * self.scale
        windows = _windows(torch.cat([made_large, real_large, mask_large], 1)[:close]), _windows(planes[close:photos])
        made, real, mask = torch.cat(windows).split(3, 1)
        made, real = channels_last(made * 2 - 1), channels_last(real.detach() * 2 - 1)
        losses |= {"perceptual": self.perceptual(made, real)} | self.adversarial_terms(step, made, real, mask.detach())
        return {name: loss * _WEIGHTS.get(name, 1) for name, loss in losses.items()}

    def evaluate(self, network: CVAE) -> tuple[dict[str, float], Tensor]:
        """Return metrics on held-out mouths, and a sheet of sources, guides, results and true pictures."""
        made, real = _paint(network, self.held_out, noise=0)[:2]
        errors = (made - real).abs().mean((1, 2, 3)) / self.held_out.opacity.mean((1, 2, 3))
        figures = {
            "development_photos_l1": errors[:-_HELD_OUT].mean().item(),
            "development_clips_l1": errors[-_HELD_OUT:].mean().item(),
            "development_perceptual": self.perceptual(made * 2 - 1, real * 2 - 1).item(),
        }
        guides = self.held_out.structure[:, -3:-2].expand_as(made).div(4).add(0.5)
        return figures, make_grid(torch.cat([self.held_out.source, guides, made, real], 3)[::4] * 2 - 1, 3).cpu()


def _windows(planes: Tensor) -> Tensor:
    """A part of each patch, from its upper teeth or somewhat lower. Most of a patch is never painted."""
    zoom, parts = planes.shape[3] // WIDTH, []
    for patch, (down, across) in zip(planes, torch.rand(len(planes), 2).tolist(), strict=True):
        painted = patch[-1].amax(1).gt(0.5).nonzero()[:, 0].tolist() or [0]
        top = min(max(painted[0] - 3, 0) + int(down**2 * max(len(painted) + 6 - _ROWS, 0)), patch.shape[1] - _ROWS)
        left = (zoom * WIDTH - _COLUMNS) // 2 + int((across - 0.5) * 16 * zoom**2)
        parts.append(patch[:, top : top + _ROWS, left : left + _COLUMNS])
    return torch.stack(parts)


def _paint(network: CVAE, lessons: Lessons, *, noise: float) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    mean, log_variance = network.encode(channels_last(mouth_planes.appearance(lessons.source)))
    output = network.decode(
        channels_last(lessons.structure), mean + noise * torch.randn_like(mean) * (log_variance / 2).exp()
    )
    colours, opacity, gains = mouth_planes.unpacked(output, lessons.structure)
    made, real = lessons.warped.lerp(colours, opacity), lessons.warped.lerp(lessons.truth, lessons.opacity)
    return made, real, opacity, gains, network.divergence(mean, log_variance, mouth_patch.shape_vector(lessons.lips))
