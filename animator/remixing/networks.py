"""The trained models that a remix uses."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from animator.models.completion import CompletionNetwork
from animator.models.genes import GeneNetwork
from animator.models.parser import ParserNetwork
from animator.models.registry import REMIX_KINDS, choose_weights, load_network
from animator.models.transformer import Transformer


class RemixNetworks:
    """Loads each network on first use. Any of `weights` replaces the shipped model of its kind."""

    def __init__(self, device: torch.device, dtype: torch.dtype, weights: Sequence[Path] = ()) -> None:
        self.device, self.dtype, self.paths = device, dtype, choose_weights(REMIX_KINDS, weights)

    @functools.cached_property
    def parser(self) -> ParserNetwork:
        """The face parser, which classifies pixels."""
        return self._load("parser")

    @functools.cached_property
    def genes(self) -> GeneNetwork:
        """The encoders and decoders of the parts' shapes."""
        return self._load("genes")

    @functools.cached_property
    def completion(self) -> CompletionNetwork:
        """The network that says which surfaces lie under hair."""
        return self._load("completion")

    @functools.cached_property
    def transformer(self) -> Transformer:
        """The label-to-face network, which refines drafts."""
        return self._load("transformer")

    @functools.cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the encoders' weights, which give genes their meaning."""
        digest = hashlib.sha256()
        for weights in self.genes.encoders.parameters():
            digest.update(weights.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def _load(self, kind: str) -> Any:
        return load_network(self.paths[kind], self.device, self.dtype)
