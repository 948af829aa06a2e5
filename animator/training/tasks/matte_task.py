"""Teaches the matte network on composites, at both of the sizes that it runs at."""

import random
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from animator.models.matte import MatteNetwork, opacity_of
from animator.ops.affine import pixel_centres
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, make_grid, to_uint8
from animator.tracking.matting import matte_planes, run_network
from animator.tracking.segmentation import SEGMENTATION_SIZE
from animator.training.data.composites import draw_example
from animator.training.data.keying import MatteData, whole_mask
from animator.training.loop import Task

STEPS = 9600


class _Crops(NamedTuple):
    side: int
    a_batch: int
    a_pass: int
    pooled: int  # so many recent ones are kept to draw batches from


# Small crops teach edges fastest. But in them the deep layers always see padding, so a run must end on large ones.
_SMALL, _LARGE = _Crops(80, 24, 8, 2400), _Crops(192, 6, 2, 500)
_FIRST_STEPS = 6750  # on small crops, whose masks slip less and less
_STEPS_AN_EXAMPLE = 3  # an example costs more to make than a batch does to learn from
_FIRST_EXAMPLES = 20
_SIDES = (352, 384, 416, 448)  # of examples
_AWAY_FROM_OUTLINE = 5e-4  # how likely a crop is there, against up to a quarter on it
_SMALL_LOSS = 0.04
_MOST_SLIP = 9.0  # pixels
_EVALUATED = 24


def _slipped(mask: Tensor, pixels: float) -> Tensor:
    """Return the mask bent by about so many pixels. Given only good masks, the network never learns to see an edge."""
    flow = functional.interpolate(torch.randn(1, 2, 9, 9) * pixels, mask.shape, mode="bilinear").permute(0, 2, 3, 1)
    return sample(mask[None, None], pixel_centres(*mask.shape) + flow)[0, 0] if pixels else mask


class MatteTask(Task):
    """Trains on crops about the outline. The second pass learns from the network's own first, as it will run."""

    network: MatteNetwork
    learning_rate = 2.5e-3
    betas = (0.9, 0.99)
    weight_decay = 0.02

    def __init__(
        self,
        network: MatteNetwork,
        training: MatteData,
        development: MatteData,
        device: torch.device,
        *,
        is_new: bool = True,
    ) -> None:
        self.network, self.settings, self.device = network, {"kind": "matte"}, device
        self._training, self._development = training, development
        self._is_new = is_new
        self._pool = deque[Tensor]()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _passes(self, example: Tensor, network: MatteNetwork, slip: float = 0) -> tuple[Tensor, Tensor]:
        """Return each pass's input planes, followed by the example's true opacity and where that is known."""
        size = SEGMENTATION_SIZE, SEGMENTATION_SIZE
        small = functional.interpolate(example[None], size, mode="bilinear", antialias=True)[0]
        first = matte_planes(small[:3], _slipped(whole_mask(to_uint8(small[None, :3] * 255)[0]), slip))
        mask = opacity_of(run_network(first, network)[0])
        mask = functional.interpolate(mask[None, None], example.shape[1:], mode="bilinear")[0, 0]
        return torch.cat([first, small[3:]]), torch.cat(
            [matte_planes(example[:3], _slipped(mask, slip / 2)), example[3:]]
        )

    @torch.no_grad()
    def _add_crops(self, crops: _Crops, most_slip: float) -> None:
        chance = random.Random(int(torch.randint(2**31, ())))
        example = draw_example(self._training, chance.choice(_SIDES), chance)
        with torch.autocast(self.device.type, enabled=False):
            passes = self._passes(example, self.network.eval(), most_slip * chance.random())
        self.network.train()
        for planes in passes:
            truth, side = functional.avg_pool2d(planes[-2:-1], 4)[0], crops.side
            interest = (truth * (1 - truth) + _AWAY_FROM_OUTLINE).flatten()
            for place in torch.multinomial(interest, crops.a_pass).tolist():
                top, left = (
                    min(max(4 * each - chance.randint(side // 4, side * 3 // 4), 0), planes.shape[1] - side)
                    for each in divmod(place, len(truth))
                )
                self._pool.append(planes[:, top : top + side, left : left + side].clone())

    def losses(self, step: int) -> dict[str, Tensor]:
        early = 1 - step / _FIRST_STEPS if self._is_new else 0
        crops, examples = _SMALL if early > 0 else _LARGE, int(step % _STEPS_AN_EXAMPLE == 0)
        if self._pool.maxlen != crops.pooled:
            self._pool, examples = deque(maxlen=crops.pooled), _FIRST_EXAMPLES
        for _ in range(examples):
            self._add_crops(crops, _MOST_SLIP * max(early, 0) ** 0.5)
        chosen = [self._pool[index] for index in torch.randint(len(self._pool), (crops.a_batch,)).tolist()]
        batch = torch.stack([each.flip(2) if number % 2 else each for number, each in enumerate(chosen)])
        batch = batch.to(self.device)
        logits, truth, known = self.network(channels_last(batch[:, :-2]))[0], batch[:, -2:-1], batch[:, -1:]
        error = (logits.sigmoid() - truth) * known
        # Each crop counts by its relative error, or the few that are hopeless would drown the rest.
        weights = known * _SMALL_LOSS / (error.detach().abs().mean((1, 2, 3), keepdim=True) + _SMALL_LOSS)
        error = error * weights
        return {
            "entropy": 0.5 * functional.binary_cross_entropy_with_logits(logits, truth, weights),
            "opacity": error.abs().mean(),
            "strands": error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean(),
        }

    def evaluate(self, network: MatteNetwork) -> tuple[dict[str, float], Tensor]:
        chance, errors, shown = random.Random(0), [], []
        for _ in range(_EVALUATED):
            first, second = self._passes(example := draw_example(self._development, _SIDES[1], chance), network)
            opacity = opacity_of(run_network(second[:-2], network)[0])
            found = [(first[4] / 2 + 0.5, first), (second[4] / 2 + 0.5, second), (opacity, second)]
            errors.append([((mask - each[-2]).abs() * each[-1]).mean().item() for mask, each in found])
            shown += [example[:3], opacity.expand(3, -1, -1)]
        names = "development_rough", "development_first_pass", "development_error"
        figures = dict(zip(names, torch.tensor(errors).mean(0).tolist(), strict=True))
        return figures, make_grid(torch.stack(shown[:24]) * 2 - 1, 6)
