"""Follows one face through frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT, Frames, Observations, UploadedFrames, batch_in_multiples
from animator.face.topology import MESH_POINT_COUNT
from animator.models.mediapipe import load_mediapipe
from animator.ops.affine import pixel_centres
from animator.ops.tensors import chosen_frames, repeated_frames
from animator.tracking.base import BaseTracker, Follower, left_to_right
from animator.tracking.detection import region_around, region_distance
from animator.tracking.features import with_features
from animator.tracking.lids import with_corrected_lids
from animator.tracking.mesh import MeshEstimator
from animator.tracking.planner import GROUP, CropPlanner
from animator.tracking.search import NO_FACES, FaceSearch
from animator.tracking.skin_reader import SkinReader

_WELL_FRAMED = 0.08  # a crop further than this from its own landmarks' region is done again
_CROP_JITTER = 0.007  # in region sides, between the 3 x 3 crops that a photo's landmarks are averaged over
_CENTRED_REGION = 0.5, 0.56, 0.85, 0  # the first guess for a face that fills its picture, in picture sides


@dataclass(frozen=True)
class FramesWithCrops(UploadedFrames):
    """Frames, with where to look for the face in each."""

    regions: Tensor  # (frames, 3, 4), to try in turn
    people: Tensor  # (frames,) as in `Observations`


class Tracker(BaseTracker):
    """Tracks the chosen face with MediaPipe's networks, and stays on that face for as long as the shot lasts.

    The device fits whole batches. Key frames and searches stay on the CPU: each crop follows from the one before, and
    for one crop at a time a GPU is hardly faster.
    """

    def __init__(self, device: torch.device, face: int | None = None) -> None:
        super().__init__(face)
        self._mesh, on_cpu = MeshEstimator(load_mediapipe(device).mesh), load_mediapipe(torch.device("cpu"))
        self._search = FaceSearch(on_cpu, MeshEstimator(on_cpu.mesh))

    def locate(self, picture: Tensor) -> Tensor | None:
        picture = picture[..., :3].cpu().contiguous()
        faces = self._search.find_all(picture, small_too=self._face is not None)
        face = self._choose(left_to_right(faces)) if self._face else next(iter(faces), None)
        return None if face is None else self.average_over_crops(picture, face[None])

    def locate_all(self, picture: Tensor) -> Tensor:
        picture = picture[..., :3].cpu().contiguous()
        faces = left_to_right(self._search.find_all(picture, small_too=True))
        return torch.stack([self.average_over_crops(picture, face[None]) for face in faces]) if len(faces) else faces

    def stages(
        self, reads_detail: bool = True, known: Observations | None = None
    ) -> dict[str, Callable[[Iterable[Any]], Iterator[Any]]]:
        if not reads_detail:
            return {"plan": self.plan, "track": partial(self._track_unknown, known)}
        return {"plan": self.plan, "track": partial(map, self._frames_with_landmarks), "detail": _with_detail}

    def _track_unknown(self, known: Observations | None, batches: Iterable[FramesWithCrops]) -> Iterator[Observations]:
        done = 0
        for frames in batches:
            start, done = done, done + len(frames)
            yield known[start:done] if known and done <= len(known) else self.track_planned(frames)

    def _frames_with_landmarks(self, frames: FramesWithCrops) -> tuple[Tensor, Observations]:
        return frames.originals, self.track_planned(frames)

    def follower(self) -> Follower:
        planner = CropPlanner(self._search, self._face)

        def landmarks(picture: Tensor, region: Tensor | None) -> Tensor | None:
            seen = None if region is None else self._run(picture[None], region.expand(1, 3, 4), torch.zeros(1))
            return seen.points[0] if seen is not None and seen.found else None

        def follow(picture: Tensor) -> Tensor | None:
            points = landmarks(picture, planner.region)
            region, is_other = planner.step(picture, NO_FACES if points is None else points[None, :MESH_POINT_COUNT])
            if is_other and (points := landmarks(picture, region)) is not None:
                planner.move_to(region_around(points[None])[0])
            return points

        return Follower(follow, lambda: planner.person)

    def average_over_crops(self, picture: Tensor, points: Tensor) -> Tensor:
        """Return the (478, 3) landmarks of the face that lies about these (1, count, 3) points."""
        # The network's answer wanders by a pixel as its crop shifts; the mean over shifted crops does not.
        region = region_around(points)
        shifts = functional.pad(pixel_centres(3, 3).view(-1, 2) - 1.5, (0, 2))
        regions = region + shifts * region[:, 2:].norm() * _CROP_JITTER
        points = self._mesh(picture.expand(len(regions), -1, -1, -1), regions)[0].mean(0, keepdim=True)
        return with_corrected_lids(picture[None], points)[0]

    def locate_centred(self, pictures: Tensor) -> Observations:
        """Fit faces that roughly fill their (count, side, side, 3) uint8 pictures, with no detection."""
        side = pictures.shape[1]
        guess = torch.tensor(_CENTRED_REGION) * side
        return self._run(pictures, guess.expand(len(pictures), 3, 4), torch.zeros(len(pictures)))

    def track(self, batches: Iterable[Frames]) -> Iterator[Observations]:
        """Yield every frame's landmarks. Crops depend on a frame's place in the stream, never on the batch size."""
        return (with_features(*each) for each in map(self._frames_with_landmarks, self.plan(batches)))

    def plan(self, batches: Iterable[Frames]) -> Iterator[FramesWithCrops]:
        """Yield the frames with the regions to crop in each, which is the first stage of tracking."""
        planner = CropPlanner(self._search, self._face)
        for frames in batch_in_multiples(batches, GROUP):
            pictures = frames.cpu_pixels[..., :3].contiguous()
            plans = [plan for group in torch.split(pictures, GROUP) for plan in planner.plan(group)]
            yield FramesWithCrops(
                frames.pixels[..., :3].contiguous(), frames.times, pictures, *map(torch.cat, zip(*plans, strict=True))
            )

    def track_planned(self, frames: FramesWithCrops) -> Observations:
        """Return the landmarks in the planned crops. A frame that repeats the last one of its group gets the same."""
        is_new = ~repeated_frames(frames.pixels) | (torch.arange(len(frames)) % GROUP == 0)
        pictures, originals = chosen_frames(frames.pixels, is_new), frames.originals if is_new.all() else None
        landmarks = self._run(pictures, frames.regions[is_new], frames.times[is_new], originals)[is_new.cumsum(0) - 1]
        return replace(landmarks, times=frames.times, people=frames.people)

    def _run(self, pictures: Tensor, plans: Tensor, times: Tensor, originals: Tensor | None = None) -> Observations:
        """Fit the planned crops. Lids are read from any `originals` on the CPU, which saves a wait for the device."""
        points = plans.new_zeros(len(plans), POINT_COUNT, 3)
        found = torch.zeros(len(plans), dtype=torch.bool)
        planned = plans[:, 0, 0].isfinite()

        def attempt(chosen: Tensor, regions: Tensor) -> Tensor:
            if chosen.any():
                points[chosen], found[chosen] = self._mesh(chosen_frames(pictures, chosen), regions[chosen])
            return torch.where(chosen[:, None], regions, used)

        used = plans[:, 0]
        used = attempt(planned, used)
        for key in (1, 2):  # after a sudden move, only one of the key regions holds the face
            used = attempt(planned & ~found, plans[:, key])
        for _ in range(2):
            own = region_around(points)
            used = attempt(found & (region_distance(used, own) > _WELL_FRAMED), own)
        if found.any():
            points[found] = with_corrected_lids(
                chosen_frames(pictures if originals is None else originals, found), points[found]
            )
        return Observations(points * found[:, None, None], found, times)


def _with_detail(batches: Iterable[tuple[Tensor, Observations]]) -> Iterator[Observations]:
    with_skin = SkinReader(in_groups=True)
    return (with_skin(pictures, with_features(pictures, faces)) for pictures, faces in batches)
