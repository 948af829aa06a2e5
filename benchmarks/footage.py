"""Photos and videos as RGB pictures."""

from pathlib import Path

from animator.core.errors import AnimatorError
from animator.media import VideoReader, read_photo
from benchmarks.pictures import Picture


def read_picture(photo: Path) -> Picture:
    return read_photo(photo)[..., :3].contiguous().numpy()


def read_pictures(video: Path, stride: int = 1) -> list[Picture]:
    with VideoReader(video) as reader:
        return [batch.pixels[0].numpy().copy() for batch in reader.batches(stride)]


def read_result(video: Path, expected_frames: int) -> list[Picture]:
    """A result's frames. One too many or too few would pair the rest with the wrong truth."""
    pictures = read_pictures(video)
    if len(pictures) != expected_frames:
        raise AnimatorError(f"{video} has {len(pictures)} frames, but its driver has {expected_frames}.")
    return pictures
