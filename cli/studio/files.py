"""One visit's uploads and results. The page knows them by random ids, and never names a path."""

import re
import secrets
import shutil
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch import Tensor

import animator
from animator import media
from animator.api.live import LONGEST_SIDE
from animator.ops.sampling import resize
from animator.sources.framing import Framing

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|`]|^\.|[. ]$')  # on some system, or in a message
_MOST_STEM_BYTES, _MOST_SUFFIX_BYTES = 80, 12


@dataclass
class StoredFile:
    """An upload or a result."""

    id: str
    name: str  # as its user knows it
    path: Path
    facts: dict[str, Any] = field(default_factory=dict)  # its kind, size and faces
    made_with: dict[str, Any] | None = None  # a result's options

    @property
    def thumbnail(self) -> Path:
        """A copy of its picture that any browser can show."""
        return self.path.with_name(".thumbnail.webp")

    def inspect(self, device: str) -> None:
        """Learn its kind, size and faces, and make its thumbnail."""
        found = animator.inspect(self.path, device=device)
        self.facts = {"kind": found.kind, "faces": found.faces}
        if found.picture is not None:
            self.facts["height"], self.facts["width"] = found.picture.shape[:2]
            media.write_photo(self.thumbnail, for_screen(torch.from_numpy(found.picture)))

    def delete(self) -> None:
        """Remove it from the disk."""
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def as_json(self) -> dict[str, Any]:
        """Return what the page knows of it."""
        return {"id": self.id, "name": self.name, **self.facts}


class FileStore:
    """Files under `folder`, each in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, StoredFile] = {}

    def __getitem__(self, key: object) -> StoredFile:
        if not (isinstance(key, str) and key in self._files):
            raise animator.AnimatorError("A file is no longer in the studio. Add it again.")
        return self._files[key]

    def add(self, name: str) -> StoredFile:
        """Make room for a file that is yet to be written."""
        key, suffix = secrets.token_urlsafe(12), _cut(PurePosixPath(name).suffix, _MOST_SUFFIX_BYTES)
        (self._folder / key).mkdir()
        self._files[key] = StoredFile(key, name, self._folder / key / _UNSAFE.sub("_", short_stem(name) + suffix))
        return self._files[key]

    def with_names(self, message: str) -> str:
        """Return a message with each file's name in place of its path."""
        for file in list(self._files.values()):
            message = message.replace(str(file.path), file.name)
        return message


def short_stem(name: str) -> str:
    """Return a file name's stem, cut so that two of them still make a name."""
    return _cut(PurePosixPath(name).stem, _MOST_STEM_BYTES) or "file"


def _cut(text: str, most_bytes: int) -> str:
    return text.encode(errors="replace")[:most_bytes].decode(errors="ignore")


def for_screen(picture: Tensor) -> Tensor:
    """Scale a (height, width, channels) picture down to the size of the page's previews."""
    height, width = picture.shape[:2]
    return resize(picture, *Framing(size=min(max(width, height), LONGEST_SIDE)).fitted(width, height))
