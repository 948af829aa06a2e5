"""The Fréchet distance between two sets of pictures."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.training.losses import PerceptualLoss


def frechet_distance(perceptual: PerceptualLoss, first: Tensor, second: Tensor, side: int) -> float:
    """Between ResNet-18's second-stage features at this size, with each place in a picture as a sample."""
    features = (perceptual.features(functional.adaptive_avg_pool2d(each, side))[-1] for each in (first, second))
    samples = [each.transpose(0, 1).flatten(1).double().cpu() for each in features]
    means, spreads = [each.mean(1) for each in samples], [each.cov() for each in samples]
    shared = torch.linalg.eigvals(spreads[0] @ spreads[1]).real.clamp(min=0).sqrt().sum()
    return float((means[0] - means[1]).square().sum() + spreads[0].trace() + spreads[1].trace() - 2 * shared)
