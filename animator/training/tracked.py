"""The corpus with its landmarks, which are found once and cached."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from rich.progress import track
from torch import Tensor

from animator import media
from animator.batches import Frames
from animator.files import atomic_output
from animator.tracking import Tracker
from animator.training import corpus

_CHUNK = 16


@dataclass(frozen=True)
class Take:
    """One person in one setting: a clip's frames that have a face, or a photo."""

    name: str
    identity: str
    points: Tensor  # (pictures, 478, 3)
    frames: Tensor  # (pictures,) frame numbers
    origin: corpus.Clip | corpus.Portrait

    @property
    def is_clip(self) -> bool:
        return isinstance(self.origin, corpus.Clip)

    def pictures(self) -> Tensor:
        """(pictures, H, W, 3) uint8."""
        if isinstance(self.origin, corpus.Portrait):
            return media.decode_photo(self.origin.data, self.name)[None, ..., :3]
        return Frames.join(list(_frames(self.origin.path))).pixels[self.frames]


def settings_of(takes: list[Take]) -> list[list[Take]]:
    """Takes grouped so that each group shows one person in one setting."""
    groups = defaultdict(list)
    for take in takes:
        groups[take.name if take.is_clip else take.identity].append(take)
    return list(groups.values())


def _frames(path: Path) -> Iterator[Frames]:
    with media.VideoReader(path) as reader:
        yield from reader.batches(16)


def load_takes(root: Path, split: corpus.Split, cache: Path) -> list[Take]:
    origins: dict[str, corpus.Clip | corpus.Portrait] = {
        clip.path.relative_to(root).as_posix(): clip for clip in corpus.clips(root, split)
    }
    # In a profile the tracker takes the ear for the face.
    origins |= {photo.key: photo for photo in corpus.portraits(root, split) if not photo.key.endswith("_profile")}
    path = cache / f"landmarks-{split}.safetensors"
    known = safetensors.torch.load(path.read_bytes()) if path.exists() else {}
    if missing := [name for name in origins if name not in known]:
        tracker = Tracker(torch.device("cpu"))
        with torch.no_grad():
            for start in track(range(0, len(missing), _CHUNK), f"Tracking {split} data"):
                known |= _landmarks(tracker, {name: origins[name] for name in missing[start : start + _CHUNK]})
        cache.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as temporary:
            temporary.write_bytes(safetensors.torch.save(known))
    takes = []
    for name, origin in origins.items():
        if len(frames := known[name].flatten(1).any(1).nonzero()[:, 0]):
            takes.append(Take(name, origin.identity, known[name][frames], frames, origin))
    return takes


def _landmarks(tracker: Tracker, origins: dict[str, corpus.Clip | corpus.Portrait]) -> dict[str, Tensor]:
    """Zero where there is no face."""
    points, photos = {}, {}
    for name, origin in origins.items():
        if isinstance(origin, corpus.Clip):
            points[name] = torch.cat([batch.points for batch in tracker.track(_frames(origin.path))])
        else:
            photos[name] = media.decode_photo(origin.data, name)[..., :3]
    for shape in {photo.shape for photo in photos.values()}:
        names = [name for name, photo in photos.items() if photo.shape == shape]
        guessed = tracker.locate_centred(torch.stack([photos[name] for name in names]))
        for name, face, found in zip(names, guessed.points, guessed.found, strict=True):
            located = face if found else tracker.locate(photos[name])
            points[name] = torch.zeros(1, 1, 3) if located is None else located[None].clone()
    return points
