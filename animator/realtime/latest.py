"""A camera's newest frame. Older ones are dropped, so delay never builds up."""

import threading
from collections.abc import Iterator
from typing import Self

from animator.core.batches import Frames


class LatestFrame:
    """Reads a feed in a thread of its own, and gives whichever frame came last."""

    def __init__(self, frames: Iterator[Frames | None]) -> None:
        self._changed = threading.Condition()
        self._waiting: Frames | None = None
        self._error: BaseException | None = None
        self._ended, self.dropped = False, 0
        self._thread = threading.Thread(target=self._read, args=(frames,), name="animator-camera", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended = True
        self._thread.join()

    def __iter__(self) -> Iterator[Frames | None]:
        """Yield the newest frame, or None after a tenth of a second without one, so that a window stays alive."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting is not None or self._ended, 0.1)
                frame, self._waiting, ended = self._waiting, None, self._ended
            if frame is None and ended:
                break
            yield frame
        if self._error:
            raise self._error

    def _read(self, frames: Iterator[Frames | None]) -> None:
        try:
            for frame in frames:
                with self._changed:
                    if self._ended:
                        return
                    if frame is not None:
                        self.dropped += self._waiting is not None
                        self._waiting = frame
                        self._changed.notify()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()
