"""Where a picture shows a person."""

from torch import Tensor

from animator.models.graph import Graph
from animator.ops.sampling import crop

SEGMENTATION_SIZE = 256


def segment_person(picture: Tensor, view: Tensor, network: Graph) -> Tensor:
    """Return the (1, 1, 256, 256) probability that each pixel is a person, in the crop that the matrix `view` gives."""
    device = next(network.buffers()).device
    patch = crop(picture[None, ..., :3].contiguous(), view, SEGMENTATION_SIZE, SEGMENTATION_SIZE)
    probability: Tensor = network(patch.to(device))[0].cpu()
    return probability
