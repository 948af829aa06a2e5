"""Pictures that say that they are synthetic."""

from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image, PngImagePlugin
from torch import Tensor

from animator.formats.files import atomic_output
from animator.media.outputs import SYNTHETIC_NOTICE, over_white, writable_suffix
from animator.media.profiles import ColourProfile

# IPTC's term for a real picture changed by a trained model, which photo libraries and sharing sites look for.
_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    b'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/'
    b'compositeWithTrainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>'
)
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
PHOTO_SUFFIXES = tuple(_FORMATS)


def write_photo(path: Path, pixels: Tensor, profile: ColourProfile | None = None, *, overwrite: bool = True) -> None:
    """Write (height, width, 3 or 4) sRGB pixels in the format that the name's suffix stands for."""
    writable_suffix(path, PHOTO_SUFFIXES, "picture")
    with atomic_output(path, overwrite=overwrite) as partial:
        if profile:
            return save_photo(partial, profile.restore(pixels), icc_profile=profile.icc)
        save_photo(partial, pixels)


def write_classes(path: Path, classes: Tensor, palette: Tensor, *, overwrite: bool = True) -> None:
    """Write a (height, width) uint8 label map as a PNG with a (classes, 3) uint8 palette."""
    image = Image.fromarray(classes.numpy())
    image.putpalette(palette.numpy().tobytes())
    with atomic_output(path, overwrite=overwrite) as partial:
        image.save(partial, "PNG", bits=8, **_save_options("PNG"))


def save_photo(path: Path, pixels: Tensor, **options: Any) -> None:
    """Save (height, width, 3 or 4) uint8 pixels directly to `path`, without `write_photo`'s temporary file."""
    _save(path, _FORMATS[path.suffix.lower()], pixels, **options)


def encode_photo(pixels: Tensor, suffix: str) -> bytes:
    """Return the file that `write_photo` would write under a name with this suffix."""
    _save(file := BytesIO(), _FORMATS[suffix], pixels)
    return file.getvalue()


def _save(file: Path | BinaryIO, format_name: str, pixels: Tensor, **options: Any) -> None:
    image = Image.fromarray(pixels.numpy(force=True))
    if format_name == "JPEG":
        image = over_white(image)
    image.save(file, format_name, **_save_options(format_name), **options)


def _save_options(format_name: str) -> dict[str, Any]:
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = SYNTHETIC_NOTICE
    if format_name == "PNG":
        text = PngImagePlugin.PngInfo()
        text.add_text("Comment", SYNTHETIC_NOTICE)
        text.add_itxt("XML:com.adobe.xmp", _XMP)
        return {"exif": exif, "pnginfo": text}
    if format_name == "TIFF":
        return {"tiffinfo": {**exif, ExifTags.Base.XMLPacket: _XMP}}
    return {"exif": exif, "xmp": _XMP, "quality": 95, "subsampling": "4:4:4"}
