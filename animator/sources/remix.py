"""Donors, prepared once, for any number of photos and videos."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from animator import media
from animator.core.batches import Frames, single_frame
from animator.core.errors import AnimatorError
from animator.core.options import Donors, Part, TextureOwner, checked_donors
from animator.core.state import FaceState
from animator.face.fit import FaceFit
from animator.formats.files import check_input, is_archive
from animator.models.registry import load_render_networks
from animator.motion.sliders import apply_sliders, slider_table
from animator.motion.smoothing import dead_band
from animator.remixing.donors import Donor, check_shown, donor_from_file, donor_of
from animator.remixing.drafting import LARGE_PARTS, Drafter
from animator.remixing.gene_mix import GeneMix, PartTransfer
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks
from animator.remixing.painted_labels import PaintedShape
from animator.remixing.parsing import carry_parse, parse_head
from animator.remixing.refinement import Draft, in_own_hue, refine
from animator.remixing.temporal import KeyedFrame, TrackedFrame, carry_edits, choose_keys
from animator.remixing.transparency import remove_alpha, restore_alpha
from animator.rendering.renderer import Renderer
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup

_OPEN_MOUTH = {"mouth": 0.35}  # enough to show the teeth


class RemixStage:
    """Gives photos and videos the donors' parts."""

    @torch.no_grad()
    def __init__(
        self, parts: Donors, texture: TextureOwner, tracking: TrackerSetup, weights: Sequence[Path] = ()
    ) -> None:
        wanted = checked_donors(parts)
        self._texture, self._tracking = texture, tracking.with_face(None)
        self.networks = RemixNetworks(tracking.compute.device, tracking.compute.dtype, weights)
        donors = {path: self._donor(path) for path in dict.fromkeys(path for path, _ in wanted.values())}
        self._transfers: Mapping[Part, PartTransfer] = {
            part: PartTransfer(donors[path], amount) for part, (path, amount) in wanted.items()
        }
        for part, transfer in self._transfers.items():
            check_shown(part, transfer.donor.labels, transfer.donor.name, "give")
            if texture == "donor" and transfer.donor.head is None:
                raise AnimatorError(
                    f'{transfer.donor.name} holds shapes but no texture. Use its photo, or `texture="receptor"`.'
                )

    def _donor(self, path: Path) -> Donor:
        check_input(path)
        if is_archive(path):
            return donor_from_file(path, self.networks)
        picture = media.read_photo(path)
        return donor_of(self.head(picture, self._tracking.locate(picture, path)), str(path), self.networks)

    def head(self, picture: Tensor, points: Tensor, before: ParsedHead | None = None) -> ParsedHead:
        """Parse the head with these (478, 3) landmarks. `before` is that of the last frame, in a video."""
        return parse_head(remove_alpha(picture), points, self.networks, before)

    def _receive(self, head: ParsedHead, name: str) -> Drafter:
        for part in self._transfers.keys() - {"hair"}:  # the bald can be given hair
            check_shown(part, head.frontal_labels, name, "reshape")
        return Drafter(head, name, self._texture, self.networks, self._opened)

    def _opened(self, head: ParsedHead) -> ParsedHead:
        """Return the head with its mouth opened by the renderer, for when no photo shows teeth."""
        compute, face = self._tracking.compute, FaceFit.from_points(head.points)
        networks = replace(load_render_networks("hybrid", compute.device, compute.dtype), skin=None)
        renderer = Renderer(head.picture, face, compute.device, networks, background="none", reused=False)
        state = FaceState.of(apply_sliders(face, slider_table(_OPEN_MOUTH)))
        return self.head(renderer(state)[0].cpu(), state.points[0])

    def _finish(self, draft: Draft, original: Tensor) -> Tensor:
        return restore_alpha(in_own_hue(draft.picture, draft.head), original, draft.head, self.networks)

    @torch.no_grad()
    def morph(self, picture: Tensor, points: Tensor, name: str, shares: Iterable[float]) -> Iterator[Tensor]:
        """Yield the photo at each share, from 0 to 1, of the way to the remix."""
        head = self.head(picture, points)
        drafter = self._receive(head, name)
        for share in shares:
            transfers = {
                part: replace(transfer, amount=transfer.amount * share) for part, transfer in self._transfers.items()
            }
            yield self._finish(drafter(head, GeneMix(head, transfers, self.networks)), picture)

    @torch.no_grad()
    def photo(self, picture: Tensor, points: Tensor, name: str, painted: tuple[Tensor, str] | None = None) -> Tensor:
        """Return a remixed photo. `painted` is a label map's colours and name; donors' parts go on after it."""
        if painted is not None:
            head = self.head(picture, points)
            picture = self._finish(
                Drafter(head, name, "receptor", self.networks, self._opened)(
                    head, PaintedShape(head, *painted, self.networks)
                ),
                picture,
            )
        return next(self.morph(picture, points, name, [1])) if self._transfers else picture

    @torch.no_grad()
    def video(
        self, moments: Iterable[TrackedFrame], key: TrackedFrame, name: str, pipeline: Pipeline
    ) -> Iterator[Frames]:
        """Start the stages that change every frame as the `key` frame changes. One without a face stays as it is."""
        receptor = self.head(key[0], key[1][0])
        drafter, target = self._receive(receptor, name), GeneMix(receptor, self._transfers, self.networks, moves=True)

        frames = _steadied(moments)

        def drafted(step: KeyedFrame) -> tuple[KeyedFrame, Draft | None]:
            if step.key is None:
                return step, None
            refine(draft := drafter.with_large_parts(step.key, target), self.networks)
            draft.picture = in_own_hue(draft.picture, draft.head)
            return step, draft

        def finished(edited: Iterable[tuple[TrackedFrame, Tensor]]) -> Iterator[Frames]:
            head, has_small_parts = None, bool(set(target.parts) - LARGE_PARTS)
            for frame, picture in edited:
                has_alpha = frame.picture.shape[2] == 4
                if not (len(frame.faces) and (has_small_parts or has_alpha)):
                    head = None
                elif has_alpha or self._texture == "donor":
                    head = self.head(frame.picture, frame.faces[0], head)
                else:
                    head = carry_parse(receptor, frame.picture, frame.faces[0], self.networks)
                if head:
                    picture = self._finish(drafter.with_small_parts(Draft.of(head, picture), target), frame.picture)
                yield single_frame(picture if len(frame.faces) else frame.picture, frame.time)

        edited: Iterable[tuple[TrackedFrame, Tensor]] = ((frame, remove_alpha(frame.picture)) for frame in frames)
        if LARGE_PARTS.intersection(target.parts):
            steps = pipeline.stage("parse", choose_keys(frames, self.head))
            edited = pipeline.stage("carry", carry_edits(pipeline.stage("transform", map(drafted, steps))))
        return pipeline.stage("reshape", finished(edited))


def _steadied(frames: Iterable[TrackedFrame]) -> Iterator[TrackedFrame]:
    """Hold the landmarks still until the face has clearly moved."""
    shown = torch.empty(0)
    for frame in frames:
        faces = frame.faces
        shown = shown.lerp(faces, dead_band(shown[0], faces[0])) if len(shown) and len(faces) else faces
        yield frame._replace(faces=shown)
