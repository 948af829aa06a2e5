"""Moves frames to and from a CUDA device while it computes. On a CPU, frames pass straight through.

Copies have a stream each and go through pinned memory; the networks run on the device's default stream.
"""

from dataclasses import dataclass

import torch

from animator.batches import Frames


@dataclass(frozen=True)
class InFlight:
    """Frames whose copy may not have finished."""

    frames: Frames
    copied: torch.cuda.Event | None = None

    def arrive(self) -> Frames:
        pixels = self.frames.pixels
        if self.copied is not None and pixels.is_cuda:
            compute = torch.cuda.current_stream(pixels.device)
            compute.wait_event(self.copied)
            pixels.record_stream(compute)
        elif self.copied is not None:
            self.copied.synchronize()
        return self.frames


class Transfers:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.type == "cuda":
            self._up, self._down = torch.cuda.Stream(device), torch.cuda.Stream(device)

    def upload(self, frames: Frames) -> InFlight:
        if self._device.type != "cuda":
            return InFlight(frames)
        with torch.cuda.stream(self._up):
            pixels = frames.pixels.pin_memory().to(self._device, non_blocking=True)
        return InFlight(Frames(pixels, frames.times), self._up.record_event())

    def download(self, frames: Frames) -> InFlight:
        if self._device.type != "cuda":
            return InFlight(frames)
        pinned = torch.empty(frames.pixels.shape, dtype=frames.pixels.dtype, pin_memory=True)
        self._down.wait_event(torch.cuda.current_stream(self._device).record_event())
        frames.pixels.record_stream(self._down)
        with torch.cuda.stream(self._down):
            pinned.copy_(frames.pixels, non_blocking=True)
        return InFlight(Frames(pinned, frames.times), self._down.record_event())
