"""A prepared source, and the jobs that run the stages from end to end."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from animator import media
from animator.batches import AnyBatch, Frames, Landmarks, rebatch
from animator.engine.devices import choose_compute
from animator.engine.drivers import Driver, is_still, locate_face, open_driver, track_frames
from animator.engine.pipeline import Pipeline
from animator.engine.transfers import InFlight, Transfers
from animator.errors import AnimatorError
from animator.files import check_input, check_output
from animator.motion.file import write_motion
from animator.motion.stream import follow
from animator.options import MotionMode, Precision, RendererName, check_choice
from animator.rendering.painters import load_painters
from animator.rendering.renderer import Renderer

AnyPath = str | PathLike[str]
Picture = NDArray[np.uint8]
Progress = Callable[[int, int | None], None]  # frames done, and frames expected if known

_MOST_VIDEO_PIXELS = 3840 * 2160


@dataclass(frozen=True)
class Outcome:
    path: Path
    frame_count: int
    frames_without_face: tuple[range, ...]  # counted from 0


class Animator:
    """One portrait, prepared once, for any number of drivers.

    `source` is a photo's path or a (height, width, 3 or 4) uint8 RGB array. `weights` names a mouth network to use
    in place of the shipped one.
    """

    def __init__(
        self,
        source: AnyPath | Picture,
        *,
        renderer: RendererName = "hybrid",
        device: str = "auto",
        precision: Precision = "auto",
        weights: AnyPath | None = None,
    ) -> None:
        check_choice("renderer", renderer, RendererName)
        self._compute = choose_compute(device, precision)
        self._inputs = [Path(path) for path in (source, weights) if isinstance(path, str | PathLike)]
        for path in self._inputs:
            check_input(path)
        self._name = "The source" if isinstance(source, np.ndarray) else str(source)
        self._picture = _as_tensor(source) if isinstance(source, np.ndarray) else media.read_photo(Path(source))
        self._points = locate_face(self._picture, self._name, self._compute)
        own = [Path(weights)] if weights else []
        self._painters = load_painters(renderer, self._compute.device, self._compute.dtype, own)
        self._renderers: dict[float, Renderer] = {}

    def frames(
        self, driver: Iterable[Picture], *, frame_rate: float = 30, motion: MotionMode = "relative"
    ) -> Iterator[Picture]:
        """One frame at the source's size for each RGB frame of the driver, which is read lazily, from a thread."""
        check_choice("motion", motion, MotionMode)
        if not frame_rate > 0:
            raise ValueError(f"frame_rate must be above 0, not {frame_rate}")
        timed = (
            Frames(_as_tensor(picture)[None], torch.tensor([number / frame_rate], dtype=torch.float64))
            for number, picture in enumerate(driver)
        )

        def generate() -> Iterator[Picture]:
            with Pipeline() as pipeline:
                for batch in self._render(track_frames(timed, pipeline, self._compute), pipeline, motion, 1):
                    yield from batch.pixels.numpy()

        return generate()

    def write(
        self,
        driver: AnyPath,
        output: AnyPath,
        *,
        motion: MotionMode = "relative",
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Outcome:
        """Animate from a video, a photo or a motion file, into a video or, from a still driver, a picture."""
        check_choice("motion", motion, MotionMode)
        driver, output = Path(driver), Path(output)
        _check_job(driver, output, self._inputs, overwrite)
        with open_driver(driver, self._compute) as (opened, pipeline):
            if output.suffix.lower() in media.PHOTO_SUFFIXES:
                (still,) = self._render(opened, pipeline, motion, 1)
                media.write_photo(output, still.pixels[0])
            else:
                scale = self._video_scale()
                width, height = self._size(scale)
                batches = _reported(self._render(opened, pipeline, motion, scale), opened, progress)
                rate, sound = opened.frame_rate, opened.sound
                with media.VideoWriter(output, width=width, height=height, frame_rate=rate, sound_from=sound) as writer:
                    for batch in batches:
                        writer.write(batch)
        return Outcome(output, opened.frames_read, tuple(opened.without_face))

    def _video_scale(self) -> float:
        scale = min(math.sqrt(_MOST_VIDEO_PIXELS / math.prod(self._size(1))), 1)
        if scale < 1:
            notice = "%s has more pixels than 4K video, so the result is %d x %d."
            logging.getLogger(__name__).warning(notice, self._name, *self._size(scale))
        return scale

    def _size(self, scale: float) -> tuple[int, int]:
        height, width = self._picture.shape[:2]
        return (width, height) if scale == 1 else (int(width * scale) // 2 * 2, int(height * scale) // 2 * 2)

    def _render(
        self, driver: Iterable[Landmarks], pipeline: Pipeline, motion: MotionMode, scale: float
    ) -> Iterator[Frames]:
        """Starts the stages that move, warp and paint."""
        width, height = self._size(scale)
        across, down = width / self._picture.shape[1], height / self._picture.shape[0]
        points = self._points * torch.tensor([across, down, across])
        if scale not in self._renderers:
            picture = torch.from_numpy(cv2.resize(self._picture.numpy(), (width, height), interpolation=cv2.INTER_AREA))
            with torch.no_grad():
                self._renderers[scale] = Renderer(picture, points, self._compute.device, self._painters)
                self._renderers[scale](points[None])  # loads the kernels while the driver's first frames are tracked
        render, transfers = self._renderers[scale], Transfers(self._compute.device)
        targets = rebatch(follow(points, driver, motion), self._compute.batch_size(width, height))
        warped = pipeline.stage("warp", ((render.warp(batch.points), batch) for batch in targets))
        painted = (Frames(render.paint(frames, batch.points), batch.times) for frames, batch in warped)
        return map(InFlight.arrive, pipeline.stage("paint", map(transfers.download, painted)))


def animate(
    source: AnyPath,
    driver: AnyPath,
    output: AnyPath | None = None,
    *,
    motion: MotionMode = "relative",
    renderer: RendererName = "hybrid",
    device: str = "auto",
    precision: Precision = "auto",
    weights: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Make the portrait `source` act like the face in `driver`: a video, a photo or a motion file.

    `output` defaults to SOURCE--DRIVER.mp4 in the working folder, or .png for a still driver.
    """
    source, driver = Path(source), Path(driver)
    check_input(source)
    output = output or default_output(source, driver)
    _check_job(driver, Path(output), [source], overwrite)  # before the wait for the models
    prepared = Animator(source, renderer=renderer, device=device, precision=precision, weights=weights)
    return prepared.write(driver, output, motion=motion, overwrite=overwrite, progress=progress)


def default_output(source: Path, driver: Path) -> Path:
    return Path(f"{source.stem}--{driver.stem.removesuffix('.motion')}{'.png' if is_still(driver) else '.mp4'}")


def track(
    driver: AnyPath,
    output: AnyPath | None = None,
    *,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Save a driver's landmarks as a motion file, by default DRIVER.motion.npz in the working folder."""
    driver = Path(driver)
    output = Path(output or f"{driver.stem}.motion.npz")
    check_input(driver)
    check_output(output, inputs=[driver], overwrite=overwrite)
    if output.suffix.lower() != ".npz":
        raise AnimatorError(f"{output} is not a name for a motion file. End it in .motion.npz.")
    with open_driver(driver, choose_compute(device)) as (opened, _):
        write_motion(output, _reported(opened, opened, progress), opened.frame_rate)
    return Outcome(output, opened.frames_read, tuple(opened.without_face))


def _check_job(driver: Path, output: Path, sources: list[Path], overwrite: bool) -> None:
    suffixes = [*media.VIDEO_SUFFIXES, *(media.PHOTO_SUFFIXES if is_still(driver) else ())]
    check_output(output, inputs=[driver, *sources], overwrite=overwrite)
    if output.suffix.lower() not in suffixes:
        raise AnimatorError(f"{output} is not a format that this driver gives. End the name in {', '.join(suffixes)}.")


def _reported(batches: Iterable[AnyBatch], driver: Driver, progress: Progress | None) -> Iterator[AnyBatch]:
    done = 0
    for batch in batches:
        yield batch
        done += len(batch)
        if progress:
            progress(done, driver.frame_count_from_header)


def _as_tensor(picture: Picture) -> Tensor:
    picture = np.asarray(picture)
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
        raise ValueError(
            f"a picture must be a (height, width, 3 or 4) uint8 array, not {picture.shape} {picture.dtype}"
        )
    return torch.from_numpy(picture.copy())  # callers may reuse their buffer
