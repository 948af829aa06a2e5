"""Parsed portraits on their canvases, from which true pairs are made. They are parsed once and cached."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output
from animator.models.parser import STRIDE
from animator.ops.affine import compose, invert
from animator.ops.sampling import crop
from animator.ops.tensors import to_uint8
from animator.remixing.classes import Label
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parsing import parse_head
from animator.remixing.surfaces import FEATURES, surface_hints
from animator.training.data.takes import Take

_CHUNK = 100  # takes in a cache file
_MAX_TRAINING, _MAX_DEVELOPMENT = 4000, 100  # takes; a picture holds most of a megabyte of memory
_CLIP_FRAMES = 3
_SURE = 30  # added to a logit to make its class certain


@dataclass(frozen=True)
class Wig:
    """A person's hair, to be laid over someone else."""

    pixels: Tensor  # (h, w, 4) uint8 colours and opacity
    grid: Tensor  # (2, 3) from those pixels to eye spans

    def on(self, grid: Tensor, height: int, width: int) -> Tensor:
        """Return its (4, height, width) planes on another grid, at a random size, length and side."""
        side, (wider, longer) = 1 - 2 * torch.randint(2, ()), torch.rand(2) ** 2
        change = torch.tensor([[side / (0.95 + 0.3 * wider), 0, 0], [0, 1 / (1 + 0.5 * longer), -0.3 * longer]])
        change[:, 2] += 0.05 * torch.randn(2)
        return crop(self.pixels[None], compose(invert(self.grid), compose(change, grid))[None], height, width)[0]


@dataclass(frozen=True)
class StoredHead:
    """A parsed portrait, as uint8 planes with the channels last."""

    pixels: Tensor  # (h, w, 4) colours and the hair's opacity
    masks: Tensor  # (h, w, 2): what is on the photo, and a stranger's hair
    probabilities: Tensor  # (h / 2, w / 2, classes)
    hints: Tensor  # (h / 2, w / 2, HINTS), as read under that stranger's hair
    grid: Tensor

    @property
    def wig(self) -> Wig:
        """Its own hair."""
        return Wig(self.pixels, self.grid)

    @property
    def hair_area(self) -> float:
        """The count of its hair's pixels."""
        return float(self.pixels[..., 3].sum()) / 255


def _bytes(planes: Tensor, stride: int = 1) -> Tensor:
    return to_uint8(functional.avg_pool2d(planes[None].float(), stride) * 255)[0].contiguous()


def _stored(head: ParsedHead, wig: Wig, networks: RemixNetworks) -> StoredHead:
    cover = wig.on(head.grid, *head.on_photo.shape)[3] * (1 - head.probability(FEATURES))
    logits = head.logits.clone()
    logits[Label.HAIR] += _SURE * (cover[::STRIDE, ::STRIDE] > 0.5)
    hints = surface_hints(head, genes_of(replace(head, logits=logits), networks))
    masks = _bytes(torch.stack([head.on_photo, cover]))
    return StoredHead(_wig_of(head).pixels, masks, _bytes(head.logits.softmax(0)), _bytes(hints, STRIDE), head.grid)


def _wig_of(head: ParsedHead) -> Wig:
    return Wig(_bytes(torch.cat([head.colours, head.hair[None]])), head.grid)


def _parsed(takes: list[Take], networks: RemixNetworks) -> Iterator[ParsedHead]:
    for take in takes:
        chosen = take.spaced_indices(_CLIP_FRAMES)
        for picture, points in zip(take.pictures(chosen), take.points[chosen], strict=True):
            yield parse_head(picture.contiguous(), points, networks)


@torch.no_grad()
def _chunk(takes: list[Take], networks: RemixNetworks) -> dict[str, Tensor]:
    heads = list(_parsed(takes, networks))
    longest = sorted(heads, key=lambda head: -float(head.hair.sum()))[: len(heads) // 3 + 1]
    stored = (_stored(head, _wig_of(longest[n % len(longest)]), networks) for n, head in enumerate(heads))
    return {f"{n}.{name}": value for n, each in enumerate(stored) for name, value in vars(each).items()}


def gather_both(
    takes: tuple[list[Take], list[Take]], networks: RemixNetworks, cache: Path
) -> tuple[list[StoredHead], list[StoredHead]]:
    """Return the training and the development heads, which are cached under `cache`."""
    training = _gather(takes[0], networks, cache / "heads-training", _MAX_TRAINING)
    return training, _gather(takes[1], networks, cache / "heads-development", _MAX_DEVELOPMENT)


def _gather(takes: list[Take], networks: RemixNetworks, cache: Path, most: int) -> list[StoredHead]:
    usable = [take for take in takes if take.is_clip or take.is_sharp_photo]
    if not usable:
        raise AnimatorError("Remixing learns from clips, or from photos that are not marked as soft.")
    # Clips are few, and it is they that show shoulders.
    luck = torch.rand(len(usable), generator=torch.Generator().manual_seed(0))
    order = (luck * torch.tensor([0.3 if take.is_clip else 1 for take in usable])).argsort()[:most]
    cache.mkdir(parents=True, exist_ok=True)
    heads = []
    for number, chosen in enumerate(track(order.split(_CHUNK), "Parsing portraits", console=Console(stderr=True))):
        if not (path := cache / f"{number}.safetensors").exists():
            torch.manual_seed(number)
            with atomic_output(path) as temporary:
                temporary.write_bytes(safetensors.torch.save(_chunk([usable[index] for index in chosen], networks)))
        tensors, names = safetensors.torch.load_file(path), StoredHead.__annotations__
        heads += [StoredHead(*(tensors[f"{n}.{name}"] for name in names)) for n in range(len(tensors) // len(names))]
    return heads
