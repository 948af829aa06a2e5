"""The one training loop: schedule, moving average, checkpoints and resuming. Tasks supply data and losses."""

import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel

from animator import media
from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output
from animator.models import store
from animator.runtime.devices import Compute
from animator.training.distributed import SINGLE_PROCESS, DistributedContext

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.5  # the last part of a run, over which the learning rate falls to zero
_AVERAGE_STEPS = 500  # the memory of the weights' moving average
_MAX_GRADIENT_NORM = 5.0
_MAX_SKIPPED = 30  # batches in a row


class Task(ABC):
    """One model's part in training: its networks, optimiser settings, losses and evaluation."""

    network: nn.Module  # the one that is averaged and exported
    settings: dict[str, Any]  # stored with its weights
    discriminator: nn.Module | None = None
    companion: nn.Module | None = None  # part of another model, tuned alongside
    optimiser: type[torch.optim.AdamW] = torch.optim.AdamW
    learning_rate = 1e-3
    betas = (0.5, 0.999)
    weight_decay = 0.0

    @abstractmethod
    def losses(self, step: int) -> dict[str, Tensor]:
        """Return the weighted terms for a fresh batch. Their sum trains the network and the discriminator together."""

    @abstractmethod
    def evaluate(self, network: Any) -> tuple[dict[str, float], Tensor | None]:
        """Return metrics on the development split, and a uint8 sample sheet or None."""

    def other_weights(self) -> dict[str, bytes]:
        """Return the files to write beside the network's weights, by name."""
        return {}


def _moving_average(kept: Sequence[Tensor], current: Sequence[Tensor], count: Tensor | int) -> None:
    """Update the moving average of the weights, faster at first so that the random start is soon forgotten."""
    torch._foreach_lerp_(list(kept), list(current), max(1 / _AVERAGE_STEPS, min(1, 8 / (int(count) + 1))))


class _Run(nn.Module):
    """All that a checkpoint holds. Calling it gives a step's losses, as DistributedDataParallel expects."""

    def __init__(self, task: Task, folder: Path) -> None:
        super().__init__()
        self.task, self.folder = task, folder
        self.trained = nn.ModuleList(filter(None, (task.network, task.discriminator, task.companion)))
        self.average = AveragedModel(task.network, multi_avg_fn=_moving_average).requires_grad_(False).eval()
        self.state = nn.ModuleList([self.trained, self.average.module])
        self.optimiser = task.optimiser(
            self.trained.parameters(), task.learning_rate, task.betas, weight_decay=task.weight_decay, fused=True
        )
        self.step, self.cpu_seconds = 0, 0.0

    def forward(self, step: int) -> dict[str, Tensor]:
        return self.task.losses(step)

    def resume(self, tensors: dict[str, Tensor], settings: dict[str, Any]) -> None:
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        parameters = list(self.trained.parameters())
        for key in [key for key in tensors if key.startswith("optimiser.")]:
            _, index, name = key.split(".")
            value = tensors.pop(key)
            # The fused optimiser walks raw memory, so moments must be laid out as their parameters are.
            moments[int(index)][name] = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
        self.state.load_state_dict(tensors)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step, self.cpu_seconds = settings["step"], settings["cpu_seconds"]
        self.average.n_averaged.fill_(self.step)

    def diverged(self) -> AnimatorError:
        remedy = 'Any checkpoint is kept. Resume with `precision="fp32"`'
        return AnimatorError(f"The run in {self.folder} overflowed before step {self.step}. {remedy}.")

    def save(self) -> None:
        tensors = self.state.state_dict()
        if not all(value.isfinite().all() for value in tensors.values()):
            raise self.diverged()
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        progress = {"step": self.step, "cpu_seconds": round(self.cpu_seconds)}
        files = {
            "checkpoint": store.serialise(tensors, progress, torch.float32),
            "weights": store.serialise(self.average.module.state_dict(), self.task.settings | progress),
        }
        for name, content in (files | self.task.other_weights()).items():
            with atomic_output(self.folder / f"{name}.safetensors") as temporary:
                temporary.write_bytes(content)

    @torch.no_grad()
    def report(self, losses: dict[str, float]) -> None:
        figures, sheet = self.task.evaluate(self.average.module)
        row = {name: round(value, 4) for name, value in (losses | figures).items()}
        with (self.folder / "log.jsonl").open("a") as log:
            print(json.dumps({"step": self.step, "cpu_seconds": round(self.cpu_seconds)} | row), file=log)
        if sheet is not None:
            media.write_photo(self.folder / "samples.png", sheet)


def train(
    task: Task,
    folder: Path,
    compute: Compute,
    *,
    steps: int,
    minutes: float | None = None,
    report_every: int = 250,
    context: DistributedContext = SINGLE_PROCESS,
) -> None:
    """Train until `steps` or for `minutes`, resuming from the folder's checkpoint, and write `weights.safetensors`."""
    folder.mkdir(parents=True, exist_ok=True)
    run = _Run(task, folder)
    checkpoint = folder / "checkpoint.safetensors"
    is_resumed = context.is_main and checkpoint.exists()
    new = {name: value.cpu() for name, value in run.state.state_dict().items()}, {"step": 0, "cpu_seconds": 0}
    try:
        run.resume(*context.broadcast(store.read(checkpoint) if is_resumed else new))
    except (RuntimeError, IndexError, SafetensorError) as error:
        raise AnimatorError(f"{checkpoint} is damaged, or from another model. Choose another folder.") from error
    # A discriminator that has not started yet has no gradients.
    parallel = DistributedDataParallel(run, find_unused_parameters=True) if context.size > 1 else run
    torch.manual_seed(run.step * context.size + context.rank)
    scaler = torch.GradScaler(compute.device.type, enabled=compute.dtype == torch.float16)
    torch.backends.cudnn.benchmark = True
    skipped, began = 0, time.monotonic()
    history: dict[str, list[Tensor]] = defaultdict(list)
    for step in track(range(run.step, steps), "Training", console=Console(stderr=True), disable=not context.is_main):
        started = time.process_time()
        time_left = context.broadcast(max(1 - (time.monotonic() - began) / (60 * minutes), 0)) if minutes else 1
        share = min(1, (step + 1) / _WARM_UP_STEPS, min(1 - step / steps, time_left) / _DECAY_SHARE)
        run.optimiser.param_groups[0]["lr"] = task.learning_rate * share
        with torch.autocast(compute.device.type, compute.dtype, enabled=compute.dtype != torch.float32):
            losses = parallel(step)
        run.optimiser.zero_grad()
        torch.autograd.backward(scaler.scale(torch.stack([loss.float() for loss in losses.values()]).sum()))
        scaler.unscale_(run.optimiser)
        # One wild batch must not ruin a run. Each network is limited alone, and a batch that overflowed is left out.
        norms = [nn.utils.clip_grad_norm_(each.parameters(), _MAX_GRADIENT_NORM) for each in run.trained]
        skipped = 0 if torch.stack(norms).isfinite().all() else skipped + 1
        if skipped > _MAX_SKIPPED:
            raise run.diverged()
        if not skipped:
            scaler.step(run.optimiser)
        scaler.update()
        run.step += 1
        run.average.update_parameters(task.network)
        run.cpu_seconds += time.process_time() - started
        for name, loss in losses.items() if context.is_main else ():
            history[name].append(loss.detach().float())
        if context.is_main and (run.step % report_every == 0 or run.step == steps or not time_left):
            run.report({name: torch.stack(history.pop(name)).mean().item() for name in list(history)})
            run.save()
        if not time_left:
            return
