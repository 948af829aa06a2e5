"""Convolution for networks of many small layers."""

import torch
from torch import Tensor
from torch.nn import functional


def convolve(planes: Tensor, weight: Tensor, bias: Tensor, *, stride: int, padding: int, groups: int) -> Tensor:
    """Return what `conv2d` does, but without cuDNN on a GPU."""
    if not planes.is_cuda:
        return functional.conv2d(planes, weight, bias, stride, padding, 1, groups)
    # cuDNN spends seconds planning these many small layers, and again for each thread and each size of batch.
    if groups > 1:
        shape = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups
        return torch._convolution(planes, weight, bias, *shape, False, False, cudnn_enabled=False, allow_tf32=False)
    if padding:
        planes = functional.pad(planes, (padding,) * 4)
    patches = planes.unfold(2, weight.shape[2], stride).unfold(3, weight.shape[3], stride).permute(0, 2, 3, 1, 4, 5)
    return functional.linear(patches.flatten(3), weight.flatten(1), bias).permute(0, 3, 1, 2)
