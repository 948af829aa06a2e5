"""What the photo and video writers share."""

from collections.abc import Collection
from pathlib import Path

from PIL import Image

from animator.core.errors import AnimatorError

SYNTHETIC_NOTICE = "Synthetic media: generated with AI by animator"


def writable_suffix(path: Path, suffixes: Collection[str], kind: str) -> str:
    """Return the path's suffix in lower case, or raise if it is not one of `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise AnimatorError(f"{path} is not a name for a {kind}. End it in one of {', '.join(suffixes)}.")
    return suffix


def over_white(image: Image.Image) -> Image.Image:
    """Composite an RGBA image over white. Other images are returned unchanged."""
    if image.mode != "RGBA":
        return image
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    return flat
