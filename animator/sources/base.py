"""What every source has in common."""

from typing import Protocol

from animator.core.batches import Frames
from animator.core.options import RetargetOptions
from animator.core.streams import BatchStream
from animator.media.profiles import ColourProfile
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline


class Source(Protocol):
    """Anything whose face can be animated."""

    is_still: bool  # with a still driver, it gives one picture
    face_count: int  # of those that move
    profile: ColourProfile | None  # that a picture made from it keeps

    def animate(
        self, driver: BatchStream[Performance], options: RetargetOptions, pipeline: Pipeline
    ) -> BatchStream[Frames]:
        """Start the stages that render the driver's performance, and return the frames."""

    def for_video(self) -> "Source":
        """Return itself, or a smaller copy if it is too large for a video."""
