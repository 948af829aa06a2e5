"""Donors, prepared once, for any number of photos and videos."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.core.options import Donors, Part, TextureOwner, check_choice, checked_donors
from animator.formats.files import check_input, is_archive
from animator.formats.genes import read_genes
from animator.models.registry import load_render_networks
from animator.motion.sliders import apply_sliders
from animator.motion.smoothing import dead_band
from animator.remixing.donors import Donor, check_shown, donor_of
from animator.remixing.drafting import Draft, Drafter
from animator.remixing.gene_mix import GeneMix, PartTransfer
from animator.remixing.head import Head
from animator.remixing.networks import RemixNetworks
from animator.remixing.painted_labels import PaintedShape
from animator.remixing.refinement import refine
from animator.remixing.temporal import TemporalFilter
from animator.remixing.transparency import remove_alpha, restore_alpha
from animator.rendering.renderer import Renderer
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup

TrackedFrame = tuple[Tensor, Tensor, float]  # a frame, its (1 or 0, 478, 3) face, and its time

_BATCH = 4  # frames; each is whole in memory until its batch is painted
_OPEN_MOUTH = {"mouth": torch.tensor([0.35])}


class RemixStage:
    @torch.no_grad()
    def __init__(
        self, parts: Donors, texture: TextureOwner, tracking: TrackerSetup, weights: Sequence[Path] = ()
    ) -> None:
        check_choice("texture", texture, TextureOwner)
        wanted = checked_donors(parts)
        self.inputs = [path for path, _ in wanted.values()]
        self._texture, self._tracking = texture, tracking.of_face(None)
        self.networks = RemixNetworks(tracking.compute.device, tracking.compute.dtype, weights)
        donors = {path: self._donor(path) for path in dict.fromkeys(self.inputs)}
        self._transfers: Mapping[Part, PartTransfer] = {
            part: PartTransfer(donors[path], amount) for part, (path, amount) in wanted.items()
        }
        for part, transfer in self._transfers.items():
            check_shown(part, transfer.donor.labels, transfer.donor.name, "give")
            if texture == "donor" and transfer.donor.head is None:
                raise AnimatorError(
                    f"{transfer.donor.name} holds shapes but no texture. Use its photo, or --texture receptor."
                )

    def _donor(self, path: Path) -> Donor:
        check_input(path)
        if is_archive(path):
            return read_genes(path, self.networks)
        picture = media.read_photo(path)
        return donor_of(self.head(picture, self._tracking.locate(picture, path)), str(path))

    def head(self, picture: Tensor, points: Tensor, before: Head | None = None) -> Head:
        return Head(remove_alpha(picture), points, self.networks, before)

    def _receive(self, head: Head, name: str) -> Drafter:
        for part in self._transfers.keys() - {"hair"}:  # the bald can be given hair
            check_shown(part, donor_of(head, name).labels, name, "reshape")
        return Drafter(head, name, self._texture, self._opened)

    def _opened(self, head: Head) -> Head:
        compute, points = self._tracking.compute, apply_sliders(head.points, _OPEN_MOUTH, 1)
        networks = replace(load_render_networks("hybrid", compute.device, compute.dtype), skin=None)
        renderer = Renderer(head.picture, head.points, compute.device, networks, background="none", reused=False)
        return self.head(renderer(points)[0].cpu(), points[0])

    def _finish(self, draft: Draft, original: Tensor) -> Tensor:
        return restore_alpha(refine([draft], self.networks)[0], original, draft.head)

    @torch.no_grad()
    def morph(self, picture: Tensor, points: Tensor, name: str, shares: Iterable[float]) -> Iterator[Tensor]:
        """The photo at each share of the way to the remix."""
        head = self.head(picture, points)
        drafter = self._receive(head, name)
        for share in shares:
            transfers = {
                part: replace(transfer, amount=transfer.amount * share) for part, transfer in self._transfers.items()
            }
            yield self._finish(drafter(head, GeneMix(head, transfers)), picture)

    @torch.no_grad()
    def photo(self, picture: Tensor, points: Tensor, name: str, painted: tuple[Tensor, str] | None = None) -> Tensor:
        """`painted` is a label map's colours and its name. Donors' parts go on after its shapes."""
        if painted is not None:
            head = self.head(picture, points)
            picture = self._finish(
                Drafter(head, name, "receptor", self._opened)(head, PaintedShape(head, *painted)), picture
            )
        return next(self.morph(picture, points, name, [1])) if self._transfers else picture

    @torch.no_grad()
    def video(
        self, moments: Iterable[TrackedFrame], key: TrackedFrame, name: str, pipeline: Pipeline
    ) -> Iterator[Frames]:
        """Every frame changes as the `key` frame does. One without a face stays as it is."""
        receptor = self.head(key[0], key[1][0])
        drafter, target = self._receive(receptor, name), GeneMix(receptor, self._transfers, moves=True)

        def parsed() -> Iterator[tuple[Tensor, Head | None, float]]:
            head = None
            for picture, faces, time in moments:
                head = (
                    self.head(picture, dead_band(head.points, faces[0]) if head else faces[0], head)
                    if len(faces)
                    else None
                )
                yield picture, head, time

        def painted(drafted: Iterator[tuple[Tensor, Draft | None, float]]) -> Iterator[Frames]:
            steadiness = TemporalFilter()
            while batch := list(islice(drafted, _BATCH)):
                drafts = [draft for _, draft, _ in batch if draft]
                done = map(steadiness, drafts, refine(drafts, self.networks) if drafts else [])
                pixels = torch.stack(
                    [
                        restore_alpha(next(done), picture, draft.head) if draft else picture
                        for picture, draft, _ in batch
                    ]
                )
                yield Frames(pixels, torch.tensor([time for *_, time in batch], dtype=torch.float64))

        drafts = (
            (picture, drafter(head, target) if head else None, time)
            for picture, head, time in pipeline.stage("parse", parsed())
        )
        return pipeline.stage("transform", painted(pipeline.stage("draft", drafts)))
