"""The motion file: a driver's times and raw landmarks, in a NumPy archive that is written and read as a stream."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from numpy.lib import format as npy

from animator.batches import Landmarks
from animator.errors import AnimatorError
from animator.files import ARCHIVE_ERRORS, atomic_output
from animator.limits import MOST_MOTION_FRAMES
from animator.topology import POINT_COUNT

VERSION = 1
_POINTS = np.dtype(("<f4", (POINT_COUNT, 3)))


def write_motion(path: Path, batches: Iterable[Landmarks], frame_rate: Fraction) -> None:
    times: list[float] = []
    found: list[bool] = []
    # The array's header holds the frame count, so the points wait on disk until that is known.
    with atomic_output(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as points:
        for batch in batches:
            points.write(batch.points.numpy().astype(_POINTS.base).tobytes())
            times += batch.times.tolist()
            found += batch.found.tolist()
        with temporary.open("wb") as file:
            np.savez(file, motion_version=VERSION, frame_rate=frame_rate.as_integer_ratio(), times=times, found=found)
        with zipfile.ZipFile(temporary, "a") as archive, archive.open("points.npy", "w", force_zip64=True) as member:
            header = {"descr": _POINTS.base.str, "fortran_order": False, "shape": (len(times), *_POINTS.shape)}
            npy.write_array_header_1_0(member, header)
            points.seek(0)
            shutil.copyfileobj(points, member)


class MotionFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained(), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if "motion_version" not in arrays:
                raise AnimatorError(f"{path} is not a motion file. Make one with `animate track`.")
            if any(
                each.file_size > 8 * MOST_MOTION_FRAMES
                for each in arrays.zip.infolist()
                if each.filename != "points.npy"
            ):
                raise AnimatorError(f"{path} has more than {MOST_MOTION_FRAMES:,} frames. Track the driver in parts.")
            if (version := int(arrays["motion_version"])) > VERSION:
                raise AnimatorError(f"{path} is a newer motion file (version {version}). Upgrade animator.")
            self.frame_rate = Fraction(*arrays["frame_rate"].tolist())
            self._times = torch.from_numpy(arrays["times"].astype(np.float64))
            self._found = torch.from_numpy(arrays["found"].astype(bool))
            if self._times.shape != (len(self._found),) or self._found.ndim != 1 or self.frame_rate <= 0:
                raise ValueError("its times, frame rate and found flags disagree")
            if not (self._times.isfinite().all() and (self._times.diff() >= 0).all()):
                raise ValueError("its times are out of order")

    def __len__(self) -> int:
        return len(self._times)

    def batches(self, size: int) -> Iterator[Landmarks]:
        with self._explained(), zipfile.ZipFile(self._path) as archive, archive.open("points.npy") as member:
            npy.read_magic(member)
            shape, is_fortran, dtype = npy.read_array_header_1_0(member)
            if shape != (len(self), *_POINTS.shape) or is_fortran or dtype.kind != "f":
                raise ValueError(f"its points are not {len(self)} x {POINT_COUNT} x 3 floats")
            for found, times in zip(self._found.split(size), self._times.split(size), strict=True):
                values = np.frombuffer(member.read(len(times) * POINT_COUNT * 3 * dtype.itemsize), dtype)
                points = torch.from_numpy(values.astype(np.float32).reshape(len(times), POINT_COUNT, 3))
                if not (points[found].var(1).sum(1) > 0).all():
                    raise ValueError("a frame that is marked as found holds no face")
                yield Landmarks(points.nan_to_num(), found, times)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ARCHIVE_ERRORS as error:
            message = f"{self._path} is a damaged or incomplete motion file ({error}). Track the driver again."
            raise AnimatorError(message) from error
