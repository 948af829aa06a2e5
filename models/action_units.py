"""The action-unit network: an ensemble of four small regressors on one aligned face."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

UNIT_COUNT = 17
HEIGHT, WIDTH = 114, 98  # 14 by 12 cells, and the pixel around them that gradients need
GEOMETRY_SIZE = 478 * 2 + 3
HEADS = 3  # the score; then, for training only, how the labels of photos and of mirrored faces depart from it

_CELL = 8
_CELLS = (HEIGHT // _CELL) * (WIDTH // _CELL)
_DIRECTIONS = 18
_HISTOGRAM_SIZE = _DIRECTIONS + _DIRECTIONS // 2
_OUTPUTS = HEADS * UNIT_COUNT
_OUTPUT_SCALES = (0.1, 0.1, 0.03, 1.0)  # Adam moves a wide layer's output in proportion to its width
_ENSEMBLE_WEIGHTS = (0.21, 0.21, 0.43, 0.15)  # the linear member holds up best on new people


def gradient_histograms(faces: Tensor) -> Tensor:
    """Return (count, 27, 14, 12) HOG features of grey faces: signed and unsigned, over the local contrast."""
    across, down = faces[:, 0, 1:-1, 2:] - faces[:, 0, 1:-1, :-2], faces[:, 0, 2:, 1:-1] - faces[:, 0, :-2, 1:-1]
    directions = (torch.atan2(down, across) * (_DIRECTIONS / math.tau) + _DIRECTIONS).round().long() % _DIRECTIONS
    rows, columns = (torch.arange(size, device=faces.device) // (_CELL // 2) for size in across.shape[1:])
    grid = (len(rows) // (_CELL // 2), len(columns) // (_CELL // 2))
    bins = (rows[:, None] * grid[1] + columns) * _DIRECTIONS + directions
    halves = faces.new_zeros(len(faces), math.prod(grid) * _DIRECTIONS)
    halves.scatter_add_(1, bins.flatten(1), torch.hypot(across, down).flatten(1))
    taper = faces.new_tensor([1, 3, 3, 1]) / 8  # cells overlap, so an edge that crosses a border causes no jump
    window = taper.outer(taper).expand(_DIRECTIONS, 1, -1, -1)
    planes = halves.view(len(faces), *grid, _DIRECTIONS).permute(0, 3, 1, 2)
    signed = functional.conv2d(planes, window, stride=2, padding=1, groups=_DIRECTIONS)
    unsigned = torch.add(*signed.chunk(2, 1))
    energy = functional.avg_pool2d(unsigned.square().sum(1, keepdim=True), 3, 1, 1, count_include_pad=False)
    return (torch.cat([signed, unsigned], 1) * (4 * energy + 2e-5).rsqrt()).clamp(max=0.2)


def _standardised(faces: Tensor) -> Tensor:
    middle = faces[..., 16:-24:2, 20:-20:2]  # seldom reaches the black around the face
    level, contrast = middle.mean((2, 3), keepdim=True), middle.std((2, 3), keepdim=True)
    return ((faces[..., 1:-1, 1:-1] - level) / (contrast + 0.01)).clamp(-4, 4)


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _head(inputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Dropout(dropout), nn.Linear(inputs, _OUTPUTS))


class ActionUnitNetwork(nn.Module):
    """Scores action units with four regressors, which are trained apart so that their errors differ."""

    template: Tensor  # (478, 3) the face that others are aligned to, in patch pixels
    rest_quantiles: Tensor  # (17,) where a video's rest face lies among its scores
    gains: Tensor  # (17,) undo regression's pull toward the mean

    def __init__(self) -> None:
        super().__init__()
        self.pixels = nn.Sequential(
            nn.PixelUnshuffle(2),
            *(_layer(4, 32, 2), _layer(32, 32), _layer(32, 64, 2), _layer(64, 64), _layer(64, 96, 2), _layer(96, 64)),
            _head(64 * _CELLS // 4, 0.2),
        )
        self.edges = nn.Sequential(
            _layer(_HISTOGRAM_SIZE, 64), _layer(64, 64), _layer(64, 64, 2), _head(64 * _CELLS // 4, 0.3)
        )
        self.linear_edges = nn.Sequential(nn.BatchNorm2d(_HISTOGRAM_SIZE), _head(_HISTOGRAM_SIZE * _CELLS, 0.2))
        self.geometry = nn.Sequential(
            *(nn.BatchNorm1d(GEOMETRY_SIZE), nn.Dropout(0.1), nn.Linear(GEOMETRY_SIZE, 128), nn.GELU()),
            *(nn.Linear(128, 128), nn.GELU(), _head(128, 0.1)),
        )
        self.register_buffer("template", torch.zeros(478, 3))
        self.register_buffer("rest_quantiles", torch.zeros(UNIT_COUNT))
        self.register_buffer("gains", torch.ones(UNIT_COUNT))

    def member_scores(self, faces: Tensor, geometry: Tensor) -> Tensor:
        """Return (count, 4, HEADS, 17) scores for grey (count, 1, HEIGHT, WIDTH) faces from 0 to 1."""
        with torch.autocast(faces.device.type, enabled=False):
            histograms = gradient_histograms(faces).contiguous(memory_format=torch.channels_last)
        outputs = [
            self.pixels(_standardised(faces).contiguous(memory_format=torch.channels_last)),
            self.edges(histograms),
            self.linear_edges(histograms),
            self.geometry(geometry),
        ]
        scaled = [output.float() * scale for output, scale in zip(outputs, _OUTPUT_SCALES, strict=True)]
        return torch.stack(scaled, 1).view(len(faces), -1, HEADS, UNIT_COUNT)

    def forward(self, faces: Tensor, geometry: Tensor) -> Tensor:
        """Return (count, 17) scores, which become intensities once the rest face's are subtracted."""
        return faces.new_tensor(_ENSEMBLE_WEIGHTS) @ self.member_scores(faces, geometry)[:, :, 0]
