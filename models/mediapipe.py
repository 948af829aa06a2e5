"""MediaPipe's networks and mesh triangles: fetched once, converted, and kept in the user's cache."""

import functools
import json
import logging
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from animator.core.cache import models_folder
from animator.core.errors import AnimatorError
from animator.formats.files import atomic_output
from animator.models.graph import Graph
from animator.runtime import downloads

_REQUIREMENT = "mediapipe==0.10.21"
_SHA256 = "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3"
_GRAPHS = {
    "detector": "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite",
    "mesh": "mediapipe/modules/face_landmark/face_landmark_with_attention.tflite",
    "matte": "mediapipe/modules/selfie_segmentation/selfie_segmentation.tflite",
}
_EDGES = "mediapipe/python/solutions/face_mesh_connections.py"
_CACHE_NAME = "mediapipe-0.10.21-v1.safetensors"


@dataclass(frozen=True)
class MediaPipeNetworks:
    """MediaPipe's face detector, face mesh and person segmenter, and the mesh's triangles."""

    detector: Graph
    mesh: Graph
    matte: Graph
    triangles: Tensor  # (852, 3) landmark indices; the eyes and the mouth are holes


@functools.cache
def load_mediapipe(device: torch.device) -> MediaPipeNetworks:
    """Return the networks on `device`, fetching and converting them if the cache is missing or damaged."""
    path = models_folder() / _CACHE_NAME
    try:
        return _read(path, device)
    except (FileNotFoundError, safetensors.SafetensorError, ValueError, KeyError, TypeError):
        _install(path)
        return _read(path, device)


def _read(path: Path, device: torch.device) -> MediaPipeNetworks:
    with safetensors.safe_open(path, "pt") as stored:
        programs, tensors = stored.metadata(), {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118
    if programs.pop("checksum", None) not in (None, _checksum(programs, tensors)):
        raise ValueError("the cache is damaged")

    def graph(name: str) -> Graph:
        constants = {key.partition(".")[2]: value for key, value in tensors.items() if key.startswith(f"{name}.")}
        return Graph(json.loads(programs[name]), constants).to(device)

    return MediaPipeNetworks(graph("detector"), graph("mesh"), graph("matte"), tensors["triangles"])


def _checksum(programs: dict[str, str], tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(repr(sorted(programs.items())).encode())
    for name in sorted(tensors):
        total = zlib.crc32(name.encode() + tensors[name].numpy().tobytes(), total)
    return str(total)


def _install(path: Path) -> None:
    from animator.models.tflite_converter import convert  # tflite is needed on the first run only

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AnimatorError(f"{path.parent}: {error.strerror}. Set ANIMATOR_MODELS to a writable folder.") from error
    files = _fetch(path.parent)
    programs, tensors = {}, {"triangles": _triangles(files[_EDGES].decode())}
    for name, member in _GRAPHS.items():
        program, constants = convert(files[member])
        programs[name] = json.dumps(program)
        tensors |= {f"{name}.{key}": value for key, value in constants.items()}
    with atomic_output(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, programs | {"checksum": _checksum(programs, tensors)}))


def _fetch(folder: Path) -> dict[str, bytes]:
    members = [*_GRAPHS.values(), _EDGES]
    if wheel := next(folder.glob("mediapipe-0.10.21-*.whl"), None):
        return downloads.read_wheel(wheel, _SHA256, members)
    logging.getLogger(__name__).info("Fetching the face tracker (36 MB, once) into %s", folder)
    try:
        return downloads.wheel_members(_REQUIREMENT, _SHA256, members)
    except AnimatorError as error:
        command = downloads.download_command(_REQUIREMENT)
        raise AnimatorError(f"{error} Or run `{command}` elsewhere and put the wheel in {folder}.") from error


def _triangles(source: str) -> Tensor:
    """Parse (852, 3) landmark indices from MediaPipe's source, which lists each triangle's three edges in turn."""
    starts = re.findall(r"\((\d+), \d+\)", source.partition("FACEMESH_TESSELATION")[2])
    return torch.tensor(list(map(int, starts))).view(-1, 3)
