"""dlib's 68 points and identity embedding."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import dlib
import numpy as np
from numpy.typing import NDArray

from benchmarks.pictures import Picture, resized

Array = NDArray[np.float64]

SEARCH_SIDE = 256  # The search for the face costs most, so it runs on a small copy; points are fitted at full size.


@dataclass(frozen=True)
class Face:
    box: tuple[int, ...]  # left, top, right, bottom
    points: Array  # (68, 2) pixels
    detected: bool = True  # False where dlib saw no face, and the points were fitted in a borrowed box


def find_face(picture: Picture) -> Face | None:
    """The largest face, if there is one."""
    small = resized(picture, SEARCH_SIDE)
    boxes = _detector()(small, 0) or _detector()(small, 1)
    if not boxes:
        return None
    largest = max(boxes, key=lambda box: box.area())
    scale = len(picture) / len(small)
    box = tuple(round(edge * scale) for edge in (largest.left(), largest.top(), largest.right(), largest.bottom()))
    return Face(box, _fit_points(picture, box))


def face_in_result(picture: Picture, expected: Face) -> Face:
    """A result too broken to hold a face is still scored, in the box where the face should be."""
    return find_face(picture) or Face(expected.box, _fit_points(picture, expected.box), detected=False)


def embed(picture: Picture, face: Face) -> Array:
    """The identity embedding: two under 0.6 apart are of the same person."""
    points = [dlib.point(int(x), int(y)) for x, y in face.points]
    shape = dlib.full_object_detection(dlib.rectangle(*face.box), points)
    return np.array(_recogniser().compute_face_descriptor(np.ascontiguousarray(picture), shape))


@dataclass(frozen=True)
class TruthCache:
    """dlib's results on the data set, kept on disk by content. The product's outputs never come here."""

    folder: Path

    def faces(self, pictures: Sequence[Picture]) -> list[Face | None]:
        rows = self._remember("faces", pictures, lambda: np.array([_to_row(find_face(each)) for each in pictures]))
        return [_from_row(row) for row in rows]

    def embedding(self, picture: Picture, face: Face) -> Array:
        return self._remember("embedding", [picture], lambda: embed(picture, face))

    def _remember(self, kind: str, pictures: Sequence[Picture], compute: Callable[[], Array]) -> Array:
        # This file is part of the key, so that a change to the judge cannot meet stale results.
        key = hashlib.sha256(Path(__file__).read_bytes() + dlib.__version__.encode())
        for picture in pictures:
            key.update(repr(picture.shape).encode())
            key.update(np.ascontiguousarray(picture).data)
        path = self.folder / f"{kind}-{key.hexdigest()}.npy"
        if not path.exists():
            values = compute()
            self.folder.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, delete=False) as partial:
                np.save(partial, values)
            Path(partial.name).replace(path)
        return np.asarray(np.load(path), np.float64)


def _to_row(face: Face | None) -> Array:
    return np.concatenate([face.box, face.points.ravel()]) if face else np.full(4 + 68 * 2, np.nan)


def _from_row(row: Array) -> Face | None:
    return None if np.isnan(row[0]) else Face(tuple(map(int, row[:4])), row[4:].reshape(68, 2))


def _fit_points(picture: Picture, box: tuple[int, ...]) -> Array:
    shape = _predictor()(np.ascontiguousarray(picture), dlib.rectangle(*box))
    return np.array([(point.x, point.y) for point in shape.parts()], np.float64)


def _model_file(name: str) -> str:
    # Importing the package fails, as it needs pkg_resources.
    package = find_spec("face_recognition_models")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The benchmarks need dlib's models: pip install face-recognition-models")
    return str(Path(package.origin).parent / "models" / name)


@cache
def _detector() -> Any:
    return dlib.get_frontal_face_detector()


@cache
def _predictor() -> Any:
    return dlib.shape_predictor(_model_file("shape_predictor_68_face_landmarks.dat"))


@cache
def _recogniser() -> Any:
    return dlib.face_recognition_model_v1(_model_file("dlib_face_recognition_resnet_model_v1.dat"))
