"""Moves frames to and from a CUDA device while it computes. On a CPU, frames pass straight through.

Copies have a stream each and go through pinned memory; tracking has a third, and rendering the default one.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, starmap
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from animator.core.batches import Frames, UploadedFrames, YuvFrames
from animator.core.state import GroupState
from animator.ops.tensors import to_device
from animator.ops.yuv import to_yuv420
from animator.runtime.devices import Compute
from animator.runtime.memory import BatchSplitter
from animator.runtime.pipeline import Pipeline

Warped = TypeVar("Warped")
Stage = Callable[[Iterable[Any]], Iterator[Any]]
_Conversion = Callable[[Frames], Frames]


class Renders(Protocol[Warped]):
    """Draws a batch at once, or in two halves that a CPU gives a thread each."""

    def __call__(self, states: GroupState) -> Frames:
        """Return the frames, on the device."""

    def warp(self, states: GroupState) -> Warped:
        """Do the first half."""

    def paint(self, warped: Warped) -> Frames:
        """Do the second half."""


@dataclass(frozen=True)
class PendingCopy:
    """Frames whose copy may not have finished."""

    frames: Frames
    copied: torch.cuda.Event | None = None

    def wait(self) -> Frames:
        """Return the frames, after making the current CUDA stream or the CPU wait for their copy."""
        pixels = self.frames.pixels
        if self.copied is not None and pixels.is_cuda:
            compute = torch.cuda.current_stream(pixels.device)
            compute.wait_event(self.copied)
            pixels.record_stream(compute)
        elif self.copied is not None:
            self.copied.synchronize()
        return self.frames


class Downloads(Iterator[Frames]):
    """Frames that a device starts to draw when the first is asked for, as only their reader knows what it takes."""

    def __init__(self, start: Callable[[_Conversion], Iterator[Frames]]) -> None:
        self._start = start
        self._frames: Iterator[Frames] | None = None

    def __next__(self) -> Frames:
        self._frames = self._frames or self._start(lambda frames: frames)
        return next(self._frames)

    def in_yuv(self) -> Iterator[Frames]:
        """Return the frames converted on the device to `YuvFrames`, unless they have alpha or have begun to come."""
        return self._frames or self._start(_in_yuv)


def _drawn_once_each(
    warp: Callable[[GroupState], Warped],
    paint: Callable[[Warped], Frames],
    batches: Iterable[GroupState],
    pipeline: Pipeline,
) -> Iterator[Frames]:
    """Draw on the CPU, where a frame in which nothing has moved is a copy of the one before."""

    def warp_changes(states: GroupState) -> tuple[Warped, Tensor, Tensor]:
        changes = states.changes()
        return warp(states if changes.all() else states[changes]), changes, states.faces[0].times

    def paint_changes(warped: Warped, changes: Tensor, times: Tensor) -> list[Frames]:
        """Return the frames in pieces, so that only those that repeat are copied."""
        pixels, pieces, drawn = paint(warped).pixels, [], 0
        are_new, counts = changes.unique_consecutive(return_counts=True)
        for is_new, own in zip(are_new.tolist(), times.split(counts.tolist()), strict=True):
            shown = pixels[drawn : drawn + len(own)] if is_new else torch.stack([pixels[drawn - 1]] * len(own))
            pieces.append(Frames(shown, own))
            drawn += is_new * len(own)
        return pieces

    warped = pipeline.stage("warp", map(warp_changes, batches))
    return chain.from_iterable(pipeline.stage("paint", starmap(paint_changes, warped)))


def _in_yuv(frames: Frames) -> Frames:
    return YuvFrames(to_yuv420(frames.pixels), frames.times) if frames.picture_shape[2] == 3 else frames


@functools.cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Every job uses the same three, as a CUDA graph belongs to the stream that it was recorded for."""
    return [torch.cuda.Stream(device) for _ in range(3)]


class Transfers:
    """Runs pipeline stages on a device, overlapping its copies with its work."""

    def __init__(self, compute: Compute) -> None:
        self._device, self._overlaps = compute.device, compute.device.type == "cuda" and compute.overlaps
        if self._overlaps:
            self._up, self._down, self._tracking = _streams(self._device)

    def run_stages(self, stages: Mapping[str, Stage], frames: Iterable[Frames], pipeline: Pipeline) -> Iterator[Any]:
        """Start decoding and uploading the frames, chain the stages after that, and return the last one's output."""
        pipeline.run_on(self._device)
        items: Iterator[Any] = map(PendingCopy.wait, pipeline.stage("decode", map(self.upload, frames)))
        for name, stage in stages.items():
            items = pipeline.stage(name, self._on_own_stream(stage(items)))
        return items

    def draw(self, renderer: Renders[Warped], batches: Iterable[GroupState], pipeline: Pipeline) -> Iterator[Frames]:
        """Start the stages that warp and then paint each batch, and return their frames on the CPU."""
        pipeline.run_on(self._device)
        if self._device.type == "cpu":
            return _drawn_once_each(renderer.warp, renderer.paint, batches, pipeline)
        splitter = BatchSplitter()

        def start(convert: _Conversion) -> Iterator[Frames]:
            def drawn(batch: GroupState) -> Iterator[Frames]:
                return splitter.pieces(lambda frames: convert(renderer(batch[frames])), len(batch))

            # A device has a queue of its own, so one thread keeps it busy.
            copies = map(self.download, chain.from_iterable(map(drawn, batches)))
            return map(PendingCopy.wait, pipeline.stage("render", copies))

        return Downloads(start)

    def _on_own_stream(self, items: Iterable[Any]) -> Iterator[Any]:
        """Compute the items on the tracking stream, so that they do not queue behind the renderer."""
        with torch.cuda.stream(self._tracking) if self._overlaps else nullcontext():
            yield from items

    def upload(self, frames: Frames) -> PendingCopy:
        """Start copying frames to the device."""
        if self._device.type == "cpu":
            return PendingCopy(frames)
        if not self._overlaps:
            return PendingCopy(UploadedFrames(frames.pixels.to(self._device), frames.times, frames.pixels))
        with torch.cuda.stream(self._up):
            pixels = to_device(frames.pixels, self._device)
        return PendingCopy(UploadedFrames(pixels, frames.times, frames.pixels), self._up.record_event())

    def download(self, frames: Frames) -> PendingCopy:
        """Start copying frames to the CPU."""
        if not self._overlaps:
            return PendingCopy(replace(frames, pixels=frames.pixels.cpu()))
        pinned = torch.empty(frames.pixels.shape, dtype=frames.pixels.dtype, pin_memory=True)
        self._down.wait_event(torch.cuda.current_stream(self._device).record_event())
        frames.pixels.record_stream(self._down)
        with torch.cuda.stream(self._down):
            pinned.copy_(frames.pixels, non_blocking=True)
        return PendingCopy(replace(frames, pixels=pinned), self._down.record_event())
