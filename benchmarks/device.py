"""A device's speed at 512 px, and what each of streams, half precision, batching, graphs and Triton gains on it."""

import os
import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import torch

from animator import media
from animator.api.outputs import deliver
from animator.core.batches import rebatch
from animator.core.options import Encoding, RetargetOptions
from animator.core.state import GroupState
from animator.drivers.opening import open_driver
from animator.models.registry import load_render_networks
from animator.motion.retargeter import Retargeter
from animator.runtime.devices import Compute, choose_compute
from animator.runtime.pipeline import Pipeline
from animator.sources.framing import Framing
from animator.sources.photo import PhotoSource
from animator.tracking.setup import TrackerSetup
from benchmarks.options import EXISTING_FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, machine, progress, publish

_LIVE_FRAMES = 100
_SWITCHES = {"without graphs": {"ANIMATOR_CUDA_GRAPHS": "0"}, "without Triton": {"ANIMATOR_TRITON": "0"}}


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter() - started


@torch.no_grad()
def figures(compute: Compute, source: Path, driver: Path, output: Path) -> dict[str, float]:
    """Each is timed on its second run, when kernels are chosen and memory is held."""
    tracking, picture = TrackerSetup(compute), media.read_photo(source)
    painters = load_render_networks("hybrid", compute.device, compute.dtype)
    portrait = PhotoSource(picture, tracking.locate(picture, source)[None], "", compute, painters, Framing(size=512))
    opened = open_driver(driver, tracking)
    with Pipeline() as pipeline:
        targets = GroupState.join(list(Retargeter(portrait.faces, RetargetOptions())(opened.start(pipeline))))

    encoding = Encoding(card=compute.card, cores=torch.get_num_threads())

    def on_device() -> None:
        deque(map(portrait.renderer, rebatch([targets], compute.batch_size(512, 512))), 0)

    def file_to_file() -> None:
        with Pipeline() as pipeline:
            frames = portrait.animate(opened.start(pipeline), RetargetOptions(), pipeline)
            deliver(frames, media.Destination(output, encoding, overwrite=True), None)

    rates = {
        work.__name__ + "_fps": len(targets) / [seconds_of(work, compute.device) for _ in range(2)][1]
        for work in (on_device, file_to_file)
    }
    singly = (partial(portrait.draw, state) for state in rebatch([targets[:_LIVE_FRAMES]], 1))
    return rates | {"one_frame_ms": statistics.median(seconds_of(draw, compute.device) for draw in singly) * 1000}


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--examples", type=EXISTING_FOLDER, default="examples", help="Holds source.jpg and driver.mp4.")
@click.option("--device", default="auto")
@out_option
def main(examples: Path, device: str, out: Path) -> None:
    folder, usual = fresh_folder(out, "device"), choose_compute(device)
    variants = {"usual": usual, "without half precision": replace(usual, dtype=torch.float32)}
    variants["without batching"] = replace(usual, most_frames=1)
    if usual.device.type == "cuda":
        variants |= {"without streams": replace(usual, overlaps=False), **dict.fromkeys(_SWITCHES, usual)}
    summary: dict[str, object] = {"machine": machine(), "device": str(usual.device), "precision": str(usual.dtype)}
    for number, (name, compute) in enumerate(variants.items(), 1):
        progress(number, len(variants), name)
        with patch.dict(os.environ, _SWITCHES.get(name, {})):
            summary[name] = figures(compute, examples / "source.jpg", examples / "driver.mp4", folder / f"{number}.mp4")
    publish(folder, summary, [])


if __name__ == "__main__":
    main()
