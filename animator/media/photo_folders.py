"""Folders of separate photos, and how they are told from a video's frames."""

import re
from pathlib import Path

from PIL import Image

from animator.core.errors import AnimatorError
from animator.media.photo_reader import FORMATS, READ_SUFFIXES, explain_photo_errors
from animator.media.sequences import TIMES_FILE, numbered_pictures


def photos_in(folder: Path) -> list[Path]:
    """Return the photos directly in a folder, by name with 2 before 10, or raise if there are none."""
    photos = [each for each in folder.glob("[!.]*") if each.suffix.lower() in READ_SUFFIXES and each.is_file()]
    if not photos:
        raise AnimatorError(f"{folder} is a folder with no photos directly in it. Name one that holds some.")
    return sorted(photos, key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(20), each.name.lower()))


def holds_frames(folder: Path) -> bool:
    """Tell whether a folder has a table of times, or most of its pictures are one numbered series of one size."""
    if (folder / TIMES_FILE).exists():
        return True
    try:
        series = numbered_pictures(folder)
    except AnimatorError:
        return False
    return 2 * len(series) > len(photos_in(folder)) and len(set(map(_size, series))) == 1


def _size(path: Path) -> tuple[int, int]:
    with explain_photo_errors(str(path)), Image.open(path, formats=FORMATS) as image:
        return image.size
