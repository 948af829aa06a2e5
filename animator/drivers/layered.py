"""Several drivers at once."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from animator.core.batches import rebatch
from animator.core.streams import BatchStream, TimeCursor
from animator.drivers.base import Driver
from animator.motion.performance import Performance
from animator.runtime.pipeline import Pipeline


class LayeredDriver(Driver):
    """The first driver sets the times. All sliders add up, and the face is that of the first driver that has one."""

    def __init__(self, first: Driver, *others: Driver) -> None:
        self._drivers = first, *others

    def start(self, pipeline: Pipeline) -> BatchStream[Performance]:
        first, *others = streams = [driver.start(pipeline) for driver in self._drivers]
        return replace(first, batches=_combined(first, others), copies_pose=any(each.copies_pose for each in streams))


def _combined(first: BatchStream[Performance], others: list[BatchStream[Performance]]) -> Iterator[Performance]:
    cursors = [TimeCursor((frame, frame.times.item()) for frame in rebatch(each.batches, 1)) for each in others]
    start = None
    for batch in first.batches:
        start = batch.times[0] if start is None else start
        for cursor in cursors:
            layer = Performance.join([cursor.at(seconds) for seconds in (batch.times - start).tolist()])
            own = batch.face_sliders + layer.face_sliders
            batch, layer = replace(batch, face_sliders=own), replace(layer, face_sliders=own)
            chosen = torch.arange(len(batch)) + len(batch) * (layer.found & ~batch.found)
            batch = replace(
                batch.join([batch, layer])[chosen], times=batch.times, sliders=batch.sliders + layer.sliders
            )
        yield batch
