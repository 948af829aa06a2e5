"""The photos and clips in a data folder, and the split that each person belongs to."""

import tarfile
import tomllib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from animator.core.errors import AnimatorError

Split = Literal["validation", "development", "training"]

_PHOTO_SUFFIXES = (".webp", ".jpg", ".jpeg", ".png", ".heic", ".avif", ".tif", ".tiff", ".bmp")
_CLIP_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
_SETS = "sets.toml"
_FOLDERS = ("portraits", "expressions", "clips")


@dataclass(frozen=True)
class Clip:
    """A video file, and the person in it."""

    path: Path
    identity: str


@dataclass(frozen=True)
class SetTraits:
    """What `sets.toml` can say of a set of portraits."""

    soft: bool = False  # too blurred to teach detail
    training_only: bool = False  # its people cannot be told apart, so none is held out
    classes: str = """background skin nose glasses eyes eyes eyebrows eyebrows ears ears teeth upper_lip lower_lip hair
    hat earrings neck neck clothes"""  # what each number in its label maps stands for


@dataclass(frozen=True)
class Portrait:
    """A photo's encoded bytes, with its file stem as `key` and the person in it."""

    key: str
    identity: str
    data: bytes
    traits: SetTraits = SetTraits()


def split_of(name: str) -> Split:
    """Return a person's split by a hash of their name: an eighth each for validation and development."""
    remainder = zlib.crc32(name.encode()) % 8
    return "validation" if remainder == 0 else "development" if remainder == 1 else "training"


def person_in(name: str) -> str:
    """Return the person in a photo: its name up to the second underscore."""
    return "_".join(name.split("_")[:2])


def _paths(root: Path, folder: str) -> list[Path]:
    """List the files under `root/folder`. A root without the usual folders holds both portraits and clips itself."""
    is_plain = folder != "expressions" and not any((root / name).is_dir() for name in _FOLDERS)
    found = (root if is_plain else root / folder).rglob("[!.]*.*")
    # A run's own sample sheets are no data.
    return sorted(path for path in found if path.is_file() and not path.with_name("log.jsonl").exists())


def clips(root: Path, split: Split | None) -> list[Clip]:
    """Return each `IDENTITY_anything.mp4` under `root/clips` that is in the split, or all for None."""
    paths = (path for path in _paths(root, "clips") if path.suffix.lower() in _CLIP_SUFFIXES)
    found = [Clip(path, path.stem.partition("_")[0]) for path in paths]
    return [clip for clip in found if split in (None, split_of(clip.identity))]


def acted_clips(root: Path) -> list[Clip]:
    """Return the training people's clips under `root/acted`, which hold strong expressions."""
    found = (Clip(path, path.stem.partition("_")[0]) for path in sorted(root.glob("acted/[!.]*.*")))
    return [
        clip for clip in found if clip.path.suffix.lower() in _CLIP_SUFFIXES and split_of(clip.identity) == "training"
    ]


def portraits(root: Path, split: Split | None) -> Iterator[Portrait]:
    """Yield the split's photos under `root/portraits` and `root/expressions`, loose or in tar files."""
    sets = _read_sets(root / _SETS if (root / _SETS).exists() else Path(__file__).with_name(_SETS))
    for folder in ("portraits", "expressions"):
        for name, data in _files(_paths(root, folder)):
            key = name.stem
            identity = key if folder == "portraits" else person_in(key)
            is_photo = name.suffix.lower() in _PHOTO_SUFFIXES and not key.endswith(".labels")
            traits = next((sets[pattern] for pattern in sets if fnmatchcase(key, pattern)), SetTraits())
            if is_photo and split in (None, "training" if traits.training_only else split_of(identity)):
                yield Portrait(key, identity, data, traits)


def _read_sets(path: Path) -> dict[str, SetTraits]:
    try:
        return {pattern: SetTraits(**traits) for pattern, traits in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (ValueError, TypeError) as error:
        remedy = "Give each set soft, training_only or classes"
        raise AnimatorError(f"{path} cannot be read ({error}). {remedy}.") from error


def label_maps(root: Path) -> dict[str, bytes]:
    """Return the bytes of each portrait's `KEY.labels.png`, by key."""
    files = _files(_paths(root, "portraits"))
    return {name.stem.removesuffix(".labels"): data for name, data in files if name.stem.endswith(".labels")}


def _files(paths: list[Path]) -> Iterator[tuple[Path, bytes]]:
    for path in paths:
        if path.suffix.lower() in _PHOTO_SUFFIXES:
            yield path, path.read_bytes()
        if path.suffix != ".tar":
            continue
        with tarfile.open(path) as archive:
            for member in archive:
                if content := archive.extractfile(member):
                    yield Path(member.name), content.read()
