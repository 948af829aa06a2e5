"""The state of a live run: which source is on, how it follows, and what is being recorded."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames, Observations
from animator.core.options import MOST_STRENGTH, Encoding, RetargetOptions
from animator.motion.live import LiveMotion
from animator.ops.compositing import alpha_composite
from animator.realtime.letterbox import centred, letterboxed
from animator.realtime.outputs import Recorder
from animator.sources.photo import PhotoSource

_STRENGTH_STEP = 0.1


class LiveSession:
    """Every picture has the first source's size, made even."""

    def __init__(
        self, portraits: Sequence[PhotoSource], following: RetargetOptions, rate: Fraction, encoding: Encoding
    ) -> None:
        self._portraits, self._following, self._rate, self._encoding = portraits, following, rate, encoding
        self._faces = [portrait.faces.unbind() for portrait in portraits]
        height, width = portraits[0].picture.shape[:2]
        self.size = width + width % 2, height + height % 2
        self._motion, self._index, self._is_frozen = LiveMotion(), 0, False
        self._recorder: Recorder | None = None
        self._has_face = True
        self.picture = self._draw()

    def advance(self, seen: Observations) -> None:
        self._motion.see(seen)
        self._has_face = bool(seen.found)
        if not self._is_frozen:
            self.picture = self._draw()
        if self._recorder:
            self._recorder.add(Frames(self.picture[None], seen.times))

    def obey(self, command: str) -> None:
        if command == "reset":
            self._motion.reset()
        elif command in ("next", "previous"):
            self._index = (self._index + (1 if command == "next" else -1)) % len(self._portraits)
        elif command in ("stronger", "weaker"):
            strength = self._following.strength + _STRENGTH_STEP * (1 if command == "stronger" else -1)
            self._following = replace(self._following, strength=min(max(round(strength, 2), 0), MOST_STRENGTH))
        elif command == "freeze":
            self._is_frozen = not self._is_frozen
        elif command == "snapshot":
            media.write_photo(path := _unused("snapshot", ".png"), self.picture)
            logging.getLogger(__name__).info("Wrote %s.", path)
        elif command == "record":
            suffix = media.Destination.usual_suffix(self._encoding.codec, still=False, alpha=False)
            self.record(None if self._recorder else _unused("recording", suffix))

    def record(self, path: Path | None) -> None:
        """Finish any recording, and start one if there is a path."""
        earlier, self._recorder = (
            self._recorder,
            Recorder(path, self.size, self._rate, self._encoding) if path else None,
        )
        if earlier:
            earlier.close()

    def status(self) -> list[str]:
        states = {"recording": self._recorder, "frozen": self._is_frozen, "no face": not self._has_face}
        return [f"strength {self._following.strength:g}", *(name for name, holds in states.items() if holds)]

    def _draw(self) -> Tensor:
        points = torch.cat([self._motion.target(face, self._following) for face in self._faces[self._index]], 1)
        picture = self._portraits[self._index].draw(points, self._motion.cues(self._following))[0]
        if picture.shape[2] == 4:
            picture = alpha_composite(picture[None], torch.full_like(picture[..., :3], 255))[0]
        return (letterboxed if self._index else centred)(picture, *self.size)


def _unused(stem: str, suffix: str) -> Path:
    return next(path for number in count(1) if not (path := Path(f"{stem}-{number:03}{suffix}")).exists())
