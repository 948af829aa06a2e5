"""Training pairs: one picture of a person, warped by the renderer to the landmarks of another."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from animator.core.state import FaceState
from animator.face.fit import FaceFit
from animator.face.pose import fit_pose
from animator.models.registry import RenderNetworks
from animator.rendering.renderer import Renderer
from animator.training.data.takes import Take, group_by_setting

_SOURCES, _TARGETS = 4, 12  # per clip, and per source
_MOST_YAW, _MOST_TURN = 0.85, 0.45  # radians: of any picture, and between the two of a pair


@dataclass(frozen=True)
class Pairs:
    """One source picture, its warps to several targets, and the targets' true pictures."""

    source: Tensor  # (H, W, 3) uint8
    source_points: Tensor  # (478, 3)
    warped: Tensor  # (count, H, W, 3) uint8
    truth: Tensor
    points: Tensor  # (count, 478, 3)
    from_clip: bool


def warped_pairs(takes: list[Take]) -> Iterator[Pairs]:
    """Yield sources warped to other pictures of the same setting, choosing the same ones in every run."""
    generator = torch.Generator().manual_seed(0)
    for group in group_by_setting(takes):
        points = torch.cat([take.points for take in group])
        if len(points) < 2:
            continue
        pictures = [picture for take in group for picture in take.pictures()]
        angles = fit_pose(points).angles[:, :2]
        seen_well = angles[:, 0].abs() < _MOST_YAW
        order = torch.randperm(len(points), generator=generator)
        for source in order[seen_well[order]][: _SOURCES if group[0].is_clip else None].tolist():
            usable = seen_well & ((angles - angles[source]).norm(dim=1) < _MOST_TURN)
            usable[source] = False
            order = torch.randperm(len(points), generator=generator)
            # The warp has the source's size, and is compared with the truth pixel by pixel.
            targets = [each for each in order[usable[order]].tolist() if pictures[each].shape == pictures[source].shape]
            if targets := targets[:_TARGETS]:
                with torch.no_grad():
                    face = FaceFit.from_points(points[source])
                    renderer = Renderer(pictures[source], face, torch.device("cpu"), RenderNetworks())
                    warped = renderer(FaceState.of(fit_pose(points[targets])))
                truth = torch.stack([pictures[target] for target in targets])
                yield Pairs(pictures[source], points[source], warped, truth, points[targets], group[0].is_clip)
