"""The jobs of part-wise remixing: label maps, gene files, and remixed photos and videos."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from animator import media
from animator.api.options import ParseOptions, RemixerOptions, RemixOptions, RemixWriteOptions, as_paths, input_paths
from animator.api.outputs import Outcome, deliver, destination_for
from animator.api.preparation import tracker_for
from animator.core.batches import single_frame
from animator.core.errors import AnimatorError, OptionError
from animator.core.keywords import check_range, select, takes_options
from animator.core.limits import MOST_PIXELS
from animator.core.options import AnyPath, Donors
from animator.core.streams import BatchStream
from animator.formats.files import check_input, check_output, check_suffix
from animator.formats.genes import GeneFile, write_genes
from animator.models.registry import RenderNetworks
from animator.remixing.classes import PALETTE
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.parsing import label_map
from animator.runtime.pipeline import Pipeline
from animator.sources import framing
from animator.sources.framing import Framing
from animator.sources.opening import Picture, as_tensor, is_video
from animator.sources.remix import RemixStage
from animator.sources.video import VideoSource

_MORPH_SECONDS, _MORPH_RATE = 2, 30


class Remixer:
    """Donors, prepared once, for any number of receptors.

    Example:
        >>> Remixer({"mouth": "donor.jpg", "nose": ("donor.jpg", 0.5)}).write("source.jpg", "remixed.png")
    """

    @takes_options
    def __init__(self, parts: Donors | None = None, **options: Unpack[RemixerOptions]) -> None:
        """Prepare the donors.

        Args:
            parts: For each part, a photo or a gene file, perhaps with an amount from 0 to 1.

        Raises:
            AnimatorError: A donor cannot be read, or does not show its part.
        """
        self._tracker, self._has_parts = tracker_for(options, options["face"]), bool(parts)
        self._stage = RemixStage(parts or {}, options["texture"], self._tracker, as_paths(options["weights"]))
        self._inputs = input_paths({**options, "parts": parts})

    def _open(self, photo: AnyPath | Picture) -> tuple[Tensor, Tensor, str]:
        picture, name = _read(photo, "The photo")
        return picture, self._tracker.locate(picture, name), name

    def _head(self, photo: AnyPath | Picture) -> ParsedHead:
        return self._stage.head(*self._open(photo)[:2])

    def parse(self, photo: AnyPath | Picture) -> Picture:
        """Return the (height, width) class numbers of a photo, which is a path or an RGB array."""
        return label_map(self._head(photo), self._stage.networks).numpy()

    def remix(self, receptor: AnyPath | Picture, labels: AnyPath | Picture | None = None) -> Picture:
        """Return a remixed photo, as a (height, width, 3 or 4) uint8 array.

        Args:
            receptor: A path or an RGB array.
            labels: A painted map: its file, its colours, or class numbers as `parse` gives them.
        """
        if isinstance(labels, np.ndarray) and labels.ndim == 2:
            check_range("a class", labels.max(initial=0), 0, len(PALETTE) - 1)
            labels = PALETTE.numpy()[labels]
        painted = None if labels is None else _read(labels, "The label map")
        return self._stage.photo(*self._open(receptor), painted).numpy()

    @takes_options
    def write(self, receptor: AnyPath, output: AnyPath, **options: Unpack[RemixWriteOptions]) -> Outcome:
        """Remix a photo or a video into a file.

        Raises:
            AnimatorError: The receptor cannot be read or hides a part, or the output cannot or must not be written.
        """
        receptor, labels, steps = Path(receptor), options["labels"], options["steps"]
        if not (self._has_parts or labels):
            raise OptionError("Say what to change: give `parts` a donor, as hair=donor.jpg, or give `labels`.")
        moves, destination = is_video(receptor), destination_for(output, options, self._tracker.compute)
        destination.check(inputs=[receptor, *self._inputs, *input_paths(options)], still=not moves)
        if moves and (labels or steps):
            raise AnimatorError(f"{receptor} is a video, and `labels` and `steps` need a photo. Save a frame of it.")
        if moves:
            video = VideoSource(receptor, self._tracker, RenderNetworks(), Framing(), self._stage)
            with Pipeline() as pipeline:
                return deliver(video.replay(pipeline), destination, options["progress"])
        pictures = (
            self._morph(receptor, steps, destination) if steps else [torch.from_numpy(self.remix(receptor, labels))]
        )
        rate = min(Fraction(steps or 1, _MORPH_SECONDS), Fraction(_MORPH_RATE))
        frames = (single_frame(picture, float(step / rate)) for step, picture in enumerate(pictures))
        return deliver(
            BatchStream(frames, rate, steps or 1), destination, options["progress"], media.read_profile(receptor)
        )

    def _morph(self, receptor: Path, steps: int, destination: media.Destination) -> Iterable[Tensor]:
        picture, points, name = self._open(receptor)
        if not destination.is_photo:
            size = framing.video_size(picture.shape[1], len(picture), name)
            picture, points = framing.resize_with_points(picture, points, size)
        elif picture[..., 0].numel() * steps > MOST_PIXELS:
            raise AnimatorError(f"A strip of {steps} copies of {name} is too large. Use fewer steps, or write a video.")
        return self._stage.morph(picture, points, name, [step / (steps - 1) for step in range(steps)])


def _read(photo: AnyPath | Picture, name: str) -> tuple[Tensor, str]:
    return (as_tensor(photo), name) if isinstance(photo, np.ndarray) else (media.read_photo(Path(photo)), str(photo))


@takes_options
def remix(receptor: AnyPath, output: AnyPath | None = None, **options: Unpack[RemixOptions]) -> Outcome:
    """Give a face other people's part shapes, or those of a painted label map.

    Args:
        receptor: A photo or a video.
        output: By default RECEPTOR--remixed.png, or .mp4.

    Raises:
        AnimatorError: An input cannot be read or hides a part, or the output cannot or must not be written.

    Example:
        >>> remix("source.jpg", "remixed.png", parts={"hair": "donor.jpg"})
    """
    media.check_media(receptor := Path(receptor))
    suffix = media.Destination.usual_suffix(options["codec"], still=not is_video(receptor), alpha=False)
    remixer = Remixer(options["parts"], **select(RemixerOptions, options))
    return remixer.write(receptor, output or f"{receptor.stem}--remixed{suffix}", **select(RemixWriteOptions, options))


def _new_file(photo: Path, output: AnyPath | None, kind: str, ending: str, overwrite: bool) -> Path:
    check_input(photo)
    check_output(path := Path(output or photo.stem + ending), inputs=[photo], overwrite=overwrite)
    check_suffix(path, kind, ending)
    return path


@takes_options
def parse(photo: AnyPath, output: AnyPath | None = None, **options: Unpack[ParseOptions]) -> Outcome:
    """Save the class of each of a photo's pixels as a palette PNG, by default PHOTO.labels.png.

    Raises:
        AnimatorError: The photo cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> parse("source.jpg", "map.png")
    """
    path = _new_file(Path(photo), output, "a label map", ".labels.png", options["overwrite"])
    labels = Remixer(**select(RemixerOptions, options)).parse(photo)
    media.write_classes(path, torch.from_numpy(labels), PALETTE, overwrite=options["overwrite"])
    return Outcome(path, 1)


@takes_options
def genes(photo: AnyPath, output: AnyPath | None = None, **options: Unpack[ParseOptions]) -> Outcome:
    """Save the shapes of a photo's face parts, to use as a donor, by default as PHOTO.genes.npz.

    Raises:
        AnimatorError: The photo cannot be read or shows no face, or the output cannot or must not be written.

    Example:
        >>> genes("donor.jpg", "donor.genes.npz")
    """
    path = _new_file(Path(photo), output, "a gene file", ".genes.npz", options["overwrite"])
    remixer = Remixer(**select(RemixerOptions, options))
    head, networks = remixer._head(photo), remixer._stage.networks
    stored = GeneFile(genes_of(head, networks).values, head.frontal_labels, head.frontal.points, networks.fingerprint)
    write_genes(path, stored, overwrite=options["overwrite"])
    return Outcome(path, 1)
