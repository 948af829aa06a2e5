"""The photos and clips in a data folder, and the split that each person belongs to."""

import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Split = Literal["validation", "development", "training"]

_PHOTO_SUFFIXES = (".webp", ".jpg", ".jpeg", ".png")


@dataclass(frozen=True)
class Clip:
    path: Path
    identity: str


@dataclass(frozen=True)
class Portrait:
    key: str
    identity: str
    data: bytes


def split_of(name: str) -> Split:
    if name.startswith("yawdd"):  # it repeats people without naming them
        return "training"
    remainder = zlib.crc32(name.encode()) % 8
    return "validation" if remainder == 0 else "development" if remainder == 1 else "training"


def clips(root: Path, split: Split) -> list[Clip]:
    """Every `IDENTITY_anything.mp4` under `root/clips`."""
    found = [Clip(path, path.stem.partition("_")[0]) for path in sorted((root / "clips").rglob("*.mp4"))]
    return [clip for clip in found if split_of(clip.identity) == split]


def portraits(root: Path, split: Split) -> Iterator[Portrait]:
    """Every photo under `root/portraits` and `root/expressions`, loose or in tar files.

    In `expressions`, photos whose names agree up to the second underscore show one person.
    """
    for folder in ("portraits", "expressions"):
        for name, data in _files(root / folder):
            key = name.stem
            identity = key if folder == "portraits" else "_".join(key.split("_")[:2])
            is_photo = name.suffix.lower() in _PHOTO_SUFFIXES and not key.endswith(".labels")
            if is_photo and split_of(identity) == split:
                yield Portrait(key, identity, data)


def _files(folder: Path) -> Iterator[tuple[Path, bytes]]:
    for path in sorted(folder.rglob("*.*")):
        if path.suffix != ".tar":
            yield path, path.read_bytes()
            continue
        with tarfile.open(path) as archive:
            for member in archive:
                if content := archive.extractfile(member):
                    yield Path(member.name), content.read()
