"""Figure 6 and Table 1 of FaceShapeGene, at 64 px: the decoders' losses, and the cycle without each of its own."""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.models import genes, transformer
from animator.models.registry import read_model
from animator.ops.tensors import to_uint8
from animator.remixing.networks import RemixNetworks
from animator.runtime.devices import Compute, choose_compute
from animator.training.data import parsed_heads, parsing, remix_cycles
from animator.training.data.takes import Take, load_splits
from animator.training.loop import train
from animator.training.losses import PerceptualLoss, VggLoss, download_resnet, download_vgg
from animator.training.tasks import gene_task, transformer_task
from animator.training.tasks.transformer_task import TransformerTask, planes_of
from benchmarks.frechet import frechet_distance
from benchmarks.judge import embed, face_in_result, find_face
from benchmarks.options import EXISTING_FOLDER, FOLDER, SETTINGS, out_option
from benchmarks.report import fresh_folder, publish

SIDE, _HELD_OUT = 64, 100
GENE_LOSSES = {
    "l1": ["l1"],
    "l1_perceptual": ["l1", "perceptual"],
    "l1_perceptual_adversarial": ["l1", "perceptual", "adversarial"],
}
GENE_LOSSES["and_cross_entropy"] = [*gene_task.WEIGHTS]
CYCLE = set(transformer_task.WEIGHTS) - {"pairs"}
LEFT_OUT = {
    "whole": "",
    "without_identity": "identity",
    "without_label_cycle": "label_cycle",
    "without_image_cycle": "image_cycle",
}


def _small(planes: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(planes, SIDE)


class SmallCycle(TransformerTask):
    def retouch(self, network: transformer.Transformer, face: Tensor, labels: Tensor, marks: Tensor) -> Tensor:
        change = super().retouch(network, _small(face), _small(labels), _small(marks)) - _small(face)
        return face + functional.interpolate(change, face.shape[2:], mode="bilinear")

    def reconstruction_loss(self, made: Tensor, real: Tensor) -> Tensor:
        return super().reconstruction_loss(_small(made), _small(real))

    def adversarial_terms(self, kind: int, made: Tensor, real: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return super().adversarial_terms(kind, _small(made), _small(real), _small(mask))


class LabelsAlone(SmallCycle):
    """As pix2pix: the label map is all that the network sees."""

    def retouch(self, network: transformer.Transformer, face: Tensor, labels: Tensor, marks: Tensor) -> Tensor:
        return super().retouch(network, 0 * face, labels, 0 * marks)


def _judged(made: Tensor, real: Tensor, mask: Tensor, perceptual: PerceptualLoss) -> dict[str, float]:
    distances = []
    for result, original in zip(
        *(to_uint8((each.cpu() + 1) * 127.5).contiguous().numpy() for each in (made, real)), strict=True
    ):
        if face := find_face(original):
            distances.append(np.linalg.norm(embed(result, face_in_result(result, face)) - embed(original, face)))
    outside = mask < -0.99
    return {
        "frechet_resnet18": frechet_distance(perceptual, made, real, SIDE),
        "identity_distance": float(np.mean(distances)),
        "change_outside_mask": float(((made - real).abs() * outside).mean() / outside.float().mean() / 2),
    }


def table_1(
    takes: tuple[list[Take], list[Take]], cache: Path, folder: Path, steps: int, compute: Compute
) -> dict[str, Any]:
    others, perceptual = (
        RemixNetworks(compute.device, compute.dtype),
        PerceptualLoss(download_resnet()).to(compute.device),
    )
    training = remix_cycles.gather(takes[0], others, cache / "cycles")
    development = remix_cycles.gather(takes[1], others, cache / "cycles-development", _HELD_OUT)
    heads = parsed_heads.gather_both((takes[0][:_HELD_OUT], takes[1]), others, cache / "ablations")
    vgg = VggLoss(download_vgg())
    real, there = (planes_of(each).to(compute.device) for each in (development.original[..., :3], development.there))
    figures = {"draft_alone": _judged(there[:, :3], real, there[:, 7:], perceptual)}
    variants = {name: (SmallCycle, CYCLE - {term}) for name, term in LEFT_OUT.items()}
    for name, (kind, terms) in (variants | {"labels_alone": (LabelsAlone, CYCLE - {"identity"})}).items():
        torch.manual_seed(0)
        network = transformer.Transformer(transformer.PRESETS["tiny"])
        task = kind(network, others, vgg, heads, training, cycle_from=0, terms=terms)
        train(task, folder / name, compute, steps=steps, report_every=steps)
        trained: Any = read_model(folder / name / "weights.safetensors").eval().to(compute.device)
        with torch.no_grad():
            figures[name] = _judged(task.retouch(trained, *there.split([3, 3, 2], 1)), real, there[:, 7:], perceptual)
    return figures


def figure_6(
    data: Path, takes: tuple[list[Take], list[Take]], folder: Path, steps: int, compute: Compute
) -> dict[str, Any]:
    training, development = (list(map(gene_task.frontal_view, parsing.gather(data, each))) for each in takes)
    figures = {}
    for name, terms in GENE_LOSSES.items():
        torch.manual_seed(0)
        network = genes.GeneNetwork(genes.PRESETS["small"])
        task = gene_task.GeneTask(
            network, PerceptualLoss(download_resnet()), training, development, compute.device, terms
        )
        train(task, folder / name, compute, steps=steps, report_every=steps)
        last = json.loads((folder / name / "log.jsonl").read_text())
        figures[name] = {key: last[key] for key in ("development_iou", "eyes", "eyebrows", "hair")}
    return figures


@click.command(help=__doc__, context_settings=SETTINGS)
@click.option("--data", type=EXISTING_FOLDER, required=True, help="As for animate train.")
@click.option("--cache", type=FOLDER, default="results/landmark-cache", help="Keeps the data's landmarks and drafts.")
@click.option("--steps", type=click.IntRange(min=10), default=1200, help="For each variant.")
@out_option
def main(data: Path, cache: Path, steps: int, out: Path) -> None:
    folder, compute, takes = fresh_folder(out, "remix-ablations"), choose_compute(), load_splits(data, cache)
    figures = figure_6(data, takes, folder, steps, compute) | table_1(takes, cache, folder, steps, compute)
    publish(folder, {"steps": steps, **figures}, [])


if __name__ == "__main__":
    main()
