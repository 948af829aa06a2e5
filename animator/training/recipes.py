"""How each shipped model is made."""

from dataclasses import asdict
from pathlib import Path

import torch

from animator.engine.devices import choose_compute
from animator.errors import AnimatorError
from animator.files import atomic_output, check_input, explain_write_errors
from animator.models import store
from animator.models.cvae import CVAE, PRESETS, read_cvae
from animator.options import Precision, check_choice
from animator.training import action_unit_task, corpus, mouth_data
from animator.training.face_fit import fit_face_model
from animator.training.loop import Task, train
from animator.training.losses import Perceptual, download_resnet
from animator.training.mouth_task import MouthTask
from animator.training.options import ModelName
from animator.training.tracked import Take, load_takes

_STEPS = {"mouth": 13500, "action-units": action_unit_task.STEPS}


def train_model(
    model: ModelName,
    data: Path,
    folder: Path,
    *,
    steps: int | None = None,
    start: Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
) -> Path:
    """Train or resume in `folder`, and return the weights. Landmarks are cached there too."""
    check_choice("model", model, ModelName)
    compute, weights, cache = choose_compute(device, precision), folder / "weights.safetensors", folder / "cache"
    if start is not None:
        check_input(start)
    if weights.exists() and not (folder / "checkpoint.safetensors").exists():
        raise AnimatorError(f"{weights} already exists, and there is no run to resume. Choose another folder.")
    takes = _takes(data, "training", cache)
    if model == "face":
        fitted = fit_face_model(takes)
        with atomic_output(weights) as temporary:
            temporary.write_bytes(store.serialise(asdict(fitted), {}, torch.float32))
        return weights
    if model == "mouth":
        task = _mouth_task(takes, _takes(data, "development", cache), compute.device, start)
    else:
        task = action_unit_task.action_unit_task(data, cache, compute.device, start)
    with explain_write_errors(folder):
        train(task, folder, compute, steps=steps or _STEPS[model])
    return weights


def _takes(data: Path, split: corpus.Split, cache: Path) -> list[Take]:
    with explain_write_errors(cache):
        takes = load_takes(data, split, cache)
    if not takes:
        raise AnimatorError(f"{data} has no faces in its {split} split. Put more people in its portraits/ or clips/.")
    return takes


def _mouth_task(training: list[Take], development: list[Take], device: torch.device, start: Path | None) -> Task:
    network = read_cvae(start) if start else CVAE(PRESETS["mouth"])
    perceptual = Perceptual(download_resnet())
    return MouthTask(network, perceptual, mouth_data.gather(training), mouth_data.gather(development), device)
