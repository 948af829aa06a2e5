"""The jobs of part-wise remixing: label maps, gene files, and remixed photos and videos."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from animator import media
from animator.api.outputs import Outcome, ProgressCounter
from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.limits import MOST_PIXELS
from animator.core.options import (
    DEFAULT_ENCODING,
    MOST_STEPS,
    AnyPath,
    Codec,
    Donors,
    Encoding,
    Precision,
    Progress,
    TextureOwner,
    TrackerName,
    check_range,
    split_options,
)
from animator.formats.files import check_input, check_output
from animator.formats.genes import write_genes
from animator.models.registry import RenderNetworks
from animator.remixing.classes import PALETTE
from animator.remixing.head import Head
from animator.runtime.devices import choose_compute
from animator.runtime.pipeline import Pipeline
from animator.sources import framing
from animator.sources.opening import Picture, as_paths, as_tensor, is_video
from animator.sources.remix import RemixStage
from animator.sources.video import VideoSource
from animator.tracking.setup import TrackerSetup

_MORPH_SECONDS, _MORPH_RATE = 2, 30


class Remixer:
    """Donors, prepared once, for any number of receptors.

    `parts` gives each part a donor, a photo or a gene file, or a donor and an amount from 0 to 1.
    """

    def __init__(
        self,
        parts: Donors | None = None,
        *,
        texture: TextureOwner = "receptor",
        face: int | None = None,
        weights: AnyPath | Sequence[AnyPath] | None = None,
        tracker: TrackerName = "built-in",
        device: str = "auto",
        precision: Precision = "auto",
    ) -> None:
        self._tracking = TrackerSetup(choose_compute(device, precision), tracker, face)
        self._remixing = RemixStage(parts or {}, texture, self._tracking, as_paths(weights))
        self.inputs = [*self._remixing.inputs, *as_paths(weights)]

    def _open(self, photo: AnyPath | Picture) -> tuple[Tensor, Tensor, str]:
        picture, name = _read(photo, "The photo")
        return picture, self._tracking.locate(picture, name), name

    @torch.no_grad()
    def head(self, photo: AnyPath | Picture) -> Head:
        return self._remixing.head(*self._open(photo)[:2])

    @torch.no_grad()
    def parse(self, photo: AnyPath | Picture) -> Picture:
        """(height, width) class numbers."""
        labels: Picture = self.head(photo).label_map().numpy()
        return labels

    def remix(self, receptor: AnyPath | Picture, labels: AnyPath | Picture | None = None) -> Picture:
        """`labels` is a painted map: its file, its colours, or class numbers as `parse` gives them."""
        if isinstance(labels, np.ndarray) and labels.ndim == 2:
            check_range("a class", labels.max(initial=0), 0, len(PALETTE) - 1)
            labels = PALETTE.numpy()[labels]
        painted = None if labels is None else _read(labels, "The label map")
        picture: Picture = self._remixing.photo(*self._open(receptor), painted).numpy()
        return picture

    def write(
        self,
        receptor: AnyPath,
        output: AnyPath,
        *,
        labels: AnyPath | None = None,
        steps: int | None = None,
        codec: Codec | None = None,
        quality: int = DEFAULT_ENCODING.quality,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Outcome:
        receptor, destination = (
            Path(receptor),
            media.Destination(Path(output), Encoding(codec, quality, self._tracking.compute.card)),
        )
        if steps is not None:
            check_range("steps", steps, 2, MOST_STEPS)
        if not (self._remixing.inputs or labels) or (steps and labels):
            raise ValueError("a remix needs parts or labels, and steps go only with parts")
        moves = is_video(receptor)
        destination.check(inputs=[receptor, *self.inputs, *as_paths(labels)], overwrite=overwrite, still=not moves)
        if moves and (labels or steps):
            raise AnimatorError(f"{receptor} is a video, and --labels and --steps need a photo. Save a frame of it.")
        if moves:
            return self._write_video(receptor, destination, progress)
        counter = ProgressCounter(steps or 1, progress)
        frames = counter.count(
            self._morph(receptor, steps, destination)
            if steps
            else [_frame(torch.from_numpy(self.remix(receptor, labels)))]
        )
        if destination.is_photo:
            media.write_photo(destination.path, torch.cat([each.pixels[0] for each in frames], 1))
        else:
            destination.write(frames, _morph_rate(steps or 1))
        return Outcome(destination.path, counter.done)

    def _morph(self, receptor: Path, steps: int, destination: media.Destination) -> Iterator[Frames]:
        picture, points, name = self._open(receptor)
        if not destination.is_photo:
            picture, points = framing.resize_with_points(
                picture, points, framing.video_size(picture.shape[1], len(picture), name)
            )
        elif picture[..., 0].numel() * steps > MOST_PIXELS:
            raise AnimatorError(f"A strip of {steps} copies of {name} is too large. Use fewer steps, or write a video.")
        pictures = self._remixing.morph(picture, points, name, [step / (steps - 1) for step in range(steps)])
        return (_frame(each, step / _morph_rate(steps)) for step, each in enumerate(pictures))

    def _write_video(self, receptor: Path, destination: media.Destination, progress: Progress | None) -> Outcome:
        footage = VideoSource(receptor, self._tracking, RenderNetworks(), framing.Framing(), self._remixing)
        counter = ProgressCounter(footage.info.frame_count_from_header, progress)
        with Pipeline() as pipeline:
            destination.write(counter.count(footage.replay(pipeline)), footage.info.frame_rate, sound=receptor)
        return Outcome(destination.path, counter.done, tuple(footage.without_face))


def _read(photo: AnyPath | Picture, name: str) -> tuple[Tensor, str]:
    return (as_tensor(photo), name) if isinstance(photo, np.ndarray) else (media.read_photo(Path(photo)), str(photo))


def _frame(picture: Tensor, time: Fraction = Fraction(0)) -> Frames:
    return Frames(picture[None], torch.tensor([float(time)], dtype=torch.float64))


def _morph_rate(steps: int) -> Fraction:
    return min(Fraction(steps, _MORPH_SECONDS), Fraction(_MORPH_RATE))


def remix(receptor: AnyPath, output: AnyPath | None = None, *, parts: Donors | None = None, **options: Any) -> Outcome:
    """Give the face in a photo or a video other people's part shapes, or those of a painted label map.

    The options are those of `Remixer` and of its `write`. `output` defaults to RECEPTOR--remixed.png, or .mp4.
    """
    receptor = Path(receptor)
    media.check_media(receptor)
    preparing = split_options(options, Remixer)
    suffix = media.Destination.usual_suffix(options.get("codec"), still=not is_video(receptor), alpha=False)
    return Remixer(parts, **preparing).write(receptor, output or f"{receptor.stem}--remixed{suffix}", **options)


def _new_file(photo: AnyPath, output: AnyPath | None, ending: str, overwrite: bool) -> Path:
    check_input(Path(photo))
    path = Path(output or Path(photo).stem + ending)
    check_output(path, inputs=[Path(photo)], overwrite=overwrite)
    if path.suffix.lower() != Path(ending).suffix:
        raise AnimatorError(f"{path} is not a name for this kind of file. End it in {Path('_' + ending).suffix}.")
    return path


def parse(photo: AnyPath, output: AnyPath | None = None, *, overwrite: bool = False, **options: Any) -> Outcome:
    """Save each pixel's class as a palette PNG, by default PHOTO.labels.png. The options are those of `Remixer`."""
    path = _new_file(photo, output, ".labels.png", overwrite)
    media.write_classes(path, torch.from_numpy(Remixer(**options).parse(photo)), PALETTE)
    return Outcome(path, 1)


@torch.no_grad()
def genes(photo: AnyPath, output: AnyPath | None = None, *, overwrite: bool = False, **options: Any) -> Outcome:
    """Save a face's genes, to use as a donor, by default as PHOTO.genes.npz. The options are those of `Remixer`."""
    path = _new_file(photo, output, ".genes.npz", overwrite)
    write_genes(path, Remixer(**options).head(photo))
    return Outcome(path, 1)
