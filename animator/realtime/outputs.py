"""Where the animated picture goes besides the window. These never see the camera's."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from fractions import Fraction

from torch import Tensor

from animator import media
from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.realtime.letterbox import letterboxed

_BACKLOG = 30  # frames that may wait for the encoder
_VIRTUAL_CAMERA_SIZE = 1280, 720  # what calls expect; macOS shows green for a size that CoreVideo would pad
_VIRTUAL_CAMERA_STEPS = {
    "linux": "Install v4l2loopback, then run: sudo modprobe v4l2loopback devices=1 exclusive_caps=1",
    "darwin": "Install OBS 30 or newer, start and stop its virtual camera once, then close OBS.",
    "win32": "Install OBS, which brings the driver, and leave its own virtual camera off.",
}


class Recorder:
    """Records live frames to a video in a background thread. A kill loses only about the last second."""

    def __init__(self, destination: media.Destination, frame_rate: Fraction) -> None:
        self._destination, self._frame_rate = destination, frame_rate
        self._writer: media.VideoWriter | None = None
        self._resources = ExitStack()
        self._pending: deque[Future[None]] = deque()
        self._thread = ThreadPoolExecutor(1, "animator-record")

    def add(self, frame: Frames) -> None:
        """Queue a frame for encoding, and wait if the encoder is too far behind."""
        self._pending.append(self._thread.submit(self._write, frame))
        while self._pending and (self._pending[0].done() or len(self._pending) > _BACKLOG):
            self._pending.popleft().result()

    def close(self) -> None:
        """Encode the queued frames and finish the file."""
        self._thread.shutdown()
        with self._resources:
            for write in self._pending:
                write.result()
        if self._writer:
            logging.getLogger(__name__).info("Wrote %s.", self._destination.path)

    def _write(self, frame: Frames) -> None:
        if self._writer is None:  # only now, so that a camera that never starts replaces nothing
            writer = self._destination.video_writer(frame, self._frame_rate, live=True)
            self._writer = self._resources.enter_context(writer)
        self._writer.write(frame)


@contextmanager
def virtual_camera(frame_rate: Fraction) -> Iterator[Callable[[Tensor], None]]:
    """Open a camera that calls can use, and give the function that sends it a picture of any size."""
    try:
        import pyvirtualcam
    except ImportError as error:
        install = 'In animator\'s folder, run: pip install ".[virtual-camera]"'
        raise AnimatorError(f"pyvirtualcam is not installed. {install}") from error
    try:
        camera = pyvirtualcam.Camera(*_VIRTUAL_CAMERA_SIZE, float(frame_rate))
    except RuntimeError as error:
        steps = _VIRTUAL_CAMERA_STEPS.get(sys.platform, "This system has no driver for one.")
        raise AnimatorError(f"No virtual camera is free to use. {steps}") from error
    with camera:
        yield lambda picture: camera.send(letterboxed(picture, *_VIRTUAL_CAMERA_SIZE).numpy())
