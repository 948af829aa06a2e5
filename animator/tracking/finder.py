"""What the engine asks of a tracker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor


class Finder(ABC):
    """`face` numbers the face to follow, from 1 on the picture's left. Without it, the largest is taken."""

    def __init__(self, face: int | None) -> None:
        self._face = face

    @abstractmethod
    def locate_all(self, picture: Tensor) -> Tensor:
        """(faces, 478, 3) landmarks in one uint8 picture, from left to right."""

    @abstractmethod
    def stages(self) -> dict[str, Callable[[Iterable[Any]], Iterator[Any]]]:
        """Steps from `Frames` to `Landmarks` that can run at the same time."""

    def locate(self, picture: Tensor) -> Tensor | None:
        """(478, 3) landmarks of the chosen face."""
        return self._choose(self.locate_all(picture))

    def follower(self) -> Callable[[Tensor], Tensor | None]:
        """Landmarks for one frame after another, with no look-ahead."""
        return self.locate

    def _choose(self, faces: Tensor) -> Tensor | None:
        if len(faces) < (self._face or 1):
            return None
        return faces[self._face - 1 if self._face else faces[..., :2].std(1).sum(1).argmax()]


def left_to_right(faces: Tensor) -> Tensor:
    return faces[faces[..., 0].mean(1).argsort()]
