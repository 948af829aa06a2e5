"""Checks on the paths that users give, and outputs that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tokenize import TokenError

from animator.core.errors import AnimatorError

# All that zipfile and NumPy raise for a damaged archive.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    EOFError,
    OSError,
    LookupError,
    AttributeError,  # a member that is no array comes as bytes
    ValueError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    MemoryError,
)


def check_input(path: Path, most_bytes: int | None = None) -> None:
    """Refuse anything but a readable file with something in it."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise AnimatorError(f"{path} is a folder. Name a file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise AnimatorError(f"{path} is a pipe or a device. Save its contents to a file and name that.")
        if status.st_size == 0:
            raise AnimatorError(f"{path} is empty. Copy or download it again.")
        if most_bytes and status.st_size > most_bytes:
            cause = f"is larger than {most_bytes // 10**6} MB, the limit for its kind"
            raise AnimatorError(f"{path} {cause}. Check the name, or split it.")
        path.open("rb").close()
    except FileNotFoundError as error:
        raise AnimatorError(f"{path} does not exist. Check the name and the folder.") from error
    except OSError as error:
        raise AnimatorError(f"{path} cannot be read: {error.strerror}. Check its name and permissions.") from error


def is_archive(path: Path) -> bool:
    """Return whether the file is a ZIP archive, as motion files and gene files are."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def check_output(path: Path, *, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    with explain_write_errors(path):
        if path.is_dir():
            raise AnimatorError(f"{path} is a folder. Name a file to write in it.")
        if path.exists():
            if any(other.exists() and path.samefile(other) for other in inputs):
                raise AnimatorError(f"{path} is also an input, and inputs are never replaced. Choose another name.")
            if not path.is_file():
                raise AnimatorError(f"{path} is a pipe or a device. Name an ordinary file to write.")
            if not overwrite:
                raise AnimatorError(f"{path} already exists. Choose another name, or replace it with `overwrite=True`.")
        if not path.parent.is_dir():
            raise AnimatorError(f"{path} cannot be written: the folder {path.parent} does not exist. Create it first.")
        # Only a trial tells: permission bits say nothing of read-only mounts or quotas.
        _create_beside(path).unlink()


def check_suffix(path: Path, kind: str, *endings: str) -> None:
    """Refuse a name for this kind of file unless its suffix is that of one of the endings."""
    if path.suffix.lower() not in (Path(f"_{ending}").suffix for ending in endings):
        raise AnimatorError(f"{path} is not a name for {kind}. End it in {', '.join(endings)}.")


@contextmanager
def atomic_output(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Give an empty file to write to, which is published as `path` if the block succeeds, and removed if not."""
    with explain_write_errors(path):
        partial = _create_beside(path)
        try:
            yield partial
            # Network drives report a full disk only now, and a power cut must not leave a hollow output.
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
    publish(partial, path, overwrite=overwrite)


def publish(finished: Path, path: Path, *, overwrite: bool) -> Path:
    """Move a finished file or folder to `path`. If that fails, keep it under another name, and raise with that name."""
    try:
        _move(finished, path, overwrite=overwrite)
        return path
    except OSError as error:
        is_taken = error.errno in (errno.EEXIST, errno.ENOTEMPTY)
        cause = "was made by something else while this job ran" if is_taken else f"cannot be replaced: {error.strerror}"
        raise AnimatorError(f"{path} {cause}. The result is kept as {_move_beside(finished, path)}.") from error


def _move(finished: Path, path: Path, *, overwrite: bool) -> None:
    if finished.is_dir():
        return _move_folder(finished, path, overwrite=overwrite)
    if overwrite:
        return os.replace(finished, path)
    path.touch(exist_ok=False)  # only one of two runs can claim the name
    try:
        os.replace(finished, path)
    except BaseException:
        path.unlink()
        raise


def _move_folder(finished: Path, path: Path, *, overwrite: bool) -> None:
    if not (overwrite and path.exists()):
        with suppress(FileNotFoundError):
            path.rmdir()  # which fails unless it is empty
        return os.rename(finished, path)
    earlier = path.rename(path.with_name(f".animator-{secrets.token_hex(4)}.old"))
    try:
        os.rename(finished, path)
    except BaseException:
        earlier.rename(path)
        raise
    with suppress(OSError):
        shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()


def _move_beside(finished: Path, path: Path) -> Path:
    """Move a result to the first free numbered name beside `path`, if possible, and return where it is."""
    for number in count(2):
        try:
            if not os.path.lexists(free := path.with_stem(f"{path.stem}-{number}")):
                _move(finished, free, overwrite=False)
                return free
        except FileExistsError:
            continue
        except OSError:
            break
    return finished


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn the system's errors into a message about `path`."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or write to another disk" if is_full else "Choose another name or folder"
        raise AnimatorError(f"{path} cannot be written: {error.strerror or error}. {remedy}.") from error


def _create_beside(path: Path) -> Path:
    # Not tempfile, whose files only their owner can read. The suffix stays, as writers choose the format by it.
    partial = path.with_name(f".animator-{secrets.token_hex(4)}.partial{path.suffix}")
    partial.touch(exist_ok=False)
    return partial
