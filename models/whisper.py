"""The first layers of Whisper's speech encoder: fetched once, and kept in the user's cache."""

import functools
import hashlib
import logging
import math
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from animator.core.cache import models_folder
from animator.core.errors import AnimatorError
from animator.core.limits import SAMPLE_RATE
from animator.formats.files import atomic_output, explain_write_errors
from animator.models import store
from animator.runtime.downloads import hub_file

STEP_RATE = 50  # steps a second
STEP = SAMPLE_RATE // STEP_RATE  # samples
LONGEST = 300  # steps that are encoded at once

_REPOSITORY, _REVISION = "openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb"
_SHA256 = "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b"
_CACHE_NAME = "whisper-base-encoder-v1.safetensors"
_LAYERS, _HEADS, _WIDTH = 4, 8, 512  # the last two of its six layers know more of words and less of lips
FEATURES = (_LAYERS - 1) * _WIDTH  # the outputs of all but the first
_BANDS, _WINDOW = 80, 400
# Powers of ten: what the loudest band is brought to, the least that is brought so far, and the range that is kept.
_PEAK, _FAINTEST_PEAK, _RANGE = 1.5, -3.0, 7.0


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(_WIDTH, _WIDTH) for _ in range(3))
        self.k_proj = nn.Linear(_WIDTH, _WIDTH, bias=False)

    def forward(self, steps: Tensor) -> Tensor:
        parts = (each(steps) for each in (self.q_proj, self.k_proj, self.v_proj))
        query, key, value = (each.unflatten(1, (_HEADS, -1)).transpose(0, 1)[None] for each in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        result: Tensor = self.out_proj(mixed)
        return result


class _EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn_layer_norm, self.self_attn = nn.LayerNorm(_WIDTH), _Attention()
        self.final_layer_norm = nn.LayerNorm(_WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)

    def forward(self, steps: Tensor) -> Tensor:
        steps = steps + self.self_attn(self.self_attn_layer_norm(steps))
        change: Tensor = self.fc2(functional.gelu(self.fc1(self.final_layer_norm(steps))))
        return steps + change


class SpeechEncoder(nn.Module):
    """Describes each 20 ms of sound in a way that hardly depends on the voice or the noise. Names are Whisper's."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv1d(_BANDS, _WIDTH, 3, 1, 1), nn.Conv1d(_WIDTH, _WIDTH, 3, 2, 1)
        self.embed_positions = nn.Embedding(LONGEST, _WIDTH)
        self.layers = nn.ModuleList(_EncoderLayer() for _ in range(_LAYERS))

    def forward(self, samples: Tensor) -> Tensor:
        """Return (steps, FEATURES) of up to `LONGEST` whole steps. Each is centred on its first sample."""
        with torch.autocast("cpu", enabled=False):
            bands = _log_mel(samples)
        steps = functional.gelu(self.conv2(functional.gelu(self.conv1(bands)))).T
        steps, outputs = steps + self.embed_positions.weight[: len(steps)], []
        for layer in self.layers:
            steps = layer(steps)
            outputs.append(functional.layer_norm(steps, [_WIDTH]))
        return torch.cat(outputs[1:], 1)


def _log_mel(samples: Tensor) -> Tensor:
    """Return Whisper's (bands, 2 * steps) input, at one level however loud the recording is."""
    window = torch.hann_window(_WINDOW)
    spectrum = torch.stft(samples, _WINDOW, STEP // 2, window=window, pad_mode="constant", return_complex=True)
    levels = (_mel_filters() @ spectrum[:, :-1].abs().square()).clamp(min=1e-12).log10()
    return ((levels - levels.max().clamp(min=_FAINTEST_PEAK)).clamp(min=-_RANGE) + _PEAK + 4) / 4


@functools.cache
def _mel_filters() -> Tensor:
    """Return Slaney's triangular filters, which are evenly spaced up to 1 kHz and logarithmically above."""
    growth = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(SAMPLE_RATE / 2000) / growth, _BANDS + 2)[:, None]
    edges = torch.where(mels < 15, mels * 200 / 3, 1000 * ((mels - 15) * growth).exp())
    low, middle, high, hertz = edges[:-2], edges[1:-1], edges[2:], torch.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    triangles = torch.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clamp(min=0)
    return triangles * 2 / (high - low)


@functools.cache
def load_speech_encoder() -> SpeechEncoder:
    """Return the encoder on the CPU, fetching it if the cache is missing or damaged."""
    path = models_folder() / _CACHE_NAME
    with torch.device("meta"):
        encoder = SpeechEncoder()
    try:
        encoder.load_state_dict(store.read(path)[0], assign=True)
    except (FileNotFoundError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        _install(path, list(encoder.state_dict()))
        encoder.load_state_dict(store.read(path)[0], assign=True)
    return encoder.eval().requires_grad_(False)


def _install(path: Path, names: list[str]) -> None:
    logging.getLogger(__name__).info("Fetching the speech encoder (290 MB, once) into %s", path.parent)
    try:
        whole = hub_file(_REPOSITORY, "model.safetensors", _REVISION)
    except AnimatorError as error:
        raise AnimatorError(f"{error} Or copy {_CACHE_NAME} from another computer into {path.parent}.") from error
    with whole.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256:
            raise AnimatorError(f"{whole.resolve()} is not the expected file (its SHA-256 differs). Delete it.")
    with safetensors.safe_open(whole, "pt") as stored:
        tensors = {name: stored.get_tensor(f"model.encoder.{name}") for name in names}
    tensors["embed_positions.weight"] = tensors["embed_positions.weight"][:LONGEST]
    with explain_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_output(path) as temporary:
        temporary.write_bytes(store.serialise(tensors, {}))
