"""Hair and bodies in a video: they are painted on key frames, and carried along with the head in between."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from animator.ops.sampling import crop
from animator.remixing import planes
from animator.remixing.classes import Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.frontal import FrontalView
from animator.remixing.head import ParsedHead
from animator.remixing.refinement import Draft
from animator.remixing.transparency import remove_alpha

_LONGEST_RUN = 12  # frames from one key frame to the next
_CHANGED, _MOST_CHANGED = 0.2, 0.06  # a difference in colour, and the share of the hair that it may reach
_CELL = 3  # canvas pixels a side that are carried as one
_CELLS = (slice(_CELL // 2, None, _CELL),) * 2


class TrackedFrame(NamedTuple):
    """A video's frame, with its (1 or 0, 478, 3) landmarks, its time in seconds, and whose face it shows."""

    picture: Tensor
    faces: Tensor
    time: float
    person: int = 0


@dataclass(frozen=True)
class KeyedFrame:
    """A frame, and how it stands to the last key frame."""

    frame: TrackedFrame
    frontal: FrontalView | None = None  # None without a face
    key: ParsedHead | None = None  # its head, if it is a key frame
    is_alike: bool = False  # the last key frame's edit would fit it


def choose_keys(
    frames: Iterable[TrackedFrame], parse: Callable[[Tensor, Tensor, ParsedHead | None], ParsedHead]
) -> Iterator[KeyedFrame]:
    """Parse a frame every so often, and whenever the hair no longer moves with the head."""
    key, age, person = None, 0, 0
    for frame in frames:
        if not len(frame.faces):
            key = None
            yield KeyedFrame(frame)
            continue
        if frame.person != person:
            key, person = None, frame.person
        frontal, age = FrontalView(frame.faces[0]), age + 1
        is_alike = key is not None and _is_alike(key, remove_alpha(frame.picture), frontal)
        if not is_alike or age == _LONGEST_RUN:
            key, age = parse(frame.picture, frame.faces[0], key), 0
        yield KeyedFrame(frame, frontal, None if age else key, is_alike)


def _coarse_grid(head: ParsedHead) -> tuple[Tensor, Tensor]:
    """Return the matrix to the picture, and each cell's place in it, of a grid that is coarser than the canvas."""
    return head.view * torch.tensor([_CELL, _CELL, 1]), head.places[_CELLS].contiguous()


def _is_alike(key: ParsedHead, picture: Tensor, frontal: FrontalView) -> bool:
    (view, before), watched = _coarse_grid(key), key.area([Label.HAIR, Label.NECK])[_CELLS]
    places, then = key.frontal.onto(frontal, before), functional.avg_pool2d(key.colours, _CELL, ceil_mode=True)
    now = planes.sample_at(crop(picture[None], view[None], *watched.shape)[0], key.on_canvas(places) / _CELL)
    differs = (now - then[:, : now.shape[1], : now.shape[2]]).abs().amax(0)[watched] > _CHANGED
    is_near = (places - before)[watched].abs() < planes.REACH * frontal.span
    return bool(differs.sum() <= _MOST_CHANGED * len(differs) and is_near.all())


def carry_edits(steps: Iterable[tuple[KeyedFrame, Draft | None]]) -> Iterator[tuple[TrackedFrame, Tensor]]:
    """Yield each frame with its edited RGB picture, given the key frames' drafts. It fades from one to the next."""
    last, waiting = None, list[KeyedFrame]()
    for step, draft in steps:
        if step.frontal and not draft:
            waiting.append(step)
            continue
        yield from _between(waiting, last, draft if step.is_alike else None)
        yield step.frame, draft.picture if draft else remove_alpha(step.frame.picture)
        last, waiting = draft, []
    yield from _between(waiting, last, None)


def _between(
    steps: list[KeyedFrame], before: Draft | None, after: Draft | None
) -> Iterator[tuple[TrackedFrame, Tensor]]:
    for number, step in enumerate(steps, 1):
        assert before and step.frontal
        picture, share = remove_alpha(step.frame.picture), number / (len(steps) + 1)
        view, places = _coarse_grid(before.head)
        edit, cover = _carried(before, step.frontal, places)
        if after:
            later, later_cover = _carried(after, step.frontal, places)
            edit, cover = edit * (1 - share) + later * share, cover.lerp(later_cover, share)
        yield step.frame, edit.over(picture, cover, view)


def _carried(draft: Draft, frontal: FrontalView, grid: Tensor) -> tuple[Composite, Tensor]:
    """Return a key frame's edit, moved to a head in another frame, and its coverage, at a grid's (h, w, 2) places."""
    places = frontal.onto(draft.head.frontal, grid)
    cover = planes.sample_at(draft.cover, draft.head.on_canvas(places))
    return Composite(torch.zeros(3, *cover.shape), [WarpedLayer(draft.picture, places, cover)]), cover
