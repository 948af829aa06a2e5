"""The corpus with its landmarks, which are found once and cached."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import safetensors.torch
import torch
from rich.progress import track
from torch import Tensor

from animator import media
from animator.core.batches import Frames
from animator.formats.files import atomic_output
from animator.tracking import Tracker
from animator.training.data import corpus

_CHUNK = 16
_LONGEST_TAKE = 300  # frames; a longer clip is cut up
_FEW_PEOPLE = 32
_HELD_OUT_EVERY = 8  # takes, where there are too few people to hold any out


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
        """Whether the take comes from a video."""
        return isinstance(self.origin, corpus.Clip)

    @property
    def is_sharp_photo(self) -> bool:
        """Whether the take is a photo from a set that is not marked as soft."""
        return isinstance(self.origin, corpus.Portrait) and not self.origin.traits.soft

    def spaced_indices(self, count: int) -> Tensor:
        """Return the evenly spaced indices of at most `count` of the take's pictures."""
        return torch.linspace(0, len(self.points) - 1, min(len(self.points), count)).long()

    def pictures(self, chosen: Tensor | slice = slice(None)) -> Tensor:
        """Decode the pictures at rising indices, as (pictures, H, W, 3) uint8."""
        if isinstance(self.origin, corpus.Portrait):
            return media.decode_photo(self.origin.data, self.name)[None, ..., :3]
        wanted = set(self.frames[chosen].tolist())
        frames = islice(_frames(self.origin.path, 1), max(wanted) + 1)
        return torch.cat([frame.pixels for number, frame in enumerate(frames) if number in wanted])


def group_by_setting(takes: list[Take]) -> list[list[Take]]:
    """Group takes so that each group shows one person in one setting."""
    groups = defaultdict(list)
    for take in takes:
        groups[f"{take.name}#{take.frames[0]}" if take.is_clip else take.identity].append(take)
    return list(groups.values())


def _frames(path: Path, batch_size: int = _CHUNK) -> Iterator[Frames]:
    with media.VideoReader(path) as reader:
        yield from reader.batches(batch_size)


def load_splits(root: Path, cache: Path) -> tuple[list[Take], list[Take]]:
    """Return the training takes and the development takes of a data folder."""
    people = {clip.identity for clip in corpus.clips(root, None)}
    people |= {photo.identity for photo in islice(corpus.portraits(root, None), 1000)}
    if _is_enough(people):
        return load_takes(root, "training", cache), load_takes(root, "development", cache)
    return split_takes(load_takes(root, None, cache))


def split_takes(takes: list[Take]) -> tuple[list[Take], list[Take]]:
    """Split takes into training and development: by person if there are enough people, or else by take."""
    if _is_enough({take.identity for take in takes}):
        splits = [corpus.split_of(take.identity) for take in takes]
    else:
        splits = ["training" if number % _HELD_OUT_EVERY else "development" for number in range(1, len(takes) + 1)]
    training = [take for take, split in zip(takes, splits, strict=True) if split == "training"]
    development = [take for take, split in zip(takes, splits, strict=True) if split == "development"]
    return training, development or training


def _is_enough(people: set[str]) -> bool:
    return len(people) >= _FEW_PEOPLE and {"training", "development"} <= set(map(corpus.split_of, people))


def load_takes(root: Path, split: corpus.Split | None, cache: Path) -> list[Take]:
    """Return the split's takes, or all for None, tracking the files whose landmarks are not yet in `cache`."""
    origins: dict[str, corpus.Clip | corpus.Portrait] = {
        clip.path.relative_to(root).as_posix(): clip for clip in corpus.clips(root, split)
    }
    # In a profile the tracker takes the ear for the face.
    origins |= {photo.key: photo for photo in corpus.portraits(root, split) if not photo.key.endswith("_profile")}
    return _tracked(origins, split or "all", cache)


def load_acted(root: Path, cache: Path) -> list[Take]:
    """Return the takes of any acted clips, which are for training only."""
    return _tracked({clip.path.name: clip for clip in corpus.acted_clips(root)}, "acted", cache)


def _tracked(origins: dict[str, corpus.Clip | corpus.Portrait], group: str, cache: Path) -> list[Take]:
    path = cache / f"landmarks-{group}.safetensors"
    known = safetensors.torch.load(path.read_bytes()) if path.exists() else {}
    if missing := [name for name in origins if name not in known]:
        tracker = Tracker(torch.device("cpu"))
        with torch.no_grad():
            for start in track(range(0, len(missing), _CHUNK), f"Tracking {group} data"):
                known |= _landmarks(tracker, {name: origins[name] for name in missing[start : start + _CHUNK]})
        cache.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as temporary:
            temporary.write_bytes(safetensors.torch.save(known))
    takes = []
    for name, origin in origins.items():
        if len(found := known[name].flatten(1).any(1).nonzero()[:, 0]):
            parts = found.tensor_split(-(-len(found) // _LONGEST_TAKE))
            takes += [Take(name, origin.identity, known[name][frames], frames, origin) for frames in parts]
    return takes


def _landmarks(tracker: Tracker, origins: dict[str, corpus.Clip | corpus.Portrait]) -> dict[str, Tensor]:
    """Track each clip or photo to (pictures, 478, 3) landmarks by name, with zeros where there is no face."""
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
            located = face if found and shape[0] == shape[1] else tracker.locate(photos[name])
            points[name] = torch.zeros(1, 1, 3) if located is None else located[None].clone()
    return points
