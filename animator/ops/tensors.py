"""Moving tensors between devices, layouts and types."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

_COMPARED_ROWS = 8  # enough to tell nearly all pictures apart at once
_FEW_CHANNELS = 4
_constants = WeakTensorKeyDictionary()


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device without waiting for the work that is queued there."""
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def constant_on(values: Tensor, device: torch.device) -> Tensor:
    """Return a tensor that never changes on a device. It is copied once, and kept there for as long as it lives."""
    if values.device == device:
        return values
    copies = _constants.setdefault(values, {})
    return copies[device] if device in copies else copies.setdefault(device, values.to(device))


def to_uint8(planes: Tensor) -> Tensor:
    """Round float (count, channels, H, W) planes from 0 to 255 to uint8 (count, H, W, channels) pictures."""
    return planes.round().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def channels_last(planes: Tensor) -> Tensor:
    """Return (count, channels, H, W) planes in the channels-last layout, in which convolutions are fastest."""
    if not (is_plain(planes) and planes.is_contiguous() and planes.shape[1] > _FEW_CHANNELS):
        return planes.contiguous(memory_format=torch.channels_last)
    pixels = planes.new_empty((len(planes), *planes.shape[2:], planes.shape[1]))
    for given, result in zip(planes.flatten(2).numpy(), pixels.flatten(1, 2).numpy(), strict=True):
        cv2.transpose(given, result)  # many times as fast as torch, for the mouth's planes
    return pixels.permute(0, 3, 1, 2)


def make_grid(planes: Tensor, columns: int) -> Tensor:
    """Tile (count, 3, H, W) pictures from -1 to 1 into one uint8 picture. A short last row ends in white."""
    planes = functional.pad(planes, (0, 0, 0, 0, 0, 0, 0, -len(planes) % columns), value=1)
    sheet = torch.cat([torch.cat(list(row), 2) for row in planes.split(columns)], 1)
    return to_uint8((sheet[None] + 1) * 127.5)[0]


def may_have_any(values: Tensor) -> bool:
    """Return whether any value is not 0; always True on a GPU, where asking would cost more than it saves."""
    return not values.is_cpu or bool(values.any())


def needed_runs(is_needed: Tensor, frames: Tensor) -> list[slice]:
    """Return the stretches of frames to work on. A GPU gets the whole batch or none, so that its shapes stay fixed."""
    if not frames.is_cpu:
        return [slice(None)] if is_needed.any() else []
    edges = functional.pad(is_needed.int(), (1, 1)).diff().nonzero().view(-1, 2)
    return [slice(*each) for each in edges.tolist()]


def chosen_frames(pictures: Tensor, is_chosen: Tensor) -> Tensor:
    """Return the pictures that a mask on the CPU picks, without waiting for their device."""
    if is_chosen.all():
        return pictures
    return pictures.index_select(0, to_device(is_chosen.nonzero()[:, 0], pictures.device))


def repeated_frames(pictures: Tensor) -> Tensor:
    """Return which pictures equal the one before. On a GPU none does, as asking would cost more than it saves."""
    repeats = torch.zeros(len(pictures), dtype=torch.bool)
    if pictures.is_cpu:
        rows = pictures[:, :: max(pictures.shape[1] // _COMPARED_ROWS, 1)].numpy()
        for index in np.flatnonzero((rows[1:] == rows[:-1]).all((1, 2, 3))) + 1:
            repeats[index] = torch.equal(pictures[index], pictures[index - 1])
    return repeats


def frames_at_once(frames: Tensor) -> int:
    """Return how many frames to process together: all on a GPU, and one on a CPU, so that it stays in the cache."""
    return 1 if frames.is_cpu else len(frames)


def is_plain(values: Tensor) -> bool:
    """Whether NumPy or numba can stand in for torch, which takes several times as long to start on a few numbers."""
    is_recorded = values.requires_grad or torch._C._is_tracing()
    return values.is_cpu and values.dtype == torch.float32 and not is_recorded


def is_cuda(device: torch.device) -> bool:
    """Whether the device is an NVIDIA card."""
    return device.type == "cuda"
