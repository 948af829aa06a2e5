"""The live loop: which source is on, how it follows, and where its picture goes."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames
from animator.core.options import MOST_STRENGTH, Encoding, RetargetOptions
from animator.core.state import GroupState
from animator.core.streams import BatchStream
from animator.drivers.base import Driver
from animator.drivers.camera import Detail
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.ops.compositing import alpha_composite
from animator.realtime.letterbox import centred, letterboxed
from animator.realtime.meter import LatencyMeter
from animator.realtime.outputs import Recorder
from animator.realtime.shedding import LoadShedder
from animator.runtime.pipeline import Pipeline
from animator.sources.photo import PhotoSource

if TYPE_CHECKING:
    from animator.realtime.window import PreviewWindow

_STRENGTH_STEP = 0.1


class LiveSession:
    """Animates photos from a camera, frame by frame, at the first photo's size rounded up to even numbers."""

    def __init__(
        self, sources: Sequence[PhotoSource], options: RetargetOptions, rate: Fraction, encoding: Encoding
    ) -> None:
        self.window: PreviewWindow | None = None
        self.virtual_camera: Callable[[Tensor], None] | None = None
        width, height = sources[0].size
        self.size, self.meter = (width + width % 2, height + height % 2), LatencyMeter()
        self._sources, self._rate, self._encoding = sources, rate, encoding
        self._retargeter = Retargeter(sources[0].faces, options, look_ahead=0)
        self._index, self._is_frozen, self._has_face = 0, False, True
        self.needs_face, self.shedder = True, LoadShedder(float(rate))  # a preset or a voice needs none
        self._has_quit, self._owner = False, threading.current_thread()  # a window belongs to one thread
        self._recorder: Recorder | None = None
        self._picture = self._draw(sources[0].rest)

    @property
    def options(self) -> RetargetOptions:
        """How it follows now, after any keys that changed the strength."""
        return self._retargeter.options

    def run(
        self, feed: Iterable[Frames | None], drive: Callable[[Iterable[Frames]], Driver], pipeline: Pipeline
    ) -> None:
        """Follow the driver of a feed's frames until they end or the user quits. None is a moment without a frame."""
        stream = drive(self._until_quit(feed)).start(pipeline)
        seen_in = ((seen, self._newest) for seen in stream.batches)
        tracked = pipeline.one_ahead("track", seen_in, lambda: self.shedder.overlaps, self._read_keys)
        try:
            self._show_all(stream.with_batches(self._taken(tracked)))
        finally:
            self._has_quit = True

    def _show_all(self, driver: BatchStream[Performance]) -> None:
        for states in self._retargeter(driver):
            if not self._is_frozen:
                self._picture = self._draw(states)
            if self._recorder:
                self._recorder.add(Frames(self._picture[None], self._frame.times))
            if self.virtual_camera:
                self.virtual_camera(self._picture)
            if self.window:
                self.window.show(self._picture, self._frame.pixels[0], self._status())
            due, now = self._frame.times.item(), time.perf_counter()
            self.meter.note(due, now, is_shed=self.needs_face and self.shedder.detail < Detail.SKIN)
            self.shedder.note(now - due)

    def _until_quit(self, camera: Iterable[Frames | None]) -> Iterator[Frames]:
        for frame in camera:
            if threading.current_thread() is self._owner:  # on a device that allows no second thread
                self._read_keys()
            if self._has_quit:
                return
            if frame is not None:
                self._newest = frame
                yield frame

    def _taken(self, tracked: Iterable[tuple[Performance, Frames]]) -> Iterator[Performance]:
        for seen, self._frame in tracked:
            self._read_keys()
            if self._has_quit:
                return
            self._has_face = bool(seen.found) or not self.needs_face
            yield seen

    def _read_keys(self) -> None:
        commands = self.window.commands() if self.window and not self._has_quit else []
        self._has_quit |= "quit" in commands
        for command in [] if self._has_quit else commands:
            self._handle_command(command)

    def _handle_command(self, command: str) -> None:
        retargeter = self._retargeter
        if command == "reset":
            retargeter.reset()
        elif command in ("next", "previous"):
            self._index = (self._index + (1 if command == "next" else -1)) % len(self._sources)
            retargeter.faces = self._sources[self._index].faces
        elif command in ("stronger", "weaker"):
            strength = retargeter.options.strength + _STRENGTH_STEP * (1 if command == "stronger" else -1)
            retargeter.options = replace(retargeter.options, strength=min(max(round(strength, 2), 0), MOST_STRENGTH))
        elif command == "freeze":
            self._is_frozen = not self._is_frozen
        elif command == "snapshot":
            media.write_photo(path := _unused("snapshot", ".png"), self._picture, overwrite=False)
            logging.getLogger(__name__).info("Wrote %s.", path)
        elif command == "record":
            suffix = media.Destination.usual_suffix(self._encoding.codec, still=False, alpha=False)
            self.record(None if self._recorder else _unused("recording", suffix))

    def record(self, path: Path | None, *, overwrite: bool = False) -> None:
        """Finish any recording, and start one if there is a path."""
        earlier = self._recorder
        self._recorder = Recorder(media.Destination(path, self._encoding, overwrite), self._rate) if path else None
        if earlier:
            earlier.close()

    def _status(self) -> str:
        states = {"recording": self._recorder, "frozen": self._is_frozen, "no face": not self._has_face}
        words = self.meter.caption(), f"strength {self._retargeter.options.strength:g}", *filter(states.get, states)
        return ", ".join(filter(None, words))

    def _draw(self, states: GroupState) -> Tensor:
        picture = self._sources[self._index].draw(states)[0]
        if picture.shape[2] == 4:
            picture = alpha_composite(picture[None], torch.full_like(picture[..., :3], 255))[0]
        return (letterboxed if self._index else centred)(picture, *self.size)


def _unused(stem: str, suffix: str) -> Path:
    return next(path for number in count(1) if not (path := Path(f"{stem}-{number:03}{suffix}")).exists())
