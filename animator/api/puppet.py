"""A portrait that answers at once, for programs with sliders or a camera of their own."""

import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Unpack

from animator.api.animation import Animator
from animator.api.inspection import first_picture
from animator.api.live import LONGEST_SIDE
from animator.api.options import MotionOptions, SourceOptions
from animator.api.preparation import as_photo
from animator.core.batches import Frames, single_frame
from animator.core.keywords import takes_options
from animator.core.options import AnyPath, RetargetOptions
from animator.core.state import GroupState
from animator.drivers.camera import CameraDriver, Detail
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.realtime.shedding import LoadShedder
from animator.runtime.gradients import Untracked
from animator.runtime.pipeline import Pipeline
from animator.sources.opening import Picture, as_tensor, is_video

_USUAL_RATE = Fraction(30)


class Puppet(Animator):
    """An `Animator` of at most 720 px, which can also follow a camera frame by frame.

    Example:
        >>> puppet = Puppet("source.jpg")
        >>> shown = puppet.follow(camera_frame, time.monotonic())
    """

    @takes_options
    def __init__(self, source: AnyPath, **options: Unpack[SourceOptions]) -> None:
        """Prepare a photo, or a video's first frame.

        Raises:
            AnimatorError: A file cannot be read, or the source shows no face.
        """
        super().__init__(first_picture(Path(source)).numpy() if is_video(Path(source)) else source, **options)
        self._source = self._photo = as_photo(self._source, source).within(LONGEST_SIDE)
        self.reset()

    def reset(self) -> None:
        """Forget the camera's face. The next second of it sets the rest pose."""
        self.sees_face, self._keeps_up, self._shedder = False, False, LoadShedder(float(_USUAL_RATE))
        self._retargeter = Retargeter(self._photo.faces, RetargetOptions(), look_ahead=0)
        self._waiting: list[Frames] = []
        self._states = self._follow()

    @takes_options
    def follow(
        self, picture: Picture, seconds: float, *, keeps_up: bool = False, **options: Unpack[MotionOptions]
    ) -> Picture:
        """Return the portrait acting like the face in a camera's next frame, as (height, width, 3 or 4) uint8.

        Args:
            picture: An RGB uint8 array.
            seconds: When it was taken, on any clock.
            keeps_up: Read less of the camera's detail while frames take too long for 30 a second, as live mode does.
        """
        started, self._keeps_up = time.perf_counter(), keeps_up
        self._retargeter.options = RetargetOptions(**options)
        self._waiting.append(single_frame(as_tensor(picture), seconds))
        with Untracked():
            shown = self._photo.draw(next(self._states))[0].numpy()
        if keeps_up:
            self._shedder.note(time.perf_counter() - started)
        return shown

    def _follow(self) -> Iterator[GroupState]:
        driver = CameraDriver(iter(self._waiting.pop, None), _USUAL_RATE, self._tracker, self._affordable).start(
            Pipeline()
        )
        yield from self._retargeter(driver.with_batches(map(self._note_face, driver.batches)))

    def _affordable(self) -> Detail:
        return self._shedder.detail if self._keeps_up else Detail.SKIN

    def _note_face(self, seen: Performance) -> Performance:
        self.sees_face = bool(seen.found)
        return seen
