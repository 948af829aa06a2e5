"""A photo as the source."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

import torch
from torch import Tensor

from animator.batches import Frames, Landmarks, rebatch
from animator.engine import framing
from animator.engine.devices import Compute
from animator.engine.framing import Framing
from animator.engine.pipeline import Pipeline
from animator.engine.transfers import InFlight, Transfers
from animator.memory import Halving
from animator.motion.stream import follow
from animator.options import Following
from animator.rendering.crowd import Crowd
from animator.rendering.cut_out import cut_out
from animator.rendering.painters import Painters
from animator.rendering.renderer import Background, Renderer
from animator.tracking.networks import load_networks


class Portrait:
    """`faces` is (count, 478, 3). All of them do the same, so targets hold one after another in each frame."""

    def __init__(
        self, picture: Tensor, faces: Tensor, name: str, compute: Compute, painters: Painters, frame: Framing
    ) -> None:
        if frame.crop:
            picture, faces = framing.cropped(picture, faces, *framing.head_box(faces, framing.size_of(picture)))
        self.picture, self.faces = framing.resized(picture, faces, frame.fitted(picture.shape[1], picture.shape[0]))
        self._name, self._compute, self._painters, self._frame = name, compute, painters, frame
        self._background = frame.read_background()

    @functools.cached_property
    def for_video(self) -> "Portrait":
        """Itself, unless it is too large."""
        height, width = self.picture.shape[:2]
        return self._at(framing.video_size(width, height, self._name))

    def within(self, side: int) -> "Portrait":
        height, width = self.picture.shape[:2]
        return self._at(Framing(size=min(side, max(width, height))).fitted(width, height))

    def _at(self, size: tuple[int, int]) -> "Portrait":
        if size[::-1] == self.picture.shape[:2]:
            return self
        picture, faces = framing.resized(self.picture, self.faces, size)
        frame = replace(self._frame, crop=False, size=None)
        return Portrait(picture, faces, self._name, self._compute, self._painters, frame)

    @functools.cached_property
    @torch.no_grad()
    def renderer(self) -> Crowd:
        picture, device = self.picture, self._compute.device
        background: Background = "own" if self._frame.shows_person else "none"
        if self._frame.background is not None:
            picture, background = cut_out(picture, self.faces, load_networks(device).matte), "none"
        if self._background is not None:
            background = framing.covering(self._background, picture.shape[1], picture.shape[0])
        renderers = [Renderer(picture, face, device, self._painters, background=background) for face in self.faces]
        crowd, unmoved = Crowd(renderers, self.faces, device), self.faces.flatten(0, 1)[None]
        crowd(unmoved)  # loads the kernels while the driver's first frames are tracked
        return crowd

    def targets(self, driver: Iterable[Landmarks], following: Following) -> Iterator[Landmarks]:
        copies = tee(driver, len(self.faces)) if len(self.faces) > 1 else [driver]
        each_face = (follow(face, copy, following) for face, copy in zip(self.faces, copies, strict=True))
        return map(together, zip(*each_face, strict=True))

    def perform(self, driver: Iterable[Landmarks], following: Following, pipeline: Pipeline) -> Iterator[Frames]:
        return self.render(self.targets(driver, following), pipeline)

    def render(self, targets: Iterable[Landmarks], pipeline: Pipeline) -> Iterator[Frames]:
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
        return map(InFlight.arrive, pipeline.stage("render", map(Transfers(self._compute).download, drawn)))

    def on_device(self, batches: Iterable[Landmarks]) -> Iterator[Frames]:
        renderer, halving = self.renderer, Halving()

        def drawn(batch: Landmarks, frames: slice) -> Frames:
            piece = batch[frames]
            return Frames(renderer(piece.points, piece.cues), piece.times)

        return (piece for batch in batches for piece in halving.pieces(functools.partial(drawn, batch), len(batch)))

    @torch.no_grad()
    def draw(self, points: Tensor, cues: Tensor | None = None) -> Tensor:
        """Frames on the CPU, in the caller's thread."""
        return self.renderer(points, cues).cpu()


def together(faces: tuple[Landmarks, ...]) -> Landmarks:
    return replace(faces[0], points=torch.cat([face.points for face in faces], 1))
