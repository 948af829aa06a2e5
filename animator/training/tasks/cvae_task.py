"""Teaches the C-VAE to draw a whole picture from an appearance and a boundary map."""

from dataclasses import replace

import torch
from torch import Tensor

from animator.models.cvae import CVAE, CVAEConfig, LandmarkScheme
from animator.ops.tensors import channels_last, make_grid
from animator.rendering.boundary import FACE, BoundaryMapper, average_shape, used_points
from animator.training.data.cvae_data import AlignedPictures, CVAEExamples, draw, varied_faces
from animator.training.data.prefetch import endless_batches
from animator.training.data.takes import Take
from animator.training.losses import VggLoss
from animator.training.tasks.painter_task import PainterTask

_BATCH, _JUDGED, _HELD_OUT = 10, 4, 192  # only the judged go through the loss networks, which cost most
_WINDOW = 0.75  # of a picture's side: what VGG sees, in a new place at each step
_SPREAD_SAMPLES = 768  # pictures from which the codes' covariance is estimated
_BACKGROUND_WEIGHT = 0.3  # how much an error outside the landmarks counts
_DISCRIMINATOR_STARTS = 5000  # steps into a new network's training
_WEIGHTS = {"pixels": 3.0, "perceptual": 1.0, "divergence": 0.005, "generator_loss": 0.06}


def untrained(preset: CVAEConfig, scheme: LandmarkScheme, takes: list[Take]) -> CVAE:
    """Return a new C-VAE whose template and prior fit the takes' shapes."""
    used = used_points(scheme)
    network = CVAE(replace(preset, scheme=scheme, shape_size=2 * len(used)))
    points = torch.cat([take.points[:1] for take in takes])
    # In half precision already, so that it is the same once shipped.
    network.template.copy_(average_shape(points[:, used, :2]).half())
    network.prior.cluster(BoundaryMapper(network).place(points)[1].flatten(1))
    return network


class CVAETask(PainterTask):
    """Trains the whole-picture C-VAE with L1, VGG, KL and adversarial losses."""

    learning_rate = 7e-4

    def __init__(
        self,
        network: CVAE,
        perceptual: VggLoss,
        training: AlignedPictures,
        development: AlignedPictures,
        device: torch.device,
        *,
        is_new: bool,
    ) -> None:
        super().__init__(network, perceptual, device, _DISCRIMINATOR_STARTS * is_new)
        self.training, self.held_out = training, draw(development, device, _HELD_OUT)
        self._batches = endless_batches(self._draw, _BATCH * self.scale, device)

    def _draw(self, count: int) -> CVAEExamples:
        examples = draw(self.training, self.device, count)
        return varied_faces(examples, self.network.template) if self.network.config.scheme == FACE else examples

    def losses(self, step: int) -> dict[str, Tensor]:
        """Return the weighted terms for a fresh batch."""
        examples, judged = next(self._batches), _JUDGED * self.scale
        made, divergence = self.generate(self.network, examples, noise=1)
        real, counted = channels_last(examples.truth), examples.hull.clamp(min=_BACKGROUND_WEIGHT)
        side = int(_WINDOW * real.shape[2])
        top, left = torch.randint(real.shape[2] - side + 1, (2,)).tolist()
        windows = (each[:judged, :, top : top + side, left : left + side] for each in (real.lerp(made, counted), real))
        losses = {
            "pixels": ((made - real).abs() * counted).mean(),
            "perceptual": self.perceptual(*map(channels_last, windows)),
            "divergence": divergence,
        }
        losses |= self.adversarial_terms(step, made[:judged], real[:judged], examples.hull[:judged])
        return {name: loss * _WEIGHTS.get(name, 1) for name, loss in losses.items()}

    def generate(self, network: CVAE, examples: CVAEExamples, *, noise: float) -> tuple[Tensor, Tensor]:
        """Return the reconstructions and the KL term. `noise` is 1 to sample the posterior, 0 for its mean."""
        mean, log_variance = network.encode(channels_last(examples.appearance))
        code = mean + noise * torch.randn_like(mean) * (log_variance / 2).exp()
        made = network.decode(channels_last(examples.boundary), code)
        return made, network.divergence(mean, log_variance, examples.shape.flatten(1))

    def evaluate(self, network: CVAE) -> tuple[dict[str, float], Tensor]:
        """Return metrics and a sample sheet, and refit the codes' covariance, which sampling draws from."""
        known = draw(self.training, self.device, _SPREAD_SAMPLES * self.scale)
        network.prior.fit_spread(network.encode(channels_last(known.appearance))[0], known.shape.flatten(1))
        self.network.prior.spread.copy_(network.prior.spread)
        examples = self.held_out
        made, divergence = self.generate(network, examples, noise=0)
        error = ((made - examples.truth).abs() * examples.hull).mean() / examples.hull.mean() / 2
        pairs = zip(
            *(each.split(_BATCH) for each in (examples.truth.lerp(made, examples.hull), examples.truth)), strict=True
        )
        figures = {
            "development_l1": error.item(),
            "development_perceptual": torch.stack([self.perceptual(*pair) for pair in pairs]).mean().item(),
            "development_divergence": divergence.item(),
        }
        shown = examples[:10]
        noise = torch.randn(len(shown), network.config.code_size, device=self.device)
        sampled = network.decode(shown.boundary, network.prior.sample(shown.shape.flatten(1), noise))
        rows = torch.cat([shown.truth, shown.boundary * 2 - 1, made[: len(shown)], sampled])
        return figures, make_grid(rows, len(shown)).cpu()
