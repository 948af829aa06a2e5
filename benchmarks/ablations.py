"""Figures 1 and 4 of Make a Face: training without weight normalisation or pixel shuffle, and without a code."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import torch
from matplotlib.figure import Figure
from torch import Tensor

from animator.models.cvae import CVAE, PRESETS
from animator.models.registry import read_model
from animator.ops.tensors import channels_last
from animator.rendering.boundary import FACE, BoundaryMapper
from animator.runtime.devices import choose_compute
from animator.training.data import cvae_data
from animator.training.data.takes import load_splits
from animator.training.loop import train
from animator.training.losses import VggLoss, download_vgg
from animator.training.tasks.cvae_task import CVAETask, untrained
from benchmarks.options import EXISTING_FOLDER, FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, publish

DETERMINISTIC = "deterministic"
VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {"weight_norm": False, "pixel_shuffle": False},
    "weight_norm": {"pixel_shuffle": False},
    "pixel_shuffle": {"weight_norm": False},
    "both": {},
    DETERMINISTIC: {},
}


class BoundaryAlone(CVAETask):
    """As pix2pixHD: the boundary map is all that the network sees."""

    def generate(self, network: CVAE, examples: cvae_data.CVAEExamples, *, noise: float) -> tuple[Tensor, Tensor]:
        code = examples.shape.new_zeros(len(examples), network.config.code_size)
        return network.decode(channels_last(examples.boundary), code), code.sum()


@torch.no_grad()
def diversity(network: Any, examples: cvae_data.CVAEExamples, *, uses_code: bool) -> float:
    """The mean absolute difference inside the face, from 0 to 1, between two samples for one boundary map."""
    shapes = examples.shape.flatten(1)
    codes = (network.prior.sample(shapes, torch.randn(len(shapes), network.config.code_size)) for _ in range(2))
    first, second = (network.decode(examples.boundary, code * uses_code).clamp(-1, 1) for code in codes)
    return float(((first - second).abs() * examples.hull).mean() / examples.hull.mean() / 2)


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--data", type=EXISTING_FOLDER, required=True, help="As for animate train.")
@click.option("--cache", type=FOLDER, default="results/landmark-cache", help="Keeps the data's landmarks.")
@click.option("--steps", type=click.IntRange(min=10), default=2000, help="For each variant.")
@out_option
def main(data: Path, cache: Path, steps: int, out: Path) -> None:
    folder, compute, takes = fresh_folder(out, "ablations"), choose_compute(), load_splits(data, cache)
    canvas = BoundaryMapper(untrained(PRESETS["tiny"], FACE, takes[0]))
    training, development = (cvae_data.gather(each, canvas) for each in takes)
    figure, figures = Figure(layout="constrained"), {}
    axes = figure.subplots()
    for name, changes in VARIANTS.items():
        torch.manual_seed(0)
        network = untrained(replace(PRESETS["tiny"], **changes), FACE, takes[0])
        kind = BoundaryAlone if name == DETERMINISTIC else CVAETask
        task = kind(network, VggLoss(download_vgg()), training, development, compute.device, is_new=True)
        train(task, folder / name, compute, steps=steps, report_every=steps // 10)
        log = [json.loads(line) for line in (folder / name / "log.jsonl").read_text().splitlines()]
        axes.plot([row["step"] for row in log], [row["pixels"] + row["perceptual"] for row in log], label=name)
        trained, held_out = read_model(folder / name / "weights.safetensors"), task.held_out.map(Tensor.cpu)
        figures[name] = {key: log[-1][key] for key in ("development_l1", "development_perceptual", "cpu_seconds")}
        figures[name]["development_l1_after_a_fifth"] = log[1]["development_l1"]
        figures[name]["diversity"] = diversity(trained, held_out, uses_code=name != DETERMINISTIC)
    axes.set(xlabel="Step", ylabel="Reconstruction loss")
    axes.legend()
    figure.savefig(folder / "curves.png")
    publish(folder, {"steps": steps, **figures}, [])


if __name__ == "__main__":
    main()
