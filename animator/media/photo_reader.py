"""Photos as a viewer shows them: upright, in sRGB, 8 bits deep."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageColor, ImageOps
from torch import Tensor

from animator.core.errors import AnimatorError
from animator.core.limits import MOST_PIXELS
from animator.formats.files import check_input

pillow_heif.register_heif_opener()
Image.init()
# Pillow warns from half its limit on, which phones' 108-megapixel photos pass.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Pillow knows more, but it hands some to other programs (EPS) and takes some videos for pictures (MPEG).
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
READ_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
# Further frames in the other formats are pages, previews or depth maps.
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError)
_WHITE_OF_DEEP_GREY = {"I;16": 65535, "I;16L": 65535, "I;16B": 65535, "I": 65535, "F": 1}
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def read_photo(path: Path, *, convert: bool = True) -> Tensor:
    """Return (height, width, 3) uint8, or 4 channels if any pixel is transparent. `convert` applies its profile."""
    check_input(path)
    with path.open("rb") as file:
        return _decode(file, str(path), convert)


def decode_photo(data: bytes, name: str) -> Tensor:
    """Decode a photo's bytes as `read_photo` does, calling it `name` in error messages."""
    return _decode(BytesIO(data), name)


def decode_classes(data: bytes, name: str) -> Tensor:
    """Decode a grey or palette PNG as a (height, width) label map."""
    try:
        with Image.open(BytesIO(data), formats=["PNG"]) as image:
            return torch.from_numpy(np.array(image.getchannel(0)))
    except _DECODING_ERRORS as error:
        raise AnimatorError(f"The labels of {name} are not a whole PNG file. Export them again.") from error


def read_colour(text: str) -> Tensor | None:
    """Parse a CSS colour, with or without its #, as a (1, 1, 3) uint8 picture, or return None if it is not one."""
    for spelling in (text, f"#{text}"):
        with suppress(ValueError):
            return torch.tensor([[ImageColor.getrgb(spelling.strip())[:3]]]).clamp(0, 255).byte()
    return None


def is_photo(path: Path) -> bool:
    """Whether the file's contents are a still picture, whole or not."""
    if path.is_dir():
        return False
    check_input(path)
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=FORMATS) as image:
                return not (image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False))
        except (*_DECODING_ERRORS, Image.DecompressionBombError):
            return _starts_like_photo(file)


@contextmanager
def explain_photo_errors(name: str) -> Iterator[None]:
    """Turn Pillow's errors into a message about the picture called `name`."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise AnimatorError(f"{name} has more than {MOST_PIXELS // 10**6} million pixels. Scale it down.") from error
    except _DECODING_ERRORS as error:
        raise AnimatorError(f"{name} is truncated or damaged. Copy or export it again.") from error


def shown_pixels(image: Image.Image) -> NDArray[np.uint8]:
    """Return an image's pixels as a viewer shows them. The image itself is turned upright."""
    ImageOps.exif_transpose(image, in_place=True)
    return np.array(_as_shown(image))


def _decode(file: BinaryIO, name: str, convert: bool = True) -> Tensor:
    if not _starts_like_photo(file):
        raise AnimatorError(f"{name} is not a photo. Use a JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP file.")
    with explain_photo_errors(name):
        try:
            return _pixels(file, convert)
        except OSError:
            file.seek(0)
            if not (data := file.read()).startswith(_JPEG_START):
                raise
            # A JPEG lacks only its end marker if no bytes put before the marker can change the picture.
            fillers = b"", bytes(range(255)) * 4
            ended, padded = (_pixels(BytesIO(data + filler + _JPEG_END), convert) for filler in fillers)
            if not torch.equal(ended, padded):
                raise
            return ended


def _pixels(file: BinaryIO, convert: bool) -> Tensor:
    with Image.open(file, formats=FORMATS) as image:
        if not convert:
            image.load()
            image.info.pop("icc_profile", None)
        return torch.from_numpy(shown_pixels(image))


def _starts_like_photo(file: BinaryIO) -> bool:
    # Image.open raises the same error for a broken header as for another kind of file.
    file.seek(0)
    signature = file.read(16)
    return any(accepts and accepts(signature) for _, accepts in (Image.OPEN[name] for name in FORMATS))


def _as_shown(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if white := _WHITE_OF_DEEP_GREY.get(image.mode):
        # Pillow's own conversion clips these at 255.
        image = Image.fromarray((np.asarray(image, np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if not image.has_transparency_data:
        return _to_srgb(image, profile)
    transparent = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    shown, alpha = _to_srgb(transparent, profile), transparent.getchannel("A")
    if alpha.getextrema() != (255, 255):
        shown.putalpha(alpha)
    return shown


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image.convert("RGB")
    colours = image.convert({"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB"))
    try:
        transform = ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), colours.mode, "RGB")
    except ImageCms.PyCMSError:
        return colours.convert("RGB")  # Viewers, too, ignore a profile that is broken or for other channels.
    return transform.apply(colours)
