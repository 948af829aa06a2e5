"""The face parsing network."""

from torch import Tensor, nn

from animator.models.blocks import UNet

CLASSES = 15
CHANNELS = 8  # colour, the person, two of drawn landmarks, and the place
STRIDE = 2  # input pixels to an output pixel
MULTIPLE = 32  # of the picture's sides


class ParserNetwork(nn.Module):
    """A U-Net that classifies each pixel of a portrait."""

    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(CHANNELS, (16, 32, 64, 96, 128), (0, 0, 1, 1, 1))
        self.answer = nn.Conv2d(16, CLASSES + 1, 3, 1, 1)  # sixteen run faster than fifteen

    def forward(self, planes: Tensor) -> Tensor:
        """Return (count, CLASSES, H / 2, W / 2) logits for (count, CHANNELS, H, W) planes from -1 to 1."""
        logits: Tensor = self.answer(self.body(planes))
        return logits[:, :CLASSES]
