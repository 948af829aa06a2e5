"""The motion file: a driver's times, raw landmarks, cues and people, in a NumPy archive that is streamed both ways."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from animator.core.batches import POINT_COUNT, Observations
from animator.core.cues import GAP, TRACKED_COUNT, TRUST
from animator.core.errors import AnimatorError
from animator.core.limits import MOST_MOTION_FRAMES
from animator.formats.files import ARCHIVE_ERRORS, atomic_output

VERSION = 1
_POINTS, _CUES = "points.npy", "cues.npy"
_SHAPES = {_POINTS: (POINT_COUNT, 3), _CUES: (TRACKED_COUNT,)}  # of a frame
_CUE_LIMIT = 10  # cues from a file are clamped to plus or minus this


def write_motion(path: Path, batches: Iterable[Observations], frame_rate: Fraction, *, overwrite: bool = True) -> None:
    """Write the batches as a motion file, without holding their landmarks in memory."""
    times: list[float] = []
    found: list[bool] = []
    people: list[int] = []
    # An array's header holds the frame count, so the values wait on disk until that is known.
    with atomic_output(path, overwrite=overwrite) as temporary, ExitStack() as files:
        waiting = {name: files.enter_context(tempfile.TemporaryFile(dir=temporary.parent)) for name in _SHAPES}
        for batch in batches:
            for name, values in ((_POINTS, batch.points), (_CUES, batch.cues[:, :TRACKED_COUNT])):
                waiting[name].write(values.numpy().astype("<f4").tobytes())
            times += batch.times.tolist()
            found += batch.found.tolist()
            people += batch.people.tolist()
        with temporary.open("wb") as file:
            rate = frame_rate.as_integer_ratio()
            np.savez(file, motion_version=VERSION, frame_rate=rate, times=times, found=found, people=people)
        with zipfile.ZipFile(temporary, "a") as archive:
            for name, shape in _SHAPES.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    header = {"descr": "<f4", "fortran_order": False, "shape": (len(times), *shape)}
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
            sizes = [each.file_size for each in arrays.zip.infolist() if each.filename not in _SHAPES]
            if any(size > 8 * MOST_MOTION_FRAMES for size in sizes):  # 8 bytes a frame
                raise AnimatorError(f"{path} has more than {MOST_MOTION_FRAMES:,} frames. Track the driver in parts.")
            if (version := int(arrays["motion_version"])) > VERSION:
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
            cues = self._read(archive, _CUES, size) if _CUES in archive.namelist() else None
            parts = self._read(archive, _POINTS, size), self._found.split(size), self._times.split(size)
            for points, found, times, people in zip(*parts, self._people.split(size), strict=True):
                if not (points[found].var(1).sum(1) > 0).all():
                    raise ValueError("a frame that is marked as found holds no face")
                batch = Observations(points.nan_to_num(), found, times, people=people)
                if cues:
                    batch.cues[:, :TRACKED_COUNT] = next(cues).nan_to_num(0).clamp(-_CUE_LIMIT, _CUE_LIMIT)
                    batch.cues[:, GAP].clamp_(min=0)
                    batch.cues[:, TRUST].clamp_(0, 1)
                yield batch

    def _read(self, archive: zipfile.ZipFile, name: str, size: int) -> Iterator[Tensor]:
        with archive.open(name) as member:
            npy.read_magic(member)
            shape, is_fortran, dtype = npy.read_array_header_1_0(member)
            if shape != (wanted := (len(self), *_SHAPES[name])) or is_fortran or dtype.kind != "f":
                raise ValueError(f"its {Path(name).stem} are not {' x '.join(map(str, wanted))} floats")
            for times in self._times.split(size):
                values = np.frombuffer(member.read(len(times) * math.prod(shape[1:]) * dtype.itemsize), dtype)
                yield torch.from_numpy(values.astype(np.float32).reshape(len(times), *shape[1:]))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ARCHIVE_ERRORS as error:
            message = f"{self._path} is a damaged or incomplete motion file ({error}). Track the driver again."
            raise AnimatorError(message) from error
