"""The motion file: a driver's times, landmarks, frowns, detail maps and people, in a streamed NumPy archive."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from animator.core.batches import MOUTH_MAP_SHAPE, POINT_COUNT, Observations
from animator.core.errors import AnimatorError
from animator.core.limits import MOST_MOTION_FRAMES
from animator.core.skin import BYTE_COUNT
from animator.formats.files import ARCHIVE_ERRORS, atomic_output

VERSION = 2
# The fields of `Observations` that are streamed, with a frame's shape and type. All but the points may be missing.
_ARRAYS: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {
    "points": ((POINT_COUNT, 3), np.dtype("<f4")),
    "frowns": ((), np.dtype("<f4")),
    "mouth": (MOUTH_MAP_SHAPE, np.dtype("u1")),
    "skin": ((BYTE_COUNT,), np.dtype("i1")),
}
# Older files have `cues` in place of `frowns`. The last two are the contrast between the brows, and the trust in it.
_CUE_COUNTS = {1: 20, 2: 2}  # by version
_CALM_FRAMES, _CALM_SHARE = 120, 0.4  # the usual contrast is this quantile of the first frames'
_FROWN_BY_CONTRAST = 1.5


def write_motion(path: Path, batches: Iterable[Observations], frame_rate: Fraction, *, overwrite: bool = True) -> None:
    """Write the batches as a motion file, without holding their landmarks in memory."""
    times: list[float] = []
    found: list[bool] = []
    people: list[int] = []
    # An array's header holds the frame count, so the values wait on disk until that is known.
    with atomic_output(path, overwrite=overwrite) as temporary, ExitStack() as files:
        waiting = {name: files.enter_context(tempfile.TemporaryFile(dir=temporary.parent)) for name in _ARRAYS}
        for batch in batches:
            for name, (_, dtype) in _ARRAYS.items():
                waiting[name].write(getattr(batch, name).numpy().astype(dtype).tobytes())
            times += batch.times.tolist()
            found += batch.found.tolist()
            people += batch.people.tolist()
        with temporary.open("wb") as file:
            rate = frame_rate.as_integer_ratio()
            np.savez(file, motion_version=VERSION, frame_rate=rate, times=times, found=found, people=people)
        with zipfile.ZipFile(temporary, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, (shape, dtype) in _ARRAYS.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(times), *shape)}
                    npy.write_array_header_1_0(member, header)
                    waiting[name].seek(0)
                    shutil.copyfileobj(waiting[name], member)


class MotionFile:
    """Reads a motion file. Its times are checked on opening, and its landmarks are streamed in batches."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained(), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if "motion_version" not in arrays:
                raise AnimatorError(f"{path} is not a motion file. Make one with `animate track`.")
            streamed = {f"{name}.npy" for name in (*_ARRAYS, "cues")}
            sizes = [each.file_size for each in arrays.zip.infolist() if each.filename not in streamed]
            if any(size > 8 * MOST_MOTION_FRAMES for size in sizes):  # 8 bytes a frame
                raise AnimatorError(f"{path} has more than {MOST_MOTION_FRAMES:,} frames. Track the driver in parts.")
            self._version = version = int(arrays["motion_version"])
            if version > VERSION:
                raise AnimatorError(f"{path} is a newer motion file (version {version}). Upgrade animator.")
            self.frame_rate = Fraction(*arrays["frame_rate"].tolist())
            self._times = torch.from_numpy(arrays["times"].astype(np.float64))
            self._found = torch.from_numpy(arrays["found"].astype(bool))
            if self._times.shape != (len(self._found),) or self._found.ndim != 1 or self.frame_rate <= 0:
                raise ValueError("its times, frame rate and found flags disagree")
            self._people = torch.from_numpy(arrays.get("people", np.zeros(len(self))).astype(np.int64))
            if self._people.shape != self._times.shape:
                raise ValueError("its people are not one number a frame")
            if not (self._times.isfinite().all() and (self._times.diff() >= 0).all()):
                raise ValueError("its times are out of order")

    def __len__(self) -> int:
        return len(self._times)

    def batches(self, size: int) -> Iterator[Observations]:
        """Yield the frames, `size` at a time."""
        with self._explained(), zipfile.ZipFile(self._path) as archive:
            stored = {name.removesuffix(".npy") for name in archive.namelist()} | {"points"}
            arrays = {name: self._read(archive, name, size, *_ARRAYS[name]) for name in _ARRAYS if name in stored}
            if "cues" in stored:
                arrays["frowns"] = self._frowns_of_cues(archive, size)
            parts = self._found.split(size), self._times.split(size), self._people.split(size)
            for found, times, people, points, *detail in zip(*parts, *arrays.values(), strict=True):
                if not (points[found].var(1).sum(1) > 0).all():
                    raise ValueError("a frame that is marked as found holds no face")
                batch = Observations(points.nan_to_num(), found, times, people=people)
                for name, values in zip(list(arrays)[1:], detail, strict=True):
                    getattr(batch, name).copy_(values)
                batch.frowns.nan_to_num_(0).clamp_(0, 1)
                yield batch

    def _frowns_of_cues(self, archive: zipfile.ZipFile, size: int) -> Iterator[Tensor]:
        """Yield the frowns of an older file: the rise of the contrast between the brows above its usual level."""

        def read(size: int) -> Iterator[Tensor]:
            cues = self._read(archive, "cues", size, (_CUE_COUNTS[max(self._version, 1)],), np.dtype("<f4"))
            return (each[:, -2:].nan_to_num(0).T for each in cues)

        contrast, trust = next(read(_CALM_FRAMES))
        usual = contrast.where(trust > 0, torch.nan).nanquantile(_CALM_SHARE).nan_to_num(0)
        return ((contrast - usual) * trust.clamp(0, 1) * _FROWN_BY_CONTRAST for contrast, trust in read(size))

    def _read(
        self, archive: zipfile.ZipFile, name: str, size: int, frame_shape: tuple[int, ...], kept: np.dtype[Any]
    ) -> Iterator[Tensor]:
        with archive.open(f"{name}.npy") as member:
            npy.read_magic(member)
            shape, is_fortran, dtype = npy.read_array_header_1_0(member)
            if shape != (wanted := (len(self), *frame_shape)) or is_fortran or dtype.kind != kept.kind:
                sizes = " x ".join(map(str, wanted))
                raise ValueError(
                    f"its {name} are not {sizes} floats"
                    if kept.kind == "f"
                    else f"its {name} maps are not {sizes} bytes"
                )
            for times in self._times.split(size):
                values = np.frombuffer(member.read(len(times) * math.prod(frame_shape) * dtype.itemsize), dtype)
                yield torch.from_numpy(values.astype(kept.type).reshape(len(times), *frame_shape))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ARCHIVE_ERRORS as error:
            message = f"{self._path} is a damaged or incomplete motion file ({error}). Track the driver again."
            raise AnimatorError(message) from error
