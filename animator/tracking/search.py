"""Finds the faces in one picture, whichever way up they are, as rough landmarks."""

from collections.abc import Iterable

import torch
from torch import Tensor

from animator.face.topology import MESH_POINT_COUNT
from animator.models.mediapipe import MediaPipeNetworks
from animator.tracking.association import SAME_PLACE
from animator.tracking.detection import detect, region_around, region_distance
from animator.tracking.mesh import MeshEstimator

CLOSE_FIT, LOOSE_FIT = 0.025, 0.16  # between a crop and its own landmarks' region
# The mesh network's log odds. It also fits a face the wrong way up, but is then less sure.
_SURE = 22
_LEAST_TURNED = 14  # for a face that is not upright
_TURN_MARGIN = 3  # by which that must beat an upright fit
_ALWAYS_KEPT = 6  # an upright fit needs this, or a quarter of the best fit's log odds
_SAME_FACE = 0.35  # in region sides; fits this close are of one face
NO_FACES = torch.zeros(0, MESH_POINT_COUNT, 3)


class FaceSearch:
    """The detector proposes regions, and the mesh network confirms them. Pictures are uint8 RGB."""

    def __init__(self, networks: MediaPipeNetworks, mesh: MeshEstimator) -> None:
        self._detector, self._mesh = networks.detector, mesh

    def refine(self, picture: Tensor, region: Tensor, tolerance: float = LOOSE_FIT) -> tuple[Tensor, float]:
        """Crop again until the landmarks sit well in their crop. Return one face or none, and its log odds."""
        for _ in range(4):
            points, logit = self._mesh.rough(picture[None], region[None])
            if logit <= 0:
                return NO_FACES, 0
            region, used = region_around(points)[0], region
            if region_distance(used, region) < tolerance:
                break
        return points, float(logit)

    def near(self, picture: Tensor, regions: Iterable[Tensor], known: Tensor = NO_FACES) -> Tensor:
        """Return the `known` faces, and then any others that lie in these regions."""
        for region in regions:
            face = self.refine(picture, region)[0]
            known = torch.cat([known, face[are_new(region_around(face), known)]])
        return known

    def detected(self, picture: Tensor, known: Tensor, turns: int) -> tuple[Tensor, Tensor]:
        """Return the large faces other than the `known`, and which of the known the detector sees too."""
        regions = detect(self._detector, picture, turns=turns)
        confirmed = (region_distance(regions, region_around(known)[:, None]) <= SAME_PLACE).any(1)
        return self._confirm(picture, regions, known[confirmed])[0], confirmed

    def find_all(self, picture: Tensor, *, small_too: bool) -> Tensor:
        """Return all faces, largest first. Without `small_too`, tiles are searched only if no large face is sure."""
        faces, odds = NO_FACES, torch.zeros(0)

        def search(turns: int, *, tiled: bool) -> None:
            nonlocal faces, odds
            regions = detect(self._detector, picture, tiled=tiled, turns=turns)
            more, logit = self._confirm(picture, regions, NO_FACES if turns else faces)  # a second fit may be surer
            is_kept = are_new(region_around(more), faces) | (quarter_turns(region_around(more)) != 0)
            faces, odds = torch.cat([faces, more[is_kept]]), torch.cat([odds, logit[is_kept]])

        search(0, tiled=False)
        if small_too or not (odds >= _LEAST_TURNED).any():
            search(0, tiled=True)
        if not ((odds >= _SURE) & (quarter_turns(region_around(faces)) == 0)).any():
            for turns in (1, 2, 3):
                search(turns, tiled=False)
            best = _suppress_duplicates(faces, odds)
            if not (odds >= _LEAST_TURNED).any() or (small_too and quarter_turns(region_around(best)).any()):
                for turns in (1, 2, 3):
                    search(turns, tiled=True)
        return _suppress_duplicates(faces, odds)

    def _confirm(self, picture: Tensor, regions: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        faces, odds = known, list[float]()
        for region in regions:
            if are_new(region[None], faces):
                face, logit = self.refine(picture, region, CLOSE_FIT)
                if len(face) and are_new(region_around(face), faces):
                    faces, odds = torch.cat([faces, face]), [*odds, logit]
        return faces[len(known) :], torch.tensor(odds)


def are_new(regions: Tensor, faces: Tensor) -> Tensor:
    """Return which regions hold none of these faces."""
    return (region_distance(regions[:, None], region_around(faces)) > _SAME_FACE).all(1)


def quarter_turns(regions: Tensor) -> Tensor:
    """Return how many quarter turns clockwise, from 0 to 3, each region is nearest to."""
    return (torch.atan2(regions[..., 3], regions[..., 2]) / (torch.pi / 2)).round().long() % 4


def _suppress_duplicates(faces: Tensor, odds: Tensor) -> Tensor:
    """Keep the most confident fit of each face, and drop weak fits, which would shift the faces' numbers."""
    if not len(faces):
        return faces
    regions = region_around(faces)
    sides, is_turned = regions[:, 2:].norm(dim=1), quarter_turns(regions) != 0
    scores = odds - _TURN_MARGIN * is_turned
    overlap = torch.cdist(regions[:, :2], regions[:, :2]) < _SAME_FACE * sides.maximum(sides[:, None])
    is_beaten = (overlap & (scores > scores[:, None])).any(1)
    weakest = (odds.max() / 4).clamp(max=_ALWAYS_KEPT)
    least = torch.where(is_turned | is_turned[scores.argmax()], _LEAST_TURNED, weakest)
    kept = ~is_beaten & (odds >= least)
    # Each search lists its own faces largest first.
    return faces[kept][sides[kept].argsort(descending=True)] if is_turned[kept].any() else faces[kept]
