"""Looping GIFs, written as their frames arrive."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image, ImageChops, ImageStat

from animator.core.batches import Frames
from animator.formats.files import atomic_output, explain_write_errors
from animator.media.outputs import SYNTHETIC_NOTICE

_CLEAR = 255  # the transparent palette index
_SHORTEST = 2  # hundredths of a second; browsers slow shorter frames down
_NEW_PALETTE_RATIO = 1.5  # the palette is rebuilt once its error has grown by this factor
_KEEP, _ERASE = 1, 2  # what becomes of a frame when the next is shown
_BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) // 2 - 4
# Teeth and the inside of a mouth, which the first frame may not show.
_MOUTH_COLOURS = [round(level * share) for level in range(15, 256, 20) for share in (1, 0.96, 0.9, 1, 0.45, 0.45)]


@contextmanager
def write_gif(path: Path, frame_rate: Fraction, *, overwrite: bool) -> Iterator[Callable[[Frames], None]]:
    """Yield a function that appends frames to a looping GIF. The file appears when the block succeeds."""
    with atomic_output(path, overwrite=overwrite) as partial, partial.open("wb") as file:
        gif = _Gif(file)

        def write(frames: Frames) -> None:
            with explain_write_errors(path):
                for pixels, time in zip(frames.pixels.numpy(force=True), frames.times.tolist(), strict=True):
                    gif.add(pixels, round(time * 100))

        yield write
        gif.finish(round(100 / frame_rate))


class _Gif:
    """Encodes a GIF with one palette and an ordered dither, so that only pixels that changed need storing."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._palette, self._usual_error = file, Image.new("P", (1, 1)), -1.0
        self._palette.putpalette(_MOUTH_COLOURS)
        self._shown: NDArray[np.uint8] | None = None
        self._waiting: tuple[Image.Image, int, int] | None = None  # with its time and disposal

    def add(self, pixels: NDArray[np.uint8], time: int) -> None:
        if self._waiting and time - self._waiting[1] < _SHORTEST:
            return
        indexed = self._indexed(pixels[..., :3])
        indices, has_alpha = np.array(indexed), pixels.shape[2] == 4
        if has_alpha:
            clear = pixels[..., 3] < 128
        else:
            clear = indices == self._shown
            self._shown = indices
        indexed.frombytes(np.where(clear, np.uint8(_CLEAR), indices).tobytes())
        indexed.putpalette([*(self._palette.getpalette() or []), 0, 0, 0])
        if self._waiting:
            self._write(time - self._waiting[1])
        else:
            settings = {"loop": 0, "comment": SYNTHETIC_NOTICE, "transparency": _CLEAR}
            self._file.writelines(GifImagePlugin.getheader(indexed.copy(), info=settings)[0])
        self._waiting = indexed, time, _ERASE if has_alpha else _KEEP

    def finish(self, duration: int) -> None:
        self._write(max(duration, _SHORTEST))
        self._file.write(b";")

    def _write(self, duration: int) -> None:
        if self._waiting:
            image, _, disposal = self._waiting
            settings = {"duration": duration * 10, "disposal": disposal, "transparency": _CLEAR}
            self._file.writelines(GifImagePlugin.getdata(image, (0, 0), include_color_table=True, **settings))

    def _indexed(self, colours: NDArray[np.uint8]) -> Image.Image:
        rows, columns = np.ogrid[: colours.shape[0], : colours.shape[1]]
        image = Image.fromarray((colours + _BAYER[rows % 4, columns % 4, None]).clip(0, 255).astype(np.uint8))
        indexed, error = self._match(image)
        if error > _NEW_PALETTE_RATIO * self._usual_error:  # the first frame, or another scene
            count = _CLEAR - len(_MOUTH_COLOURS) // 3
            found = image.quantize(count, Image.Quantize.MAXCOVERAGE, kmeans=100).getpalette() or []
            self._palette.putpalette([*_MOUTH_COLOURS, *found, *[0] * (3 * count - len(found))])
            (indexed, self._usual_error), self._shown = self._match(image), None
        return indexed

    def _match(self, image: Image.Image) -> tuple[Image.Image, float]:
        indexed = image.quantize(palette=self._palette, dither=Image.Dither.NONE)
        return indexed, sum(ImageStat.Stat(ImageChops.difference(indexed.convert("RGB"), image)).mean)
