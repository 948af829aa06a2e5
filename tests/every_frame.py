"""Live mode that drops no frame, so that a test sees the same frames however busy the machine is.

As a script, it is the `animate` command with a camera that goes quiet when its clip ends.
"""

import time

from animator.api import live
from animator.cli.main import main


class EveryFrame:
    dropped = 0

    def __init__(self, frames):
        self.frames = frames

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def __iter__(self):
        return (frame for frame in self.frames if frame is not None)


class Unending(EveryFrame):
    def __iter__(self):
        yield from super().__iter__()
        while True:
            yield time.sleep(0.1)


if __name__ == "__main__":
    live.LatestFrame = Unending
    main()
