"""The live loop."""

import json
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch

from animator import media
from animator.api.animation import Animator
from animator.core.batches import Observations
from animator.core.errors import AnimatorError
from animator.core.options import (
    DEFAULT_ENCODING,
    REGIONS,
    AnyPath,
    Codec,
    Encoding,
    MotionMode,
    Region,
    RetargetOptions,
)
from animator.face.topology import POINT_COUNT
from animator.formats.files import atomic_output, check_output
from animator.media.cameras import open_feed
from animator.ops.cuda_graphs import use_cuda_graphs
from animator.realtime import outputs
from animator.realtime.latest import LatestFrame
from animator.realtime.meter import LatencyMeter, LiveStats
from animator.realtime.session import LiveSession
from animator.runtime.pipeline import Pipeline
from animator.sources.opening import as_paths
from animator.tracking.cue_reader import with_cues

_LONGEST_SIDE = 720  # unless a size is given; a larger picture would not keep up


def live(
    sources: AnyPath | Sequence[AnyPath],
    *,
    camera: int | AnyPath | None = None,
    record: AnyPath | None = None,
    stats: AnyPath | None = None,
    window: bool = True,
    inset: bool = False,
    virtual_camera: bool = False,
    motion: MotionMode = "relative",
    strength: float = 1,
    regions: Collection[Region] = REGIONS,
    driver_face: int | None = None,
    codec: Codec | None = None,
    quality: int = DEFAULT_ENCODING.quality,
    overwrite: bool = False,
    **options: Any,
) -> LiveStats:
    """Animate from a camera until it ends, the window is closed or Ctrl-C. The other options are `Animator`'s.

    `camera` is a number, a name, or a clip that plays once at its own pace.
    """
    following, encoding = RetargetOptions(motion, strength, regions), Encoding(codec, quality)
    if options.get("device", "auto") == "auto" and options.get("tracker", "built-in") == "built-in":
        options["device"] = "cpu"  # for one frame at a time, launching a GPU's kernels costs more than they save
    if not (animators := [Animator(source, **options) for source in as_paths(sources)]):
        raise ValueError("sources must name at least one photo")
    wanted = None if camera is None else str(camera)
    inputs = [*(path for each in animators for path in each.inputs), *as_paths(wanted)]
    _check_outputs(as_paths(record), as_paths(stats), encoding, inputs, overwrite)
    portraits = [each.portrait if options.get("size") else each.portrait.within(_LONGEST_SIDE) for each in animators]
    tracking, meter = animators[0].tracking.of_face(driver_face), LatencyMeter()
    find = tracking.finder().follower()
    with ExitStack() as resources, torch.no_grad(), use_cuda_graphs():
        resources.enter_context(Pipeline())  # for its share of the threads
        for portrait in portraits:  # whatever is slow the first time happens before the camera starts
            tracking.finder().follower()(
                portrait.draw(portrait.faces.flatten(0, 1)[None] + 1)[0].to(tracking.compute.device)
            )
        feed = resources.enter_context(open_feed(wanted))
        show, screen, outlet = LiveSession(portraits, following, feed.frame_rate, encoding), None, None
        if window:
            from animator.realtime.window import PreviewWindow  # pygame is slow to import

            screen = resources.enter_context(PreviewWindow(show.size, inset=inset))
        if virtual_camera:
            outlet = resources.enter_context(outputs.virtual_camera(feed.frame_rate))
        frames = LatestFrame(feed.frames)
        for path in as_paths(stats):
            resources.callback(lambda path=path: _write_stats(path, meter.stats(frames.dropped)))  # type: ignore[misc]
        show.record(Path(record) if record else None)
        resources.callback(show.record, None)
        with frames, suppress(KeyboardInterrupt):
            for frame in frames:
                if "quit" in (commands := screen.commands() if screen else []):
                    break
                for command in commands:
                    show.obey(command)
                if frame is None:
                    continue
                face = find(frame.pixels[0].to(tracking.compute.device))
                points = torch.zeros(POINT_COUNT, 3) if face is None else face
                seen = Observations(points[None], torch.tensor([face is not None]), frame.times)
                show.advance(with_cues(frame.pixels, seen))
                if outlet:
                    outlet(show.picture)
                if screen:
                    screen.show(
                        show.picture, frame.pixels[0], ", ".join(filter(None, [meter.caption(), *show.status()]))
                    )
                meter.note(frame.times.item(), time.perf_counter())
    return meter.stats(frames.dropped)


def _check_outputs(
    videos: list[Path], stats: list[Path], encoding: Encoding, inputs: list[Path], overwrite: bool
) -> None:
    for path in videos:
        if path.suffix.lower() not in media.VIDEO_SUFFIXES:
            raise AnimatorError(f"{path} is not a name for a recording. End it in {', '.join(media.VIDEO_SUFFIXES)}.")
        media.Destination(path, encoding).check(inputs=inputs, overwrite=overwrite, still=False)
    for path in stats:
        if path.suffix.lower() in media.VIDEO_SUFFIXES:
            raise AnimatorError(f"{path} is a video's name, and the figures are JSON. End it in .json.")
        check_output(path, inputs=inputs, overwrite=overwrite)


def _write_stats(path: Path, stats: LiveStats) -> None:
    with atomic_output(path) as partial:
        partial.write_text(json.dumps(stats, indent=2) + "\n")
