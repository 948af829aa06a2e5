"""The end of a job: its file, progress, the side-by-side view, and the outcome."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from animator import media
from animator.core.batches import AnyBatch, Frames
from animator.core.options import AnyPath, Encoding, Progress
from animator.core.streams import BatchStream
from animator.media.profiles import ColourProfile
from animator.ops.sampling import resize
from animator.runtime.devices import Compute
from animator.runtime.transfers import Downloads


@dataclass(frozen=True)
class Outcome:
    """What a job wrote."""

    path: Path
    frame_count: int
    frames_without_face: tuple[range, ...] = ()  # counted from 0


class ProgressCounter:
    """Counts frames as they pass, and tells a job's `progress` function."""

    def __init__(self, expected: int | None, progress: Progress | None) -> None:
        self.done, self._expected, self._progress = 0, expected, progress

    def count(self, batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
        """Yield the same batches."""
        for batch in batches:
            yield batch
            self.done += len(batch)
            if self._progress:
                self._progress(self.done, self._expected)


def destination_for(path: AnyPath, options: Mapping[str, Any], compute: Compute) -> media.Destination:
    """Return where and how a job writes its frames, with the device's encoder if it has one."""
    encoding = Encoding(options["codec"], options["quality"], compute.card, torch.get_num_threads())
    return media.Destination(Path(path), encoding, options["overwrite"])


def deliver(
    frames: BatchStream[Frames],
    destination: media.Destination,
    progress: Progress | None,
    profile: ColourProfile | None = None,
) -> Outcome:
    """Write all the frames. A picture is given the colour profile."""
    counter = ProgressCounter(frames.frame_count, progress)
    batches = frames.batches
    if isinstance(batches, Downloads) and destination.takes_yuv:
        batches = batches.in_yuv()
    destination.write(counter.count(batches), frames.frame_rate, sound=frames.sound, profile=profile)
    return Outcome(destination.path, counter.done, tuple(frames.frames_without_face))


def side_by_side(pictures: Iterator[Tensor], results: Iterable[Frames]) -> Iterator[Frames]:
    """Put one of the pictures to the left of each result, at its height."""
    for batch in results:
        count, height, _, channels = batch.pixels.shape
        left = torch.stack([_at_height(next(pictures)[..., :3], height) for _ in range(count)])
        yield Frames(torch.cat([functional.pad(left, (0, channels - 3), value=255), batch.pixels], 2), batch.times)


def _at_height(picture: Tensor, height: int) -> Tensor:
    return resize(picture, 2 * max(round(picture.shape[1] * height / picture.shape[0] / 2), 1), height)
