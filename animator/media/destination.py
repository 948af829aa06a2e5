"""Where frames go: a video, a GIF, a folder, or a picture that shows them side by side."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.options import DEFAULT_ENCODING, Codec, Encoding
from animator.formats.files import check_output
from animator.media.codecs import VIDEO_SUFFIXES, YUV, choose_encoder
from animator.media.folder_writer import check_folder, write_folder
from animator.media.gif_writer import write_gif
from animator.media.photo_writer import PHOTO_SUFFIXES, write_photo
from animator.media.profiles import ColourProfile
from animator.media.video_writer import VideoWriter


@dataclass(frozen=True)
class Destination:
    """An output path and its encoding. The suffix decides the format, and a name without one is a folder."""

    path: Path
    encoding: Encoding = DEFAULT_ENCODING
    overwrite: bool = False

    @staticmethod
    def usual_suffix(codec: Codec | None, *, still: bool, alpha: bool) -> str:
        """Return the default file suffix for this codec and kind of result."""
        if codec is None:
            return ".png" if still else ".webm" if alpha else ".mp4"
        return {"vp9": ".webm", "prores": ".mov"}.get(codec, ".mp4")

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_photo(self) -> bool:
        """Whether the output is a still picture."""
        return self._suffix in PHOTO_SUFFIXES

    @property
    def takes_yuv(self) -> bool:
        """Whether opaque frames may be given as `YuvFrames`."""
        return self._suffix in VIDEO_SUFFIXES and choose_encoder(self.path, self.encoding, alpha=False).pixels == YUV

    def check(self, *, inputs: Iterable[Path], still: bool, needs_alpha: bool = False) -> None:
        """Refuse, before any work is done, what cannot or must not be written."""
        inputs = [file for each in inputs for file in (each.glob("*") if each.is_dir() else [each])]
        (check_output if self._suffix else check_folder)(self.path, inputs=inputs, overwrite=self.overwrite)
        suffixes = [*VIDEO_SUFFIXES, ".gif", *(PHOTO_SUFFIXES if still else ())]
        if self._suffix and self._suffix not in suffixes:
            remedy = f"End the name in {', '.join(suffixes)}, or in nothing for a folder of frames"
            raise AnimatorError(f"{self.path} is not a format that this job gives. {remedy}.")
        if self._suffix in VIDEO_SUFFIXES:
            keeps_alpha = choose_encoder(self.path, self.encoding, alpha=True).pixels_with_alpha is not None
        elif self.encoding.codec:
            raise AnimatorError(f"{self.path} is not a video file, so it has no codec. Leave out `codec`.")
        else:
            keeps_alpha = self._suffix not in (".jpg", ".jpeg")
        if needs_alpha and not keeps_alpha:
            remedy = "Write .webm (VP9), .mov (ProRes), .gif, .png or a folder of frames"
            raise AnimatorError(f"{self.path} cannot hold a transparent background. {remedy}.")

    def write(
        self,
        batches: Iterable[Frames],
        frame_rate: Fraction,
        *,
        sound: Path | None = None,
        profile: ColourProfile | None = None,
    ) -> None:
        """Write the frames so that the first is at time 0, with the audio of the file `sound`, if given."""
        if self.is_photo:
            strip = torch.cat([picture for batch in batches for picture in batch.pixels], 1)
            return write_photo(self.path, strip, profile, overwrite=self.overwrite)
        remaining = iter(batches)
        first = next(remaining)
        with self._writer(first, frame_rate, sound) as write:
            for batch in chain([first], remaining):
                write(batch)

    @contextmanager
    def _writer(self, like: Frames, rate: Fraction, sound: Path | None) -> Iterator[Callable[[Frames], None]]:
        if self._suffix not in VIDEO_SUFFIXES:
            opened = partial(write_gif, frame_rate=rate) if self._suffix else write_folder
            with opened(self.path, overwrite=self.overwrite) as write:
                yield lambda batch: write(Frames(batch.pixels, batch.times - like.times[0]))
            return
        with self.video_writer(like, rate, sound) as writer:
            yield writer.write

    def video_writer(
        self, like: Frames, rate: Fraction, sound: Path | None = None, *, live: bool = False
    ) -> VideoWriter:
        """Open a video writer for frames with the size and channels of `like`."""
        height, width, channels = like.picture_shape
        return VideoWriter(
            self.path,
            width=width,
            height=height,
            frame_rate=rate,
            sound_from=sound,
            alpha=channels == 4,
            encoding=self.encoding,
            from_zero=True,
            live=live,
            overwrite=self.overwrite,
        )
