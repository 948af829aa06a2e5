"""Where a picture shows a person."""

from torch import Tensor

from animator.models.graph import Graph
from animator.ops.sampling import crop

SEGMENTATION_SIZE = 256


def segment_person(picture: Tensor, view: Tensor, network: Graph) -> Tensor:
    """(1, 1, SIZE, SIZE): how likely each pixel of a view is to be part of a person."""
    device = next(network.buffers()).device
    likely: Tensor = network(
        crop(picture[None, ..., :3].contiguous(), view, SEGMENTATION_SIZE, SEGMENTATION_SIZE).to(device)
    )[0].cpu()
    return likely
