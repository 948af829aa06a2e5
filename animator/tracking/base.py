"""The interface that every tracker implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from torch import Tensor

from animator.core.batches import Observations
from animator.tracking.appearance import JumpDetector
from animator.tracking.association import Association, sightings


class BaseTracker(ABC):
    """Finds and follows a face. `face` counts from 1 on the picture's left; None takes the largest."""

    def __init__(self, face: int | None) -> None:
        self._face = face

    @abstractmethod
    def locate_all(self, picture: Tensor) -> Tensor:
        """Return the (faces, 478, 3) landmarks, in pixels, in one uint8 picture, from left to right."""

    @abstractmethod
    def stages(
        self, reads_detail: bool = True, known: Observations | None = None
    ) -> dict[str, Callable[[Iterable[Any]], Iterator[Any]]]:
        """Return the named pipeline stages that, chained in order, turn `Frames` into `Observations`.

        It may reuse the first frames' landmarks, if they are `known` from an earlier reading with no detail.
        """

    def locate(self, picture: Tensor) -> Tensor | None:
        """Return the chosen face's (478, 3) landmarks, in pixels, in one uint8 picture, or None if it is absent."""
        return self._choose(self.locate_all(picture))

    def follower(self) -> "Follower":
        """Return a function that gives the followed face's landmarks in one frame after another."""
        association, jumps, frames = Association(self._face), JumpDetector(), count()

        def follow(picture: Tensor) -> Tensor | None:
            association.may_be_cut |= jumps(picture[None])[0]
            faces = self.locate_all(picture)
            faces = faces[_sizes(faces).argsort(descending=True)]
            chosen = association.choose(sightings(picture, faces, next(frames)))
            return None if chosen is None else faces[chosen]

        return Follower(follow, lambda: association.person)

    def _choose(self, faces: Tensor) -> Tensor | None:
        if len(faces) < (self._face or 1):
            return None
        return faces[self._face - 1 if self._face else _sizes(faces).argmax()]


@dataclass(frozen=True)
class Follower:
    """Tracks one face with no look-ahead. `person()` returns its identity, as `Observations.people` numbers them."""

    _follow: Callable[[Tensor], Tensor | None]
    person: Callable[[], int]

    def __call__(self, picture: Tensor) -> Tensor | None:
        """Return the (478, 3) landmarks in the next uint8 frame, or None if the face is hidden or gone."""
        return self._follow(picture[..., :3].cpu().contiguous())


def _sizes(faces: Tensor) -> Tensor:
    return (faces - faces.mean(1, keepdim=True))[..., :2].norm(dim=1).sum(1)


def left_to_right(faces: Tensor) -> Tensor:
    """Sort (faces, points, 3) landmarks by their mean x."""
    return faces[faces[..., 0].mean(1).argsort()]
