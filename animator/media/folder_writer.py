"""A folder of numbered PNG frames."""

import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count, filterfalse
from pathlib import Path

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.formats.files import check_output, explain_write_errors, publish
from animator.media.photo_writer import save_photo
from animator.media.sequences import TIMES_FILE

_FRAME = re.compile(r"\d{6,}\.png")


def check_folder(path: Path, *, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse an output folder unless it is new, empty, or holds earlier frames that may be overwritten."""
    if not path.is_dir():
        return check_output(path, inputs=inputs, overwrite=overwrite)
    with explain_write_errors(path):
        names = {each.name for each in path.iterdir()}
    if path.resolve() == Path.cwd() or (names and {*filterfalse(_FRAME.fullmatch, names)} != {TIMES_FILE}):
        raise AnimatorError(f"{path} is a folder in use. Name a file to write in it, or a new folder for frames.")
    if any(each.resolve().parent == path.resolve() for each in inputs):
        raise AnimatorError(f"{path} holds an input, and inputs are never replaced. Choose another name.")
    if names and not overwrite:
        raise AnimatorError(f"{path} already has frames. Choose another name, or replace them with `overwrite=True`.")


@contextmanager
def write_folder(path: Path, *, overwrite: bool) -> Iterator[Callable[[Frames], None]]:
    """Yield a function that saves frames as numbered PNGs. The folder appears when the block succeeds."""
    target, numbers = path.resolve(), count()
    partial = target.with_name(f".animator-{secrets.token_hex(4)}.partial")
    with explain_write_errors(path):
        partial.mkdir()
        try:
            with (partial / TIMES_FILE).open("w") as times:
                print("file,seconds", file=times)

                def write(frames: Frames) -> None:
                    for pixels, time in zip(frames.pixels, frames.times.tolist(), strict=True):
                        save_photo(partial / (name := f"{next(numbers):06}.png"), pixels, compress_level=1)
                        print(f"{name},{time:.6f}", file=times)

                yield write
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            raise
    publish(partial, target, overwrite=overwrite)
