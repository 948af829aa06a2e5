"""Teaches the C-VAE to paint the inside of a mouth."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.cvae import CVAE
from animator.rendering import mouth_patch
from animator.sampling import dense, tiled
from animator.training.losses import Perceptual
from animator.training.mouth_data import Examples, Mouths, draw
from animator.training.painter_task import PainterTask

_PHOTOS, _CLIP_FRAMES = 11, 5  # in a batch
_HELD_OUT_PHOTOS, _HELD_OUT_CLIP_FRAMES = 96, 192
_CRITIC_STARTS = 1500  # steps into a new network's training
_WEIGHTS = {"pixels": 1.0, "perceptual": 1.5, "divergence": 0.001, "fooling": 0.25}


class MouthTask(PainterTask):
    learning_rate = 8e-4

    def __init__(
        self,
        network: CVAE,
        perceptual: Perceptual,
        training: Mouths,
        development: Mouths,
        device: torch.device,
        *,
        is_new: bool,
    ) -> None:
        super().__init__(network, perceptual, device, _CRITIC_STARTS * is_new)
        self.training = training
        self.held_out = draw(development, _HELD_OUT_PHOTOS, _HELD_OUT_CLIP_FRAMES).map(lambda tensor: tensor.to(device))
        if is_new:
            network.prior.cluster(mouth_patch.shape_vector(draw(training, 512, 512).lips))

    def losses(self, step: int) -> dict[str, Tensor]:
        with torch.autocast("cpu", enabled=False):
            examples = draw(self.training, _PHOTOS, _CLIP_FRAMES).map(lambda tensor: tensor.to(self.device))
        made, real, mask, divergence = _paint(self.network, examples, noise=1)
        # Only the rows that hold mouths go through the loss networks.
        rows = slice(4, max(int(mask.amax((0, 1, 3)).nonzero().max()) + 5, 36) // 8 * 8 + 4)
        made, real, truth, mask = (dense(each[:, :, rows]) for each in (made, real, examples.truth * 2 - 1, mask))
        # Clips are soft, so only their broad tones count, or the network would learn to blur whatever was warped.
        sharp, soft = (made - real)[:_PHOTOS], functional.avg_pool2d((made - real)[_PHOTOS:], 4)
        losses = {
            "pixels": (sharp.abs().sum() + 16 * soft.abs().sum()) / (3 * mask.sum()),
            "perceptual": self.perceptual(made[:_PHOTOS], real[:_PHOTOS]),
            "divergence": divergence,
        }
        losses |= self.judged(step, made[:_PHOTOS], truth[:_PHOTOS], mask[:_PHOTOS])
        return {name: loss * _WEIGHTS.get(name, 1) for name, loss in losses.items()}

    def evaluate(self, network: CVAE) -> tuple[dict[str, float], Tensor]:
        made, real, mask, _ = _paint(network, self.held_out, noise=0)
        errors = (made - real).abs().mean((1, 2, 3)) / mask.mean((1, 2, 3)) / 2
        figures = {
            "development_photos_l1": errors[:_HELD_OUT_PHOTOS].mean().item(),
            "development_clips_l1": errors[_HELD_OUT_PHOTOS:].mean().item(),
            "development_perceptual": self.perceptual(made, real).item(),
        }
        triples = torch.cat([self.held_out.source * 2 - 1, made, real], 3)[_HELD_OUT_PHOTOS - 28 :][:40]
        return figures, tiled(triples, 4).cpu()


def _paint(network: CVAE, examples: Examples, *, noise: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    reference = mouth_patch.reference(examples.source, examples.visible)
    tones = mouth_patch.measured_tones(examples.truth, examples.lips)
    structure, mask = mouth_patch.structure(examples.guide, examples.lips, reference, tones)
    mean, log_variance = network.encode(dense(mouth_patch.appearance(examples.source)))
    painted = network.decode(structure, mean + noise * torch.randn_like(mean) * (log_variance / 2).exp())
    guide = examples.guide * 2 - 1
    divergence = network.divergence(mean, log_variance, mouth_patch.shape_vector(examples.lips))
    return guide.lerp(painted, mask), guide.lerp(examples.truth * 2 - 1, mask), mask, divergence
