"""How each shipped model is made."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast, get_args

import torch

from animator.core.errors import AnimatorError
from animator.core.keywords import check_choice
from animator.core.options import Precision
from animator.formats.files import atomic_output, check_input, explain_write_errors
from animator.models import genes, store, transformer
from animator.models.completion import CompletionNetwork
from animator.models.cvae import CVAE, PRESETS
from animator.models.frown import FrownNetwork
from animator.models.glasses import GlassesNetwork
from animator.models.lids import LidNetwork
from animator.models.lips import LipNetwork
from animator.models.matte import MatteNetwork
from animator.models.parser import ParserNetwork
from animator.models.registry import kind_of, read_model
from animator.models.skin import SkinNetwork
from animator.remixing.networks import RemixNetworks
from animator.rendering.boundary import FACE, BoundaryMapper
from animator.runtime.devices import Compute, choose_compute
from animator.training.data import cvae_data, keying, mouth_data, parsed_heads, parsing, remix_cycles, skin_data
from animator.training.data.custom_landmarks import LABELS, read_custom_landmarks
from animator.training.data.takes import Take, load_acted, load_splits, split_takes
from animator.training.distributed import init_distributed, local_device
from animator.training.loop import Task, train
from animator.training.losses import PerceptualLoss, VggLoss, download_resnet, download_vgg
from animator.training.options import SHIPPED, WITH_PRESETS, ModelName, Preset
from animator.training.tasks import (
    action_unit_task,
    completion_task,
    cvae_task,
    frown_task,
    gene_task,
    glasses_task,
    lids_task,
    lips_task,
    matte_task,
    skin_task,
    speech_task,
    transformer_task,
)
from animator.training.tasks.action_fit import fit_actions
from animator.training.tasks.face_fit import fit_face_model
from animator.training.tasks.mouth_task import MouthTask
from animator.training.tasks.parser_task import ParserTask

_STEPS = {
    "skin": 16000,
    "glasses": 1000,
    "lids": 4000,
    "lips": 3200,
    "frown": 1000,  # in longer runs it learns to tell lent frowns from real ones
    "matte": matte_task.STEPS,
    "mouth": 16000,
    "cvae": 23000,
    "action-units": action_unit_task.STEPS,
    "speech": speech_task.STEPS,
}
_STEPS |= {"parser": 18000, "genes": 8000, "completion": completion_task.STEPS, "transformer": transformer_task.STEPS}
_CLOSED_FORM: dict[str, Callable[[list[Take]], Any]] = {"face": fit_face_model, "actions": fit_actions}
_FINE_TUNING_STEPS = 1000
_LEAST_PORTRAITS = 200  # a discriminator would learn fewer by heart
_SUPERVISED_SHARE = 0.97  # of a new transformer's steps, before the cycle joins in


def train_model(
    model: ModelName,
    data: Path,
    folder: Path,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    start: Path | None = None,
    preset: Preset | None = None,
    weights: Sequence[Path] = (),
    device: str = "auto",
    precision: Precision = "auto",
) -> Path:
    """Train or resume in `folder`, and return the weights. Landmarks are cached there too."""
    check_choice("model", model, get_args(ModelName))
    if preset is not None:
        check_choice("preset", preset, get_args(Preset))
        if model not in WITH_PRESETS or start:
            raise ValueError("a preset is only for a new cvae, genes or transformer model")
    if start == Path(SHIPPED):
        start = store.SHIPPED / f"{model.replace('-', '_')}.safetensors"
    if start is not None:
        check_input(start)
    if not data.is_dir():
        raise AnimatorError(f"{data} is not a folder. Name the one that holds the photos or clips.")
    if weights and model not in ("completion", "transformer"):
        reason = "only completion and transformer learn with other models"
        raise AnimatorError(f"{weights[0]} would not be used: {reason}. Try --from.")
    compute, result = choose_compute(local_device(device), precision), folder / "weights.safetensors"
    if result.exists() and not (folder / "checkpoint.safetensors").exists():
        raise AnimatorError(f"{result} already exists, and there is no run to resume. Choose another folder.")
    steps = steps or (_FINE_TUNING_STEPS if start else _STEPS.get(model, 0))
    recipe = _Recipe(data, folder / "cache", compute, start, preset or "small", weights, steps)
    with init_distributed(compute.device) as context, explain_write_errors(folder):
        if model not in _CLOSED_FORM:
            with context.main_first():
                task = recipe.task(model)
            train(task, folder, compute, steps=steps, minutes=minutes, context=context)
        elif context.is_main:
            fitted = _CLOSED_FORM[model](recipe.takes()[0])
            with atomic_output(result) as temporary:
                temporary.write_bytes(
                    store.serialise(asdict(fitted), {}, torch.float32 if model == "face" else torch.half)
                )
    return result


@dataclass(frozen=True)
class _Recipe:
    data: Path
    cache: Path
    compute: Compute
    start: Path | None
    preset: Preset
    weights: Sequence[Path]
    steps: int

    @property
    def device(self) -> torch.device:
        return self.compute.device

    def task(self, model: ModelName) -> Task:
        torch.manual_seed(0)
        if model == "action-units":
            return action_unit_task.action_unit_task(self.data, self.cache, self.device, self.start)
        started = None if self.start is None else read_model(self.start)
        if started and kind_of(started) != model:
            raise AnimatorError(f"{self.start} holds a {kind_of(started)} model. Start from a {model} model.")
        if model == "speech":
            return speech_task.speech_task(self.data, self.takes(), cast(Any, started), self.device)
        makers = {"skin": self._skin, "glasses": self._glasses, "mouth": self._mouth, "cvae": self._cvae}
        makers |= {"parser": self._parser, "genes": self._genes, "transformer": self._transformer, "lids": self._lids}
        makers |= {"lips": self._lips, "frown": self._frown, "matte": self._matte, "completion": self._completion}
        return makers[model](started)

    def takes(self) -> tuple[list[Take], list[Take]]:
        """Return the training takes and the development takes."""
        return self._checked(load_splits(self.data, self.cache))

    def _checked(self, takes: tuple[list[Take], list[Take]]) -> tuple[list[Take], list[Take]]:
        if not takes[0]:
            raise AnimatorError(f"{self.data} has no faces to train on. Put photos or clips of people in it.")
        return takes

    def _skin(self, started: Any) -> Task:
        takes, network = self.takes(), started or SkinNetwork()
        training, development = map(skin_data.gather, takes)
        if not training:
            raise AnimatorError(f"{self.data} shows no one twice. The skin needs clips, or several photos a person.")
        photos = skin_data.lone_photos(takes[0])
        portraits = skin_data.gather_portraits(photos) if len(photos) >= _LEAST_PORTRAITS else None
        return skin_task.SkinTask(network, training, development or training, portraits, self.device)

    def _glasses(self, started: Any) -> Task:
        training, development = (glasses_task.gather(self.data, takes) for takes in self.takes())
        return glasses_task.GlassesTask(started or GlassesNetwork(), training, development, self.device)

    def _lids(self, started: Any) -> Task:
        training, development = (lids_task.gather(self.data, takes) for takes in self.takes())
        return lids_task.LidsTask(started or LidNetwork(), training, development, self.device)

    def _lips(self, started: Any) -> Task:
        training, development = (lips_task.gather(parsing.gather(self.data, takes)) for takes in self.takes())
        return lips_task.LipsTask(started or LipNetwork(), training, development, self.device)

    def _frown(self, started: Any) -> Task:
        training, development = map(frown_task.gather, self.takes())
        return frown_task.FrownTask(started or FrownNetwork(), training, development, self.device)

    def _matte(self, started: Any) -> Task:
        training, development = keying.gather_both(self.data)
        return matte_task.MatteTask(started or MatteNetwork(), training, development, self.device, is_new=not started)

    def _mouth(self, started: Any) -> Task:
        training, development = map(mouth_data.gather, self.takes())
        network, perceptual = started or CVAE(PRESETS["mouth"]), VggLoss(download_vgg())
        return MouthTask(network, perceptual, training, development, self.device, is_new=not started)

    def _cvae(self, started: Any) -> Task:
        if (self.data / LABELS).exists():
            scheme, labelled = read_custom_landmarks(self.data)
            takes = self._checked(split_takes(labelled))
        else:
            scheme, takes = FACE, self.takes()
            takes = takes[0] + load_acted(self.data, self.cache), takes[1]
        if started and started.config.scheme != scheme:
            raise AnimatorError(f"{self.start} was trained on other landmarks than {self.data} has. Leave out --from.")
        network = started or cvae_task.untrained(PRESETS[self.preset], scheme, takes[0])
        training, development = (cvae_data.gather(each, BoundaryMapper(network)) for each in takes)
        perceptual = VggLoss(download_vgg())
        return cvae_task.CVAETask(network, perceptual, training, development, self.device, is_new=not started)

    def _parsed(self) -> list[list[parsing.ParsedPortrait]]:
        return [parsing.gather(self.data, takes) for takes in self.takes()]

    def _parser(self, started: Any) -> Task:
        training, development = self._parsed()
        return ParserTask(started or ParserNetwork(), training, development, self.device)

    def _genes(self, started: Any) -> Task:
        training, development = (list(map(gene_task.frontal_view, each)) for each in self._parsed())
        network = started or genes.GeneNetwork(genes.PRESETS[self.preset])
        return gene_task.GeneTask(network, PerceptualLoss(download_resnet()), training, development, self.device)

    def _completion(self, started: Any) -> Task:
        others = RemixNetworks(self.device, self.compute.dtype, self.weights)
        heads = parsed_heads.gather_both(self.takes(), others, self.cache)
        return completion_task.CompletionTask(started or CompletionNetwork(), *heads, self.device)

    def _transformer(self, started: Any) -> Task:
        others, takes = RemixNetworks(self.device, self.compute.dtype, self.weights), self.takes()
        heads = parsed_heads.gather_both(takes, others, self.cache)
        cycles = remix_cycles.gather(takes[0], others, self.cache / "cycles")
        network = started or transformer.Transformer(transformer.PRESETS[self.preset])
        perceptual, cycle_from = VggLoss(download_vgg()), int(self.steps * _SUPERVISED_SHARE)
        return transformer_task.TransformerTask(network, others, perceptual, heads, cycles, cycle_from=cycle_from)
