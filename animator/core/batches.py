"""The typed batches that stages hand to each other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from typing import Self, TypeVar

import torch
from torch import Tensor

from animator.core.skin import BYTE_COUNT

POINT_COUNT = 478  # landmarks of a face
MOUTH_MAP_SHAPE = 2, 40, 56  # `face.mouth_map` says what it holds
_DETAIL = "frowns", "mouth", "skin"  # the fields of `Observations` that are read from pixels


@dataclass(frozen=True)
class Batch:
    """A dataclass of tensors whose first dimension counts frames."""

    def tensors(self) -> list[Tensor]:
        """Return the fields' tensors, in order."""
        return [getattr(self, each.name) for each in fields(self)]

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return a batch of the same type with a function applied to every tensor."""
        return type(self)(*map(function, self.tensors()))

    def __len__(self) -> int:
        return int(getattr(self, fields(self)[0].name).shape[0])

    def __getitem__(self, frames: slice | Tensor) -> Self:
        return self.map(lambda tensor: tensor[frames])

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Concatenate batches along their frames."""
        if len(batches) == 1:
            return batches[0]
        return cls(*map(torch.cat, zip(*(batch.tensors() for batch in batches), strict=True)))


@dataclass(frozen=True)
class Frames(Batch):
    """A batch of pictures with their times."""

    pixels: Tensor  # (frames, height, width, 3 or 4) uint8: sRGB, then straight alpha
    times: Tensor  # (frames,) float64 seconds, on the file's own clock

    @property
    def picture_shape(self) -> tuple[int, ...]:
        """The height, width and channels of each picture."""
        return tuple(self.pixels.shape[1:])

    @property
    def cpu_pixels(self) -> Tensor:
        """The pixels, on the CPU."""
        return self.pixels.cpu()


@dataclass(frozen=True)
class UploadedFrames(Frames):
    """Frames on a device that keep the CPU's copy, so that reading a few of their pixels needs no wait."""

    originals: Tensor

    @property
    def cpu_pixels(self) -> Tensor:
        return self.originals


@dataclass(frozen=True)
class YuvFrames(Frames):
    """Frames that only a video writer takes. `pixels` are (frames, height * 3 / 2, width): BT.709 in yuv420p."""

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[1] * 2 // 3, self.pixels.shape[2], 3


def single_frame(picture: Tensor, seconds: float = 0) -> Frames:
    """Make a batch of one (height, width, channels) picture."""
    return Frames(picture[None], torch.tensor([seconds], dtype=torch.float64))


def unknown_mouths(count: int) -> Tensor:
    """Return the zeros that stand for unknown mouth maps."""
    return torch.zeros(count, *MOUTH_MAP_SHAPE, dtype=torch.uint8)


@dataclass(frozen=True)
class Observations(Batch):
    """One tracked face's landmarks and detail in each frame."""

    points: Tensor  # (frames, 478, 3) float32 pixels: x right, y down, z away; 0.5 is the first pixel's centre
    found: Tensor  # (frames,) bool; points mean nothing where it is False
    times: Tensor  # (frames,) float64 seconds
    frowns: Tensor = field(default_factory=lambda: torch.zeros(0))  # (frames,) from 0 to 1; 0 if left out
    # (frames,) int64: whose face it is, from 0 in order of first appearance; all 0 if left out
    people: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    mouth: Tensor = field(default_factory=lambda: unknown_mouths(0))  # (frames, *MOUTH_MAP_SHAPE); unknown if left out
    skin: Tensor = field(default_factory=lambda: torch.zeros(0))  # (frames, bytes) packed `SkinMaps`; likewise

    def without_detail(self) -> Self:
        """Return a copy with the landmarks alone, and nothing else of the driver's pixels."""
        return replace(self, **{name: torch.zeros_like(getattr(self, name)) for name in _DETAIL})

    def __post_init__(self) -> None:
        if not len(self.skin):
            object.__setattr__(self, "skin", torch.zeros(len(self.points), BYTE_COUNT, dtype=torch.int8))
        if not len(self.mouth):
            object.__setattr__(self, "mouth", unknown_mouths(len(self.points)))
        if not len(self.frowns):
            object.__setattr__(self, "frowns", torch.zeros(len(self.points)))
        if not len(self.people):
            object.__setattr__(self, "people", torch.zeros(len(self.points), dtype=torch.int64))


AnyObservations = TypeVar("AnyObservations", bound=Observations)


def by_person(batches: Iterable[AnyObservations]) -> Iterator[tuple[int, Iterator[AnyObservations]]]:
    """Yield each unbroken stretch of one person's frames, after that person's number, as `groupby` does."""

    def pieces() -> Iterator[AnyObservations]:
        for batch in batches:
            start = 0
            for count in batch.people.unique_consecutive(return_counts=True)[1].tolist():
                yield batch[start : (start := start + count)]

    return groupby(pieces(), lambda piece: int(piece.people[0]))


AnyBatch = TypeVar("AnyBatch", bound=Batch)


def batch_in_multiples(batches: Iterable[AnyBatch], size: int) -> Iterator[AnyBatch]:
    """Yield the same frames as soon as they make multiples of `size`; only the last batch may be shorter."""
    waiting: list[AnyBatch] = []
    for batch in batches:
        waiting.append(batch)
        if (count := sum(map(len, waiting))) >= size:
            joined = type(batch).join(waiting)
            whole = count - count % size
            yield joined[:whole]
            waiting = [joined[whole:]] if whole < count else []
    if sum(map(len, waiting)):
        yield type(waiting[0]).join(waiting)


def rebatch(batches: Iterable[AnyBatch], size: int) -> Iterator[AnyBatch]:
    """Yield the same frames in batches of `size`; only the last may be shorter."""
    for batch in batch_in_multiples(batches, size):
        yield from (batch[start : start + size] for start in range(0, len(batch), size))
