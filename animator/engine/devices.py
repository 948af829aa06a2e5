"""Which device and precision to use."""

from dataclasses import dataclass
from typing import Literal

import torch

from animator.errors import AnimatorError
from animator.options import Precision, check_choice

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype  # of the painting networks; tracking and geometry are always fp32

    def batch_size(self, width: int, height: int) -> int:
        """Fewer frames as they get larger, so that memory stays bounded. Always a power of two."""
        most_frames, most_pixels = (16, 4_200_000) if self.device.type == "cpu" else (64, 8_400_000)
        return min(1 << max(most_pixels // (width * height), 1).bit_length() - 1, most_frames)


def choose_compute(device: str = "auto", precision: Precision = "auto") -> Compute:
    check_choice("precision", precision, Precision)
    chosen = _device(device)
    if precision == "auto":
        precision = _best_precision(chosen)
    return Compute(chosen, _DTYPES[precision])


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    exact = "cuda:0" if name == "cuda" else name
    if exact not in present:
        raise AnimatorError(f"Device {name}: is not available here. Choose from auto, {', '.join(present)}.")
    return torch.device(exact)


def _best_precision(device: torch.device) -> Literal["fp32", "bf16", "fp16"]:
    if device.type == "cuda":
        # Before Volta half precision is slow, and GTX 16 cards return NaN from half-precision convolutions.
        safe = torch.cuda.get_device_capability(device) >= (7, 0) and "GTX 16" not in torch.cuda.get_device_name(device)
        return "fp16" if safe else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
