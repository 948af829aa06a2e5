"""Follows one face through frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from animator.batches import Frames, Landmarks, whole_groups
from animator.sampling import pixel_centres
from animator.topology import MESH_POINT_COUNT, POINT_COUNT
from animator.tracking.detection import detect, region_around, region_distance
from animator.tracking.finder import Finder, left_to_right
from animator.tracking.mesh import Mesh
from animator.tracking.networks import load_networks
from animator.tracking.reading import with_cues

GROUP = 8  # frames whose crops are interpolated between two key frames
_WELL_FRAMED = 0.08  # a crop further than this from its own landmarks' region is done again
_STILL = 0.025  # a key region that moved less is kept, so a still face gives still landmarks
_STEADYING_SHIFT = 0.007
_MOST_CANDIDATES = 4
_SAME_PLACE = 0.5  # in region sides
_LOOK_AROUND_EVERY = 8  # groups; faces seen beside the followed one are never taken for it
_TILE_EVERY = 4  # groups; tiles cost several times the whole view


@dataclass(frozen=True)
class Planned(Frames):
    regions: Tensor  # (frames, 3, 4), to try in turn


class Tracker(Finder):
    """The chosen face at first, then that same face for as long as it is there."""

    def __init__(self, device: torch.device, face: int | None = None) -> None:
        super().__init__(face)
        networks = load_networks(device)
        self._detector, self._mesh = networks.detector, Mesh(networks.mesh)

    def locate(self, picture: Tensor) -> Tensor | None:
        picture = picture[..., :3].contiguous()
        points = self._search(picture, _State())
        return None if points is None else self._steadied(picture, points)

    def locate_all(self, picture: Tensor) -> Tensor:
        picture = picture[..., :3].contiguous()
        faces = self._everyone(picture)
        return torch.stack([self._steadied(picture, face[None]) for face in faces]) if len(faces) else faces

    def stages(self) -> dict[str, Callable[[Iterable[Any]], Iterator[Any]]]:
        return {"plan": self.plan, "track": partial(map, self.track_planned)}

    def follower(self) -> Callable[[Tensor], Tensor | None]:
        state = _State()

        def follow(picture: Tensor) -> Tensor | None:
            picture = picture[..., :3].contiguous()
            region = state.region if state.region is not None and not state.missed else self._follow(picture, state)
            seen = None if region is None else self._run(picture[None], region.expand(1, 3, 4), torch.zeros(1))
            points = seen.points if seen is not None and seen.found else None
            state.update(None if points is None else state.steady(region_around(points)[0]))
            return None if points is None else points[0]

        return follow

    def _everyone(self, picture: Tensor) -> Tensor:
        faces = torch.zeros(0, MESH_POINT_COUNT, 3)

        def is_new(region: Tensor) -> bool:
            return not len(faces) or bool((region_distance(region, region_around(faces)) > _SAME_PLACE).all())

        for region in torch.cat([detect(self._detector, picture, tiled=tiled) for tiled in (False, True)]):
            points = self._settle(picture, region, tolerance=_STILL) if is_new(region) else None
            if points is not None and is_new(region_around(points)):
                faces = torch.cat([faces, points])
        if len(faces) > 1:  # a pattern that passes for a face would shift everyone's number
            sureness = self._mesh.sureness(picture.expand(len(faces), -1, -1, -1), region_around(faces))
            faces = faces[sureness >= sureness.max().clamp(max=24) / 4]
        return left_to_right(faces)

    def _steadied(self, picture: Tensor, points: Tensor) -> Tensor:
        # The network's answer wanders by a pixel as its crop shifts; the mean over shifted crops does not.
        region = region_around(points)
        shifts = functional.pad(pixel_centres(3, 3).view(-1, 2) - 1.5, (0, 2))
        regions = region + shifts * region[:, 2:].norm() * _STEADYING_SHIFT
        return self._mesh(picture.expand(len(regions), -1, -1, -1), regions)[0].mean(0)

    def locate_centred(self, pictures: Tensor) -> Landmarks:
        """Faces that roughly fill their square pictures, as in data sets: one batch, and no detection."""
        side = pictures.shape[1]
        guess = torch.tensor([0.5, 0.56, 0.85, 0]) * side
        return self._run(pictures, guess.expand(len(pictures), 3, 4), torch.zeros(len(pictures)))

    def track(self, batches: Iterable[Frames]) -> Iterator[Landmarks]:
        """Landmarks for every frame. Crops depend only on a frame's place in the stream, never on the batch size."""
        return map(self.track_planned, self.plan(batches))

    def plan(self, batches: Iterable[Frames]) -> Iterator[Planned]:
        """The first third of tracking, which can be a stage of its own: where to look in each frame."""
        state = _State()
        for frames in whole_groups(batches, GROUP):
            pictures = frames.pixels[..., :3].contiguous()
            plans = [self._plan(group, state) for group in torch.split(pictures, GROUP)]
            yield Planned(pictures, frames.times, torch.cat(plans))

    def track_planned(self, frames: Planned) -> Landmarks:
        return with_cues(frames.pixels, self._run(frames.pixels, frames.regions, frames.times))

    def _plan(self, group: Tensor, state: "_State") -> Tensor:
        """(frames, 3, 4): each frame's interpolated region, then the key regions before and after. NaN if lost."""
        if state.groups == 0:
            state.update(self._follow(group[0], state))
        before = state.region if state.missed == 0 else None
        after = self._follow(group[-1], state)
        state.update(after)
        if before is None:
            before = after
        if before is None:
            return torch.full((len(group), 3, 4), torch.nan)
        after = before if after is None else after
        share = torch.arange(1, len(group) + 1)[:, None] / len(group)
        return torch.stack([each.expand(len(group), 4) for each in (before.lerp(after, share), before, after)], 1)

    def _follow(self, picture: Tensor, state: "_State") -> Tensor | None:
        points = None if state.region is None else self._settle(picture, state.region)
        if points is None:
            points = self._search(picture, state)
        elif state.groups % _LOOK_AROUND_EVERY == _LOOK_AROUND_EVERY - 1:
            state.note_bystanders(detect(self._detector, picture), points)
        return None if points is None else state.steady(region_around(points)[0])

    def _run(self, pictures: Tensor, plans: Tensor, times: Tensor) -> Landmarks:
        points = plans.new_zeros(len(plans), POINT_COUNT, 3)
        found = torch.zeros(len(plans), dtype=torch.bool)
        planned = plans[:, 0, 0].isfinite()

        def attempt(chosen: Tensor, regions: Tensor) -> Tensor:
            if chosen.any():
                subset = pictures if chosen.all() else pictures[chosen]
                points[chosen], found[chosen] = self._mesh(subset, regions[chosen])
            return torch.where(chosen[:, None], regions, used)

        used = plans[:, 0]
        used = attempt(planned, used)
        for key in (1, 2):  # across a cut, only one of the key regions holds the face
            used = attempt(planned & ~found, plans[:, key])
        for _ in range(2):
            own = region_around(points)
            used = attempt(found & (region_distance(used, own) > _WELL_FRAMED), own)
        return Landmarks(points * found[:, None, None], found, times)

    def _settle(self, picture: Tensor, region: Tensor, tolerance: float = 2 * _WELL_FRAMED) -> Tensor | None:
        """Crop again around the landmarks until they sit well in their crop."""
        for _ in range(4):
            points, found = self._mesh(picture[None], region[None], rough=True)
            if not found:
                return None
            region, used = region_around(points)[0], region
            if region_distance(used, region) < tolerance:
                break
        return points

    def _search(self, picture: Tensor, state: "_State") -> Tensor | None:
        if self._face and state.region is None:
            if (chosen := self._choose(faces := self._everyone(picture))) is None:
                return None
            state.note_bystanders(region_around(faces), chosen[None])
            return chosen[None]
        for tiled in (False, True) if state.missed % _TILE_EVERY == 0 else (False,):
            regions = detect(self._detector, picture, tiled=tiled)
            for region in state.candidates(regions)[:_MOST_CANDIDATES]:
                if (points := self._settle(picture, region, tolerance=_STILL)) is not None:
                    state.note_bystanders(regions, points)
                    return points
        return None


