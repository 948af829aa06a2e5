"""Torch modules converted for OpenVINO, which runs small networks several times as fast on a CPU."""

import functools
import hashlib
import inspect
import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from animator.core.cache import models_folder
from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output
from animator.ops.cores import worker_count
from animator.ops.quantisation import quantise

_CONVERTER = "openvino.tools.ovc"
_DIGEST_BYTES = 32
_importing, _tracing = threading.Lock(), threading.Lock()


def _openvino() -> Any:
    """Import OpenVINO without its converter tool, the one part of it that sends telemetry."""
    with _importing:
        if "openvino" not in sys.modules:
            if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):  # it fails unless both of its halves are held back
                os.environ.setdefault("OV_CPU_MAX_ISA", limit)
            sys.modules[_CONVERTER] = None  # type: ignore[assignment]
            try:
                import openvino
            finally:
                del sys.modules[_CONVERTER]
        import openvino

        return openvino


@functools.cache
def _core() -> Any:
    return _openvino().Core()


def load_compiled(
    module: nn.Module, examples: tuple[Tensor, ...], dtype: torch.dtype, samples: Iterable[tuple[Tensor, ...]] = ()
) -> Any:
    """Return the module compiled for inputs of these shapes. It is converted once, and then read from the cache.

    For int8, the `samples` of its inputs are read only then.
    """
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "NUM_STREAMS": worker_count(),
        "INFERENCE_NUM_THREADS": worker_count(),
        "ENABLE_CPU_PINNING": False,
    }
    path = models_folder() / "compiled" / _fingerprint(module, [each.shape for each in examples], dtype)
    with suppress(OSError, RuntimeError):
        stored = path.read_bytes()
        if hashlib.sha256(blob := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return _core().import_model(io.BytesIO(blob), "CPU", settings)
    logging.getLogger(__name__).debug("Compiling %s", path)
    converted = _converted(module, examples)
    if dtype == torch.int8:
        quantise(_openvino(), _core(), converted, samples)
    model = _core().compile_model(converted, "CPU", settings)
    with suppress(OSError, AnimatorError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as partial:
            blob = model.export_model().getvalue()
            partial.write_bytes(hashlib.sha256(blob).digest() + blob)
    return model


def _fingerprint(module: nn.Module, *settings: object) -> str:
    """Return a name that changes with the weights, the code, the libraries and the processor."""
    processor = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    versions = _openvino().__version__, torch.__version__, os.environ.get("OV_CPU_MAX_ISA")
    digest = hashlib.sha256(repr((module, settings, processor, versions)).encode())
    for source in sorted({inspect.getfile(type(each)) for each in module.modules()} | {inspect.getfile(quantise)}):
        digest.update(Path(source).read_bytes())
    for value in module.state_dict().values():
        digest.update(value.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:_DIGEST_BYTES]


def _converted(module: nn.Module, examples: tuple[Tensor, ...]) -> Any:
    openvino = _openvino()
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with _tracing, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        decoder = TorchScriptPythonDecoder(
            deepcopy(module).float(), example_input=examples, trace_kwargs={"check_trace": False}
        )
        frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
        model = frontend.convert(frontend.load(decoder))
    for parameter, example in zip(model.get_parameters(), examples, strict=True):
        parameter.set_partial_shape(openvino.PartialShape(list(example.shape)))
        parameter.set_element_type(openvino.Type.f32)
    model.validate_nodes_and_infer_types()
    return model
