"""The transformer's data: each portrait drafted towards a stranger's part, and then back to its own."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn import functional

from animator.core.batches import Batch
from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output
from animator.ops.affine import compose, invert, transform, transform_pixel_centres
from animator.ops.sampling import crop, sample
from animator.ops.tensors import to_uint8
from animator.remixing import parser_input, shapes
from animator.remixing.classes import PARTS
from animator.remixing.donors import Donor, donor_of, why_hidden
from animator.remixing.drafting import Drafter
from animator.remixing.gene_mix import GeneMix, PartTransfer
from animator.remixing.genes import genes_of
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.parsing import parse_head
from animator.remixing.refinement import Draft
from animator.remixing.upright import grid
from animator.training.data.takes import Take
from animator.training.data.true_pairs import SIZE

COARSE = 28  # the side of a warp
_VIEW = grid((-1.4, -1.25), parser_input.PIXELS_PER_SPAN)
_PART_WEIGHTS = torch.tensor([24.0, 1, 1, 1, 3, 2, 2])  # of each part; the others' warps leave little to paint
_MOST_TURN = 0.5  # radians
_CHUNK = 50  # photos in a cache file
_MOST_PHOTOS = 300  # each takes about a megabyte of memory
_GENES_ONLY_THERE, _GENES_ONLY_BACK, _DONOR_TEXTURE = 0.15, 0.2, 0.3  # chances of each kind of draft


@dataclass(frozen=True)
class RemixCycles(Batch):
    """Remixes and their reversals, as uint8 (count, SIZE, SIZE, channels). Drafts hold RGB, labels, doubt, mask."""

    original: Tensor  # and the parser's hints
    there: Tensor
    back: Tensor
    part: Tensor
    genes: Tensor  # the original's
    donated: Tensor  # the stranger's
    codes: Tensor  # the original's flagged frontal map, at the decoder's size
    windows: Tensor
    frontal: Tensor  # (count, 2, COARSE, COARSE): where the genes' frame lies in the picture, from -1 to 1
    gene_coordinates: Tensor  # and the reverse


def _planes(draft: Draft, view: Tensor) -> Tensor:
    places = draft.head.on_canvas(transform_pixel_centres(view[None], SIZE, SIZE))
    planes = torch.cat([draft.labels, draft.uncertainty[None], (draft.mask * draft.head.on_photo)[None]])
    known = sample(planes[None], places)
    return to_uint8(torch.cat([crop(draft.picture[None], view[None], SIZE, SIZE), known], 1) * 255)


def _cycle(head: ParsedHead, donor: Donor, number: int, networks: RemixNetworks) -> RemixCycles:
    part = PARTS[number]

    def drafted(receptor: ParsedHead, giver: Donor, has_photo: bool, texture: Literal["donor", "receptor"]) -> Draft:
        giver = giver if has_photo else replace(giver, head=None)
        drafter = Drafter(receptor, "", texture if has_photo else "receptor", networks, lambda same: same)
        return drafter(receptor, GeneMix(receptor, {part: PartTransfer(giver, 1)}, networks), painted=False)

    first, second, third = torch.rand(3).tolist()
    there = drafted(head, donor, first > _GENES_ONLY_THERE, "donor" if second < _DONOR_TEXTURE else "receptor")
    returns_pixels = third > _GENES_ONLY_BACK or second < _DONOR_TEXTURE
    remixed = parse_head(there.picture, head.points, networks)
    back = drafted(remixed, donor_of(head, "", networks), returns_pixels, "donor")
    view, square = compose(head.frontal.frame, _VIEW), shapes.from_pixels(COARSE)[None]
    whole = compose(view, invert(shapes.from_pixels(SIZE)))
    centres = transform_pixel_centres(square, COARSE, COARSE)
    frontal = transform(invert(whole), head.frontal.to_picture(transform(shapes.FRAME, centres)))
    framed = transform(invert(shapes.FRAME), head.frontal.from_picture(transform(whole, centres)))
    person = parser_input.person_probability(head.picture, head.points, networks.device)
    return RemixCycles(
        to_uint8((parser_input.parser_planes(head.picture, person, head.points, view, SIZE, SIZE) + 1) * 127.5),
        _planes(there, view),
        _planes(back, view),
        torch.tensor([number]),
        genes_of(head, networks).values[None],
        donor.genes[None],
        functional.interpolate(head.flagged_labels[None, None], networks.genes.config.map_side, mode="nearest-exact")[
            0
        ],
        head.windows[None],
        frontal.permute(0, 3, 1, 2),
        framed.permute(0, 3, 1, 2),
    )


@torch.no_grad()
def _cycles(takes: list[Take], networks: RemixNetworks) -> list[RemixCycles]:
    heads = [parse_head(take.pictures()[0].contiguous(), take.points[0], networks) for take in takes]
    donors = [donor_of(head, "", networks) for head in heads if head.frontal.angles[0].abs() < _MOST_TURN]
    made = []
    for receptor, donor in zip(donors, donors[1:] + donors[:1], strict=True):
        shown = torch.tensor([not any(why_hidden(part, each.labels) for each in (receptor, donor)) for part in PARTS])
        if shown.any() and receptor.head:
            with suppress(AnimatorError):  # too little hair to comb
                made.append(_cycle(receptor.head, donor, int(torch.multinomial(_PART_WEIGHTS * shown, 1)), networks))
    return made


def gather(takes: list[Take], networks: RemixNetworks, cache: Path, most: int = _MOST_PHOTOS) -> RemixCycles:
    """Draft cycles for at most `most` sharp photos, in chunks that are made once and kept in `cache`."""
    photos = [take for take in takes if take.is_sharp_photo]
    order = torch.randperm(len(photos), generator=torch.Generator().manual_seed(0))[:most]
    chunks = []
    cache.mkdir(parents=True, exist_ok=True)
    for number, chosen in enumerate(track(order.split(_CHUNK), "Drafting remixes", console=Console(stderr=True))):
        if not (path := cache / f"{number}.safetensors").exists():
            torch.manual_seed(number)
            if not (made := _cycles([photos[index] for index in chosen], networks)):
                continue
            with atomic_output(path) as temporary:
                temporary.write_bytes(safetensors.torch.save(vars(RemixCycles.join(made).map(Tensor.contiguous))))
        chunks.append(RemixCycles(**safetensors.torch.load_file(path)))
    if not chunks:
        raise AnimatorError("The transformer needs several photos of people who face the camera.")
    return RemixCycles.join(chunks)


def apply_warp(warp: Tensor, planes: Tensor, side: int) -> Tensor:
    """Resample planes to (count, channels, side, side) through one of a cycle's coarse warps."""
    # Its cells' centres stop short of the edge, so the straight part is taken out before enlarging.
    straight = [transform_pixel_centres(shapes.from_pixels(n)[None], n, n).to(warp.device) for n in (COARSE, side)]
    bent = functional.interpolate(warp - straight[0].permute(0, 3, 1, 2), side, mode="bilinear")
    return sample(planes, (bent.permute(0, 2, 3, 1) + straight[1] + 1) * (planes.shape[-1] / 2))
