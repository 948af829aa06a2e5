"""Converts colours for a video encoder, on any device. The result has half the bytes to download."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.tensors import constant_on

_LUMA = torch.tensor([0.2126, 0.7152, 0.0722])  # BT.709
_BLUE, _RED = ((torch.eye(3)[channel] - _LUMA) / (2 - 2 * _LUMA[channel]) for channel in (2, 0))
_MATRIX = torch.stack([_LUMA * 219, _BLUE * 224, _RED * 224]) / 255  # the limited range
_OFFSETS = torch.tensor([16, 128, 128]) + 0.5  # the half rounds, as a copy to bytes truncates


def to_yuv420(pictures: Tensor) -> Tensor:
    """Return uint8 (count, H, W, 3) pictures as `YuvFrames` holds them. An odd side repeats its last pixels."""
    colours, (count, height, width, _) = pictures.float(), pictures.shape
    if height % 2 or width % 2:
        height, width = height + height % 2, width + width % 2
        padding = 0, width - colours.shape[2], 0, height - colours.shape[1]
        colours = functional.pad(colours.permute(0, 3, 1, 2), padding, "replicate").permute(0, 2, 3, 1)
    yuv = functional.linear(colours, *(constant_on(each, colours.device) for each in (_MATRIX, _OFFSETS)))
    planes = pictures.new_empty((count, height * 3 // 2, width))
    planes[:, :height] = yuv[..., 0]
    chroma = planes[:, height:].view(count, 2, height // 2, width // 2)
    chroma.copy_(functional.avg_pool2d(yuv.permute(0, 3, 1, 2), 2)[:, 1:])
    return planes
