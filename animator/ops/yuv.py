"""Converts colours for a video encoder, on any device. The result has half the bytes to download."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops import pixel_loops
from animator.ops.cores import map_frames
from animator.ops.tensors import constant_on

_LUMA = torch.tensor([0.2126, 0.7152, 0.0722])  # BT.709
_BLUE, _RED = ((torch.eye(3)[channel] - _LUMA) / (2 - 2 * _LUMA[channel]) for channel in (2, 0))
_MATRIX = torch.stack([_LUMA * 219, _BLUE * 224, _RED * 224]) / 255  # the limited range
_OFFSETS = torch.tensor([16, 128, 128]) + 0.5  # the half rounds, as a copy to bytes truncates


def to_yuv420(pictures: Tensor) -> Tensor:
    """Return uint8 (count, H, W, 3) pictures as `YuvFrames` holds them. An odd side repeats its last pixels."""
    count, height, width, _ = pictures.shape
    if height % 2:
        pictures, height = torch.cat([pictures, pictures[:, -1:]], 1), height + 1
    if width % 2:
        pictures, width = torch.cat([pictures, pictures[:, :, -1:]], 2), width + 1
    planes = pictures.new_empty((count, height * 3 // 2, width))
    luma, chroma = planes[:, :height], planes[:, height:].view(count, 2, height // 2, width // 2)
    if pictures.is_cpu:
        parts = pictures.contiguous().flatten(2).numpy(), luma.numpy(), chroma.numpy()
        map_frames(lambda rgb, *yuv: pixel_loops.to_yuv420(rgb, _MATRIX.numpy(), _OFFSETS.numpy(), *yuv), *parts)
        return planes
    yuv = functional.linear(pictures.float(), *(constant_on(each, pictures.device) for each in (_MATRIX, _OFFSETS)))
    luma.copy_(yuv[..., 0])
    chroma.copy_(functional.avg_pool2d(yuv.permute(0, 3, 1, 2), 2)[:, 1:])
    return planes