class _State:
    """Where the face was last seen, how many key frames ago, and where other people were."""

    def __init__(self) -> None:
        self.region: Tensor | None = None
        self.bystanders: Tensor | None = None
        self.missed = 0
        self.groups = 0

    def update(self, region: Tensor | None) -> None:
        self.groups += 1
        self.missed = self.missed + 1 if region is None else 0
        self.region = self.region if region is None else region

    def steady(self, region: Tensor) -> Tensor:
        return self.region if self.region is not None and region_distance(region, self.region) < _STILL else region

    def note_bystanders(self, regions: Tensor, face: Tensor) -> None:
        self.bystanders = regions[region_distance(regions, region_around(face)) > _SAME_PLACE]

    def candidates(self, regions: Tensor) -> Tensor:
        """The regions that may hold the face, likeliest first. Bystanders are followed as they move."""
        if self.region is None or self.bystanders is None or not len(regions):
            return regions
        distances = region_distance(regions, self.region)
        taken = torch.zeros_like(distances, dtype=torch.bool)
        for bystander in self.bystanders:
            distance, nearest = region_distance(regions, bystander).min(0)
            if distance < min(_SAME_PLACE, float(distances[nearest])):
                bystander[:], taken[nearest] = regions[nearest], True
        return regions[~taken][distances[~taken].argsort()]
