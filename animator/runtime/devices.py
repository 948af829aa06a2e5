"""Which device and precision to use."""

from dataclasses import dataclass

import torch

from animator.core.errors import AnimatorError
from animator.core.options import Precision

_BYTES_A_PIXEL = 1000  # about twice what the rasteriser's fragments take
_CPU_BATCH, _CUDA_BATCH = (16, 8_400_000), (128, 34_000_000)  # most frames, and pixels: 4 and 16 frames of 1080p
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}


@dataclass(frozen=True)
class Compute:
    """The device and precision that a job runs with."""

    device: torch.device
    dtype: torch.dtype  # of the painting networks; tracking and geometry are always fp32
    overlaps: bool = True  # whether copies to and from a CUDA device run beside its work
    most_frames: int | None = None  # in a batch, in place of what suits the device
    is_quantised: bool = False  # whether the mouth is painted in int8, which only a CPU does

    @property
    def card(self) -> int | None:
        """The index of the NVIDIA GPU to decode and encode video on, or None on other devices."""
        return self.device.index if self.device.type == "cuda" else None

    def batch_size(self, width: int, height: int) -> int:
        """Return how many frames of this size go in a batch: a power of two that keeps memory bounded."""
        most_frames, most_pixels = _CPU_BATCH
        if self.device.type == "cuda":
            most_frames, most_pixels = _CUDA_BATCH
            most_pixels = min(torch.cuda.mem_get_info(self.device)[0] // _BYTES_A_PIXEL, most_pixels)
        return min(1 << max(most_pixels // (width * height), 1).bit_length() - 1, self.most_frames or most_frames)


def choose_compute(device: str = "auto", precision: Precision = "auto") -> Compute:
    """Resolve the names of a device and a precision, where "auto" picks the best that this machine has."""
    chosen = _device(device)
    if chosen.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # or fp32 convolutions keep only ten bits, and landmarks jitter
    precision = _best_precision(chosen) if precision == "auto" else precision
    return Compute(chosen, _DTYPES[precision], is_quantised=precision == "int8" and chosen.type == "cpu")


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["mps"] * torch.backends.mps.is_available()
    exact = "cuda:0" if name == "cuda" else name
    if exact not in present:
        raise AnimatorError(f"Device {name}: is not available here. Choose from auto, {', '.join(present)}.")
    return torch.device(exact)


def _best_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        # Before Volta half precision is slow, and GTX 16 cards return NaN from half-precision convolutions.
        safe = torch.cuda.get_device_capability(device) >= (7, 0) and "GTX 16" not in torch.cuda.get_device_name(device)
        return "fp16" if safe else "fp32"
    if device.type == "mps":
        return "fp16"
    instructions = torch.backends.cpu.get_cpu_capability()
    if instructions == "AVX512" and torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "int8" if instructions.startswith("AVX") else "fp32"  # on other processors, int8 has not been measured


def allows_threads(device: torch.device) -> bool:
    """Whether several threads may use the device at once. On MPS that crashes the process."""
    return device.type != "mps"
