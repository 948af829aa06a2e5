"""A photo as the source."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

import torch
from torch import Tensor

from animator.core.batches import Frames, Observations, rebatch
from animator.core.options import RetargetOptions
from animator.models.mediapipe import load_mediapipe
from animator.models.registry import RenderNetworks
from animator.motion.retargeter import follow
from animator.rendering.group import GroupRenderer
from animator.rendering.matting import cut_out
from animator.rendering.renderer import Background, Renderer
from animator.runtime.devices import Compute
from animator.runtime.memory import BatchSplitter
from animator.runtime.pipeline import Pipeline
from animator.runtime.transfers import PendingCopy, Transfers
from animator.sources import framing
from animator.sources.framing import Framing


class PhotoSource:
    """`faces` is (count, 478, 3). All of them do the same, so targets hold one after another in each frame."""

    def __init__(
        self, picture: Tensor, faces: Tensor, name: str, compute: Compute, networks: RenderNetworks, frame: Framing
    ) -> None:
        if frame.crop:
            picture, faces = framing.crop_with_points(
                picture, faces, *framing.head_box(faces, framing.size_of(picture))
            )
        self.picture, self.faces = framing.resize_with_points(
            picture, faces, frame.fitted(picture.shape[1], picture.shape[0])
        )
        self._name, self._compute, self._painters, self._frame = name, compute, networks, frame
        self._background = frame.read_background()

    @functools.cached_property
    def for_video(self) -> "PhotoSource":
        """Itself, unless it is too large."""
        height, width = self.picture.shape[:2]
        return self._at(framing.video_size(width, height, self._name))

    def within(self, side: int) -> "PhotoSource":
        height, width = self.picture.shape[:2]
        return self._at(Framing(size=min(side, max(width, height))).fitted(width, height))

    def _at(self, size: tuple[int, int]) -> "PhotoSource":
        if size[::-1] == self.picture.shape[:2]:
            return self
        picture, faces = framing.resize_with_points(self.picture, self.faces, size)
        frame = replace(self._frame, crop=False, size=None)
        return PhotoSource(picture, faces, self._name, self._compute, self._painters, frame)

    @functools.cached_property
    @torch.no_grad()
    def renderer(self) -> GroupRenderer:
        picture, device = self.picture, self._compute.device
        background: Background = "own" if self._frame.shows_person else "none"
        if self._frame.background is not None:
            picture, background = cut_out(picture, self.faces, load_mediapipe(device).matte), "none"
        if self._background is not None:
            background = framing.resize_to_cover(self._background, picture.shape[1], picture.shape[0])
        renderers = [Renderer(picture, face, device, self._painters, background=background) for face in self.faces]
        crowd, unmoved = GroupRenderer(renderers, self.faces, device), self.faces.flatten(0, 1)[None]
        crowd(unmoved)  # loads the kernels while the driver's first frames are tracked
        return crowd

    def targets(self, driver: Iterable[Observations], following: RetargetOptions) -> Iterator[Observations]:
        copies = tee(driver, len(self.faces)) if len(self.faces) > 1 else [driver]
        each_face = (follow(face, copy, following) for face, copy in zip(self.faces, copies, strict=True))
        return map(together, zip(*each_face, strict=True))

    def perform(
        self, driver: Iterable[Observations], following: RetargetOptions, pipeline: Pipeline
    ) -> Iterator[Frames]:
        return self.render(self.targets(driver, following), pipeline)

    def render(self, targets: Iterable[Observations], pipeline: Pipeline) -> Iterator[Frames]:
        """Starts the stages that warp and paint."""
        renderer = self.renderer
        pipeline.run_on(self._compute.device)
        batches = rebatch(targets, self._compute.batch_size(self.picture.shape[1], self.picture.shape[0]))
        if self._compute.device.type == "cpu":
            warped = pipeline.stage(
                "warp", ((renderer.warp(batch.points, batch.cues), batch.times) for batch in batches)
            )
            return pipeline.stage("paint", (Frames(renderer.paint(*each), times) for each, times in warped))
        # A device has a queue of its own, so one thread keeps it busy.
        drawn = self.on_device(batches)
        return map(PendingCopy.arrive, pipeline.stage("render", map(Transfers(self._compute).download, drawn)))

    def on_device(self, batches: Iterable[Observations]) -> Iterator[Frames]:
        renderer, halving = self.renderer, BatchSplitter()

        def drawn(batch: Observations, frames: slice) -> Frames:
            piece = batch[frames]
            return Frames(renderer(piece.points, piece.cues), piece.times)

        return (piece for batch in batches for piece in halving.pieces(functools.partial(drawn, batch), len(batch)))

    @torch.no_grad()
    def draw(self, points: Tensor, cues: Tensor | None = None) -> Tensor:
        """Frames on the CPU, in the caller's thread."""
        return self.renderer(points, cues).cpu()


def together(faces: tuple[Observations, ...]) -> Observations:
    return replace(faces[0], points=torch.cat([face.points for face in faces], 1))
