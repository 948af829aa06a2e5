"""Says what each pixel of a portrait is."""

from torch import Tensor, nn

from animator.models.blocks import UNet

CLASSES = 15
CHANNELS = 8  # colour, the person, two of drawn landmarks, and the place
STRIDE = 2  # of the answer
MULTIPLE = 32  # of the picture's sides


class ParserNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(CHANNELS, (16, 32, 64, 96, 128), (0, 0, 1, 1, 1))
        self.answer = nn.Conv2d(16, CLASSES + 1, 3, 1, 1)  # sixteen run faster than fifteen

    def forward(self, planes: Tensor) -> Tensor:
        """Logits, for planes from -1 to 1."""
        logits: Tensor = self.answer(self.body(planes))
        return logits[:, :CLASSES]
