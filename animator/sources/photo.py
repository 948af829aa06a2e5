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
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import RenderNetworks
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.rendering.group import GroupRenderer
from animator.rendering.matting import cut_out
from animator.rendering.renderer import Background, Renderer
from animator.runtime.devices import Compute
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import Transfers
from animator.sources import framing
from animator.sources.base import Source
from animator.sources.framing import Framing
from animator.tracking.setup import TrackerSetup


class PhotoSource(Source):
    """A uint8 (H, W, channels) picture, whose faces all do the same.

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
        self.picture, self._people = frame.apply(picture, points, moving)
        self.points, self._bystanders, self.face_count = self._people[:moving], bystanders, moving
        self.profile = profile and replace(profile, pixels=frame.apply(profile.pixels, points, moving)[0])
        self.faces = [FaceFit.from_points(face) for face in self.points]
        self._name, self._compute, self._networks, self._frame = name, compute, networks, frame
        self._background = frame.read_background()
        self._open_eyes: tuple[Tensor, FaceFit] | None = None

    def animate(
        self, driver: BatchStream[Performance], options: RetargetOptions, pipeline: Pipeline
    ) -> BatchStream[Frames]:
        renderer, (height, width) = self.renderer, self.picture.shape[:2]
        states = rebatch(Retargeter(self.faces, options)(driver), self._compute.batch_size(width, height))
        return driver.with_batches(Transfers(self._compute).draw(renderer.warp, renderer.paint, states, pipeline))

    def for_video(self) -> "PhotoSource":
        return self._video_copy

    @functools.cached_property
    def _video_copy(self) -> "PhotoSource":
        height, width = self.picture.shape[:2]
        return self._at(framing.video_size(width, height, self._name))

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
        height, width = self.picture.shape[:2]
        return self._at(Framing(size=min(side, max(width, height))).fitted(width, height))

    def _at(self, size: tuple[int, int]) -> "PhotoSource":
        if size[::-1] == self.picture.shape[:2]:
            return self
        picture, points = framing.resize_with_points(self.picture, self._people, size)
        frame = replace(self._frame, crop=False, size=None)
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
            picture, background = cut_out(picture, self.points, load_mediapipe(device).matte), "none"
        if self._background is not None:
            background = framing.resize_to_cover(self._background, picture.shape[1], picture.shape[0])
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
        return self.renderer(states).pixels.cpu()
