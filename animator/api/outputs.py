"""The end of a job: progress, the side-by-side view, and the outcome."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from animator import media
from animator.core.batches import AnyBatch, Frames
from animator.core.options import Progress, TimeRange
from animator.ops.sampling import resize
from animator.runtime.pipeline import Pipeline


@dataclass(frozen=True)
class Outcome:
    path: Path
    frame_count: int
    frames_without_face: tuple[range, ...] = ()  # counted from 0


class ProgressCounter:
    def __init__(self, expected: int | None, progress: Progress | None) -> None:
        self.done, self._expected, self._progress = 0, expected, progress

    def count(self, batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
        for batch in batches:
            yield batch
            self.done += len(batch)
            if self._progress:
                self._progress(self.done, self._expected)


def beside_driver(results: Iterable[Frames], driver: Path, span: TimeRange, pipeline: Pipeline) -> Iterator[Frames]:
    """The driver on the left, at the result's height."""
    pictures: Iterator[Tensor]
    if media.is_photo(driver):
        pictures = repeat(media.read_photo(driver))
    else:
        pictures = (frame.pixels[0] for frame in pipeline.keep(media.VideoReader(driver, span)).batches(1))
    for batch in results:
        count, height, _, channels = batch.pixels.shape
        left = torch.stack([_at_height(next(pictures)[..., :3], height) for _ in range(count)])
        yield Frames(torch.cat([functional.pad(left, (0, channels - 3), value=255), batch.pixels], 2), batch.times)


def _at_height(picture: Tensor, height: int) -> Tensor:
    return resize(picture, 2 * max(round(picture.shape[1] * height / picture.shape[0] / 2), 1), height)
