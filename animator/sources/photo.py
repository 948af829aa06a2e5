"""A photo as the source."""

import functools
from copy import copy
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames, rebatch
from animator.core.options import RetargetOptions
from animator.core.state import FaceState, GroupState
from animator.core.streams import BatchStream
from animator.face.fit import FaceFit
from animator.media.profiles import ColourProfile
from animator.models.registry import RenderNetworks
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.rendering.group import GroupRenderer
from animator.rendering.renderer import Background, Renderer
from animator.runtime.devices import Compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.sources import framing
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.sources.output_frame import OutputFrame
from animator.tracking.frown import read_frowns
from animator.tracking.matting import cut_out
from animator.tracking.setup import TrackerSetup


class PhotoSource(Source):
    """A uint8 (H, W, channels) picture, whose faces all follow one driver.

    `points` are their (faces, 478, 3) landmarks, followed by those of any `bystanders`, who hold still.
    """

    is_still = True

    def __init__(
        self,
        picture: Tensor,
        points: Tensor,
        name: str,
        compute: Compute,
        networks: RenderNetworks,
        frame: Framing,
        profile: ColourProfile | None = None,
        bystanders: int = 0,
    ) -> None:
        moving = len(points) - bystanders
        frame.check_window(points[:moving], framing.size_of(picture), name)
        self.picture, self._people = frame.apply(picture, points, moving)
        self.points, self._bystanders, self.face_count = self._people[:moving], bystanders, moving
        self._output = OutputFrame(frame, (self.picture.shape[1], self.picture.shape[0]))
        self.size = self._output.size  # the width and height of its results
        self.profile = profile and replace(
            profile, pixels=self._output.pad(frame.apply(profile.pixels, points, moving)[0])
        )
        frowns = read_frowns(self.picture.cpu().expand(moving, -1, -1, -1), self.points)
        self.faces = list(map(FaceFit.from_points, self.points, frowns.tolist()))
        self._name, self._compute, self._networks, self._frame = name, compute, networks, frame
        self._open_eyes: tuple[Tensor, FaceFit] | None = None

    def animate(
        self, driver: BatchStream[Performance], options: RetargetOptions, pipeline: Pipeline
    ) -> BatchStream[Frames]:
        renderer = self.renderer
        states = rebatch(Retargeter(self.faces, options)(driver), self._compute.batch_size(*self.size))
        drawn = Transfers(self._compute).draw(renderer, states, pipeline)
        return driver.with_batches(self._output.pad_frames(drawn))

    def for_video(self) -> "PhotoSource":
        return self._video_copy

    @functools.cached_property
    def _video_copy(self) -> "PhotoSource":
        return self._at(framing.video_size(*self.size, self._name))

    def with_eyes_of(self, other: Path, tracker: TrackerSetup) -> "PhotoSource":
        """Return itself or, if it shows one face and that has a shut eye, a copy that opens it as another photo's."""
        if len(self.faces) > 1 or not self.faces[0].shut_eyes.any():
            return self
        source, picture = copy(self), media.read_photo(other)
        source._open_eyes = picture, FaceFit.from_points(tracker.locate(picture, other))
        vars(source).pop("renderer", None)
        return source

    def within(self, side: int) -> "PhotoSource":
        """Return itself, or a smaller copy if a side is longer than this many pixels."""
        return self._at(Framing(size=min(side, max(self.size))).fitted(*self.size))

    def _at(self, size: tuple[int, int]) -> "PhotoSource":
        if size == self.size:
            return self
        if self._frame.fit == "pad":
            picture, points, frame = self.picture, self._people, replace(self._frame, crop=False, size=size)
        else:
            picture, points = framing.resize_with_points(self.picture, self._people, size)
            frame = replace(self._frame, crop=False, size=None, fit=None)
        return PhotoSource(
            picture, points, self._name, self._compute, self._networks, frame, bystanders=self._bystanders
        )

    @property
    def rest(self) -> GroupState:
        """The state in which it is just as the photo shows it."""
        return GroupState([FaceState.of(face.head) for face in self.faces])

    @functools.cached_property
    @torch.no_grad()
    def renderer(self) -> GroupRenderer:
        """All that depends on the photo alone, worked out on first use."""
        picture, device = self.picture, self._compute.device
        background: Background = "own" if self._frame.shows_person else "none"
        if self._frame.background is not None:
            picture, background = cut_out(picture, self.points, device), "none"
        if self._output.background is not None:
            background = self._output.background
        renderers = [
            Renderer(picture, face, device, self._networks, background=background, people=self._people)
            for face in self.faces
        ]
        if self._open_eyes:
            renderers = [renderers[0].with_eyes_of(*self._open_eyes)]
        group = GroupRenderer(renderers, self._people, device)
        group(self.rest)  # loads the kernels while the driver's first frames are tracked
        return group

    @torch.no_grad()
    def draw(self, states: GroupState) -> Tensor:
        """Render (frames, H, W, channels) pictures in the caller's thread, and return them on the CPU."""
        return self._output.pad(self.renderer(states).pixels.cpu())
