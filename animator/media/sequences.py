"""Videos that are read picture by picture: a folder of numbered frames, or an animated WebP."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from animator.core.errors import AnimatorError
from animator.formats.files import check_input
from animator.formats.tables import TextTable, parse_number
from animator.media.outputs import over_white
from animator.media.photo_reader import READ_SUFFIXES, explain_photo_errors, read_photo, shown_pixels
from animator.media.timing import USUAL_RATE

TIMES_FILE = "times.csv"
_NUMBER = re.compile(r"\d+")
_WEBP_SIGNATURE = re.compile(rb"RIFF....WEBP", re.DOTALL)
_LONGEST_IGNORED_MS, _SHOWN_INSTEAD_MS = 10, 100  # as in browsers


@dataclass(frozen=True)
class PictureSequence:
    """Each frame's time in seconds, and a function from a frame's number to its RGB pixels."""

    times: list[float]
    read: Callable[[int], NDArray[np.uint8]]


def check_media(path: Path) -> None:
    """Refuse anything but a readable file or a folder of frames."""
    if path.is_dir():
        numbered_pictures(path)
    else:
        check_input(path)


def is_sequence(path: Path) -> bool:
    """Tell whether a video is a folder or a WebP file, which have no sound and which FFmpeg does not read."""
    if path.is_dir():
        return True
    check_input(path)
    with path.open("rb") as file:
        return bool(_WEBP_SIGNATURE.match(file.read(12)))


@contextmanager
def open_sequence(path: Path) -> Iterator[PictureSequence]:
    """Open a folder of frames or an animated WebP. Transparent frames are laid over white."""
    if path.is_dir():
        files = numbered_pictures(path)
        yield PictureSequence(_folder_times(path, files), lambda index: _opaque(read_photo(files[index]).numpy()))
        return
    with explain_photo_errors(str(path)):
        image = Image.open(path, formats=["WEBP"])

    def read(index: int) -> NDArray[np.uint8]:
        with explain_photo_errors(str(path)):
            image.seek(index)
            return _opaque(shown_pixels(image.copy()))

    with image:
        yield PictureSequence([each / 1000 for each in accumulate(_webp_durations(path)[:-1], initial=0)], read)


def _opaque(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return pixels if pixels.shape[2] == 3 else np.asarray(over_white(Image.fromarray(pixels)))


def numbered_pictures(folder: Path) -> list[Path]:
    """Return the folder's frames in natural order, where 2 comes before 10."""
    pictures = [each for each in folder.glob("[!.]*") if each.suffix.lower() in READ_SUFFIXES]
    files = sorted(
        (each for each in pictures if _NUMBER.search(each.stem)),
        key=lambda each: (list(map(int, _NUMBER.findall(each.stem))), each.name),
    )
    if len(files) < (1 if (folder / TIMES_FILE).exists() else 2):
        remedy = "Name a file in it, or a folder of frames such as 1.png, 2.png"
        raise AnimatorError(f"{folder} is a folder with no series of numbered pictures. {remedy}.")
    for one, other in pairwise(files):
        if _NUMBER.sub("0", one.name.lower()) != _NUMBER.sub("0", other.name.lower()):
            cause = f"is a folder with several series of pictures, such as {one.name} and {other.name}"
            raise AnimatorError(f"{folder} {cause}. Name a file in it, or move one series to a folder of its own.")
    return files


def _folder_times(folder: Path, files: list[Path]) -> list[float]:
    if not (table := folder / TIMES_FILE).exists():
        return [float(index / USUAL_RATE) for index in range(len(files))]
    remedy = f"Correct it, or remove it to play the pictures at {USUAL_RATE} frames a second"
    try:
        seconds = {cells["file"]: parse_number(cells["seconds"]) for _, cells in TextTable(table, ["file", "seconds"])}
    except (KeyError, ValueError) as error:
        raise AnimatorError(f"{table} needs a file and a number of seconds in each row. {remedy}.") from error
    if odd := seconds.keys() ^ {each.name for each in files}:
        raise AnimatorError(f"{table} and its folder disagree: only one has {min(odd)}. {remedy}.")
    times = [seconds[each.name] for each in files]
    if times != sorted(times):
        raise AnimatorError(f"{table} has times that run backwards. {remedy}.")
    return times


def _webp_durations(path: Path) -> list[int]:
    """Read each frame's duration in milliseconds from its header, as Pillow would have to decode the frame."""
    durations, place = [], 12
    with path.open("rb") as file:
        end = 8 + int.from_bytes(file.read(8)[4:], "little")
        while place + 8 <= end:
            file.seek(place)
            kind, size = struct.unpack("<4sI", file.read(8))
            if kind == b"ANMF":
                duration = int.from_bytes(file.read(15)[12:], "little")
                durations.append(duration if duration > _LONGEST_IGNORED_MS else _SHOWN_INSTEAD_MS)
            place += 8 + size + size % 2
    return durations
