"""Teaches the C-VAE to paint the inside of a mouth."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.cvae import CVAE
from animator.ops.tensors import channels_last, make_grid
from animator.rendering import mouth_patch
from animator.rendering.mouth_patch import HEIGHT
from animator.training.data.mouth_data import MouthExamples, Mouths, draw
from animator.training.data.prefetch import endless_batches
from animator.training.losses import PerceptualLoss
from animator.training.tasks.painter_task import PainterTask

_PHOTOS, _CLIP_FRAMES = 11, 5  # in a batch
_HELD_OUT_PHOTOS, _HELD_OUT_CLIP_FRAMES = 96, 192
_CRITIC_STARTS = 1500  # steps into a new network's training
_WEIGHTS = {"pixels": 1.0, "perceptual": 1.5, "divergence": 0.001, "generator_loss": 0.25}


class MouthTask(PainterTask):
    """Trains the mouth's C-VAE with L1, perceptual, KL and adversarial losses."""

    learning_rate = 8e-4

    def __init__(
        self,
        network: CVAE,
        perceptual: PerceptualLoss,
        training: Mouths,
        development: Mouths,
        device: torch.device,
        *,
        is_new: bool,
    ) -> None:
        super().__init__(network, perceptual, device, _CRITIC_STARTS * is_new)
        photos, clips = (partial(draw, training, device, from_clips=each) for each in (False, True))
        self._supplies = (
            endless_batches(photos, _PHOTOS * self.scale, device),
            endless_batches(clips, _CLIP_FRAMES * self.scale, device),
        )
        held_out = ((_HELD_OUT_PHOTOS, False), (_HELD_OUT_CLIP_FRAMES, True))
        self.held_out = MouthExamples.join(
            [draw(development, device, count, from_clips=kind) for count, kind in held_out]
        )
        if is_new:
            network.prior.cluster(mouth_patch.shape_vector(MouthExamples.join([photos(512), clips(512)]).lips))

    def losses(self, step: int) -> dict[str, Tensor]:
        """Return the weighted terms for a fresh batch of photos and clip frames."""
        examples, photos = MouthExamples.join(list(map(next, self._supplies))), _PHOTOS * self.scale
        made, real, mask, divergence = _paint(self.network, examples, noise=1)
        # Only the rows that hold mouths go through the loss networks. In a large batch that is all of them.
        lowest = HEIGHT if self.scale > 1 else int(mask.amax((0, 1, 3)).nonzero().max())
        rows = slice(4, max(lowest + 5, 36) // 8 * 8 + 4)
        made, real, truth, mask = (
            channels_last(each[:, :, rows]) for each in (made, real, examples.truth * 2 - 1, mask)
        )
        # Clips are soft, so only their broad tones count, or the network would learn to blur whatever was warped.
        sharp, soft = (made - real)[:photos], functional.avg_pool2d((made - real)[photos:], 4)
        losses = {
            "pixels": (sharp.abs().sum() + 16 * soft.abs().sum()) / (3 * mask.sum()),
            "perceptual": self.perceptual(made[:photos], real[:photos]),
            "divergence": divergence,
        }
        losses |= self.adversarial_terms(step, made[:photos], truth[:photos], mask[:photos])
        return {name: loss * _WEIGHTS.get(name, 1) for name, loss in losses.items()}

    def evaluate(self, network: CVAE) -> tuple[dict[str, float], Tensor]:
        """Return metrics on held-out mouths, and a sheet of sources, results and true pictures."""
        made, real, mask, _ = _paint(network, self.held_out, noise=0)
        errors = (made - real).abs().mean((1, 2, 3)) / mask.mean((1, 2, 3)) / 2
        figures = {
            "development_photos_l1": errors[:_HELD_OUT_PHOTOS].mean().item(),
            "development_clips_l1": errors[_HELD_OUT_PHOTOS:].mean().item(),
            "development_perceptual": self.perceptual(made, real).item(),
        }
        triples = torch.cat([self.held_out.source * 2 - 1, made, real], 3)[_HELD_OUT_PHOTOS - 28 :][:40]
        return figures, make_grid(triples, 4).cpu()


def _paint(network: CVAE, examples: MouthExamples, *, noise: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    reference = mouth_patch.reference(examples.source, examples.visible)
    with torch.autocast(reference.device.type, enabled=False):
        structure, mask = mouth_patch.structure(examples.guide, examples.lips, reference, examples.tones)
    mean, log_variance = network.encode(channels_last(mouth_patch.appearance(examples.source)))
    painted = network.decode(structure, mean + noise * torch.randn_like(mean) * (log_variance / 2).exp())
    guide = examples.guide * 2 - 1
    divergence = network.divergence(mean, log_variance, mouth_patch.shape_vector(examples.lips))
    return guide.lerp(painted, mask), guide.lerp(examples.truth * 2 - 1, mask), mask, divergence
