"""Hair and bodies in a video: they are painted on key frames, and carried along with the head in between."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from animator.ops.sampling import crop
from animator.remixing import planes
from animator.remixing.classes import Label
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.frontal import FrontalView
from animator.remixing.head import ParsedHead
from animator.remixing.refinement import Draft
from animator.remixing.transparency import remove_alpha

_LONGEST_RUN = 8  # frames from one key frame to the next
_CHANGED, _MOST_CHANGED = 0.15, 0.04  # a difference in colour, and the share of the hair that it may reach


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
    key, age = None, 0
    for frame in frames:
        if not len(frame.faces):
            key = None
            yield KeyedFrame(frame)
            continue
        frontal, age = FrontalView(frame.faces[0]), age + 1
        is_alike = key is not None and _is_alike(key, remove_alpha(frame.picture), frontal)
        if not is_alike or age == _LONGEST_RUN:
            key, age = parse(frame.picture, frame.faces[0], key), 0
        yield KeyedFrame(frame, frontal, None if age else key, is_alike)


def _is_alike(key: ParsedHead, picture: Tensor, frontal: FrontalView) -> bool:
    places, watched = key.frontal.onto(frontal, key.places), key.area([Label.HAIR, Label.NECK])
    moved = (places - key.places)[watched].abs()
    now = planes.sample_at(crop(picture[None], key.view[None], *watched.shape)[0], key.on_canvas(places))
    differs = planes.blur(now - key.colours, 0.03).abs().amax(0)[watched] > _CHANGED
    return bool(differs.sum() <= _MOST_CHANGED * len(differs) and (moved < planes.REACH * frontal.span).all())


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
        edit, cover = _carried(before, step.frontal, before.head)
        if after:
            later, later_cover = _carried(after, step.frontal, before.head)
            edit, cover = edit * (1 - share) + later * share, cover.lerp(later_cover, share)
        yield step.frame, edit.over(picture, cover, before.head.view)


def _carried(draft: Draft, frontal: FrontalView, canvas: ParsedHead) -> tuple[Composite, Tensor]:
    """Return a key frame's edit, moved to a head in another frame, and its coverage. Both are on `canvas`."""
    places = frontal.onto(draft.head.frontal, canvas.places)
    cover = planes.sample_at(draft.cover, draft.head.on_canvas(places))
    return Composite(torch.zeros_like(canvas.colours), [WarpedLayer(draft.picture, places, cover)]), cover
