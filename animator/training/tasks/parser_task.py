"""Teaches the face parser."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.parser import STRIDE, ParserNetwork
from animator.ops.affine import compose, invert, transform, transform_pixel_centres
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, make_grid
from animator.remixing import parser_input
from animator.remixing.classes import PARTS, UNKNOWN, colourise, intersections_and_unions, labels_at
from animator.remixing.upright import grid, head_frame
from animator.training.data.parsing import ParsedPortrait
from animator.training.loop import Task

_SIZE, _BATCH = 224, 8
_VIEW = grid((-1.4, -1.25), parser_input.PIXELS_PER_SPAN)
_SPOTS = 48  # a side: the loss is taken at scattered places, between the output's cells as well as on them
_FEATURES = torch.tensor([[-0.75, -0.35], [0.75, 1.15]])  # the box, in eye spans, that gets half of those places
_HELD_OUT = 160  # development portraits that are evaluated


class ParserTask(Task):
    """Trains the parser by cross-entropy at random points of augmented portraits."""

    network: ParserNetwork
    learning_rate = 4e-3
    betas = (0.9, 0.99)
    weight_decay = 0.05

    def __init__(
        self,
        network: ParserNetwork,
        training: list[ParsedPortrait],
        development: list[ParsedPortrait],
        device: torch.device,
    ) -> None:
        self.network, self.settings, self.device = network, {"kind": "parser"}, device
        self.training, self.development = training, development[:_HELD_OUT]
        self._people = dict[str, tuple[Tensor, Tensor]]()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def _input(self, portrait: ParsedPortrait, view: Tensor, points: Tensor) -> Tensor:
        if (name := portrait.name) not in self._people:
            self._people[name] = parser_input.person_probability(portrait.picture, portrait.points, self.device)
        return parser_input.parser_planes(portrait.picture, self._people[name], points, view, _SIZE, _SIZE)

    def _example(self, portrait: ParsedPortrait) -> tuple[Tensor, Tensor, Tensor]:
        mirror = torch.tensor([[1 - 2 * (torch.rand(()) < 0.5)], [1]])
        jitter = torch.eye(2, 3) * (0.03 + 0.08 * torch.randn(())).exp() + torch.randn(2, 3) * 0.04
        jitter[:, 2] *= 3
        frame = compose(head_frame(portrait.points), jitter * mirror)
        view = compose(frame, _VIEW)
        points = portrait.points + torch.randn(3) * frame[:, 0].norm() * 0.005
        near = transform(invert(_VIEW), _FEATURES[0].lerp(_FEATURES[1], torch.rand(_SPOTS**2 // 2, 2)))
        spots = torch.cat([near, torch.rand_like(near) * _SIZE]).view(_SPOTS, _SPOTS, 2)
        truth = labels_at(portrait.labels, transform(view, spots))
        return self._input(portrait, view, points), spots[None], truth[None]

    def losses(self, step: int) -> dict[str, Tensor]:
        with torch.autocast("cpu", enabled=False):
            examples = [self._example(self.training[index]) for index in torch.randint(len(self.training), (_BATCH,))]
            planes, spots, truth = (torch.cat(each).to(self.device) for each in zip(*examples, strict=True))
            planes = _colour_jitter(planes)
        logits = sample(self.network(planes).float(), spots / STRIDE)
        return {"labels": functional.cross_entropy(logits, truth.long(), ignore_index=UNKNOWN)}

    def evaluate(self, network: ParserNetwork) -> tuple[dict[str, float], Tensor]:
        counts, shown = torch.zeros(2, len(PARTS)), []
        for portrait in self.development:
            view = compose(head_frame(portrait.points), _VIEW)
            planes = self._input(portrait, view, portrait.points)
            found = functional.interpolate(network(planes.to(self.device)), _SIZE, mode="bilinear").max(1)[1][0].cpu()
            truth = labels_at(portrait.labels, transform_pixel_centres(view[None], _SIZE, _SIZE)[0])
            counts += intersections_and_unions(found, truth)
            shown.append(planes[0, :3].lerp(colourise(found).permute(2, 0, 1) / 127.5 - 1, 0.4))
        ious = counts[0] / counts[1].clamp(min=1)
        figures = {"development_iou": ious.mean().item()} | dict(zip(PARTS, ious.tolist(), strict=True))
        return figures, make_grid(torch.stack(shown[:24]), 6)


def _colour_jitter(planes: Tensor) -> Tensor:
    """Jitter brightness, tint and saturation, as one affine map of each picture's channels."""
    count, channels = planes.shape[:2]
    mix = torch.eye(channels).repeat(count, 1, 1)
    saturation = (torch.rand(count, 1, 1) * 4 - 0.4).clamp(0, 1) * (1 + 0.15 * torch.randn(count, 1, 1))
    gains = (0.07 * torch.randn(count, 3, 1) + 0.2 * torch.randn(count, 1, 1)).exp()
    mix[:, :3, :3] = torch.full((3, 3), 1 / 3).lerp(torch.eye(3), saturation) * gains
    mix[:, 3, 3] = torch.rand(count) > 0.15  # the person is sometimes missed, as in a drawing
    shift = functional.pad(gains[..., 0] - 1 + 0.08 * torch.randn(count, 1), (0, channels - 3))
    rows = planes.permute(0, 2, 3, 1).reshape(count, -1, channels)
    mixed = torch.baddbmm(shift[:, None].to(planes.device), rows, mix.mT.to(planes.device)).clamp_(-1, 1)
    return channels_last(mixed.view(count, *planes.shape[2:], channels).permute(0, 3, 1, 2))
