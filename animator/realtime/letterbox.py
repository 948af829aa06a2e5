"""Pictures placed in a black frame of another size."""

from torch import Tensor
from torch.nn import functional

from animator.ops.sampling import resize


def letterboxed(picture: Tensor, width: int, height: int) -> Tensor:
    """Scale the whole picture to fit the frame, and centre it there."""
    own_height, own_width = picture.shape[:2]
    zoom = min(width / own_width, height / own_height)
    return centred(resize(picture, round(own_width * zoom), round(own_height * zoom)), width, height)


def centred(picture: Tensor, width: int, height: int) -> Tensor:
    """Put the picture, unscaled, in the middle of the frame."""
    across, down = width - picture.shape[1], height - picture.shape[0]
    return functional.pad(picture, (0, 0, across // 2, across - across // 2, down // 2, down - down // 2))
