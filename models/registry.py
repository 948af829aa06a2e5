"""The trained models that each renderer uses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from animator.core.errors import AnimatorError
from animator.core.options import RendererName
from animator.formats.files import check_input
from animator.models import genes, store, transformer
from animator.models.completion import CompletionNetwork
from animator.models.cvae import CVAE, PRESETS, CVAEConfig
from animator.models.frown import FrownNetwork
from animator.models.glasses import GlassesNetwork
from animator.models.lids import LidNetwork
from animator.models.lips import LipNetwork
from animator.models.matte import MatteNetwork
from animator.models.mouth_migration import with_guide
from animator.models.parser import ParserNetwork
from animator.models.skin import SkinNetwork
from animator.models.speech import SpeechNetwork

REMIX_KINDS = ("parser", "genes", "completion", "transformer")
_FOREIGN = "foreign"  # the kind of a C-VAE that takes other inputs than any job gives
_USERS = {
    "cvae": '`renderer="cvae"` or `animate sample`',
    "speech": "a voice as the driver",
    "lids": "the tracker, in place of the shipped lids.safetensors",
    "lips": "the tracker, in place of the shipped lips.safetensors",
    "frown": "the tracker, in place of the shipped frown.safetensors",
    "matte": "cutting out people, in place of the shipped matte.safetensors",
}
_BY_KIND: dict[str, tuple[type[nn.Module], type | None]] = {  # each with the class of its configuration
    "skin": (SkinNetwork, None),
    "glasses": (GlassesNetwork, None),
    "lids": (LidNetwork, None),
    "lips": (LipNetwork, None),
    "frown": (FrownNetwork, None),
    "speech": (SpeechNetwork, None),
    "matte": (MatteNetwork, None),
    "parser": (ParserNetwork, None),
    "completion": (CompletionNetwork, None),
    "genes": (genes.GeneNetwork, genes.GeneConfig),
    "transformer": (transformer.Transformer, transformer.TransformerConfig),
}


@dataclass(frozen=True)
class RenderNetworks:
    """The networks that a renderer uses. With none, it is the plain warp."""

    mouth: CVAE | None = None
    skin: SkinNetwork | None = None
    glasses: GlassesNetwork | None = None
    face: CVAE | None = None
    is_quantised: bool = False  # whether a CPU paints the mouth in int8


def load_render_networks(
    renderer: RendererName, device: torch.device, dtype: torch.dtype, weights: Sequence[Path] = ()
) -> RenderNetworks:
    """Load a renderer's networks. Each of `weights` replaces the shipped model of its kind."""
    paths = choose_weights({"hybrid": ["mouth", "skin", "glasses"], "cvae": ["cvae"], "warp": []}[renderer], weights)
    networks = {kind: load_network(path, device, dtype) for kind, path in paths.items()}
    return RenderNetworks(networks.get("mouth"), networks.get("skin"), networks.get("glasses"), networks.get("cvae"))


def is_for_remix(path: Path) -> bool:
    """Return whether a weights file holds one of the models that remixing uses."""
    check_input(path)
    return kind_of(read_model(path)) in REMIX_KINDS


def is_for_speech(path: Path) -> bool:
    """Return whether a weights file holds the model that a voice drives the lips with."""
    check_input(path)
    return kind_of(read_model(path)) == "speech"


def choose_weights(kinds: Sequence[str], own: Sequence[Path]) -> dict[str, Path]:
    """Return the file for each kind of model: one of `own`, or else the shipped one."""
    chosen: dict[str, Path] = {}
    for path in own:
        check_input(path)
        kind = kind_of(read_model(path))
        if kind == _FOREIGN:
            remedy = "Use the weights.safetensors that `animate train` writes, or leave out `weights`"
            raise AnimatorError(f"{path} holds a C-VAE that paints neither a mouth nor a face. {remedy}.")
        if kind not in kinds:
            user = "a remix" if kind in REMIX_KINDS else _USERS.get(kind, '`renderer="hybrid"`')
            raise AnimatorError(f"{path} holds a {kind} model, which this job would not use. It is for {user}.")
        if chosen.setdefault(kind, path) != path:
            raise AnimatorError(f"{path} and {chosen[kind]} both hold a {kind} model. Leave one out.")
    return {kind: store.SHIPPED / f"{kind}.safetensors" for kind in kinds} | chosen


def read_model(path: Path) -> nn.Module:
    """Build the network that a weights file holds, trainable and on the CPU."""

    def build(settings: dict[str, Any]) -> nn.Module:
        network, config = _BY_KIND[settings["kind"]] if "kind" in settings else (CVAE, CVAEConfig)
        return network(config(**settings["config"])) if config else network()

    return with_guide(store.read_network(path, "renderer's model", build))


def kind_of(network: nn.Module) -> str:
    """Return the name under which `animate train` makes such a network."""
    if isinstance(network, CVAE):
        kind, preset = ("cvae", PRESETS["small"]) if network.config.size else ("mouth", PRESETS["mouth"])
        return kind if network.config.structure_channels == preset.structure_channels else _FOREIGN
    return next(kind for kind, (class_, _) in _BY_KIND.items() if isinstance(network, class_))


def load_network(path: Path, device: torch.device, dtype: torch.dtype) -> Any:
    """Return a weights file's network, frozen for inference and cached until the file changes."""
    return _load(path, path.stat().st_mtime_ns, device, dtype)


@functools.lru_cache(8)
def _load(path: Path, changed: int, device: torch.device, dtype: torch.dtype) -> nn.Module:
    network = read_model(path)
    # These two see a source once, and steer geometry, which stays on the CPU.
    store.for_inference(network, torch.device("cpu") if isinstance(network, SkinNetwork | GlassesNetwork) else device)
    if isinstance(network, CVAE):
        for part in set(network.children()) - {network.prior}:  # the prior and the template stay exact
            part.to(dtype)
    elif isinstance(network, transformer.Transformer):  # the parser's edges decide shapes, so it stays exact
        network.to(dtype)
    return network
