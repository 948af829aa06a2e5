"""Takes a result back to the colour space of the photo that it was made from."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageCms
from torch import Tensor

from animator.media.photo_reader import FORMATS, read_photo

_UNRELATED = 32  # levels; a pixel that has changed by this much shows something else now


@dataclass(frozen=True)
class ColourProfile:
    """A photo's ICC profile, and its (H, W, 3) uint8 pixels as they are stored in it."""

    icc: bytes
    pixels: Tensor

    def restore(self, result: Tensor) -> Tensor:
        """Convert an sRGB result to the profile. Where it is unchanged, the stored values come back exactly."""
        restored = result.clone()
        restored[..., :3] = _convert(result[..., :3], None, self.icc)
        if result.shape[:2] == self.pixels.shape[:2]:
            # What sRGB could not hold of each pixel is added again, as far as the pixel is still the same.
            shown = _convert(self.pixels, self.icc, None)
            lost = self.pixels.short() - _convert(shown, None, self.icc)
            change = torch.from_numpy(cv2.absdiff(result[..., :3].contiguous().numpy(), shown.numpy())).amax(2, True)
            kept = lost * (_UNRELATED - change.clamp(max=_UNRELATED)) // _UNRELATED
            restored[..., :3] = (restored[..., :3] + kept).clamp(0, 255)
        return restored


def read_profile(path: Path) -> ColourProfile | None:
    """Return an RGB photo's profile, or None if it has none that works."""
    with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
        if not (icc := image.info.pop("icc_profile", None)) or image.mode not in ("RGB", "RGBA", "P"):
            return None
        try:
            _convert(torch.zeros(1, 1, 3, dtype=torch.uint8), None, icc)
        except ImageCms.PyCMSError:
            return None
    return ColourProfile(icc, read_photo(path, convert=False)[..., :3])


def _convert(pixels: Tensor, given: bytes | None, wanted: bytes | None) -> Tensor:
    """Convert (H, W, 3) uint8 pixels from one ICC profile to another, where None means sRGB."""
    source, target = (BytesIO(icc) if icc else ImageCms.createProfile("sRGB") for icc in (given, wanted))
    transform = ImageCms.buildTransform(source, target, "RGB", "RGB")
    return torch.from_numpy(np.array(transform.apply(Image.fromarray(pixels.contiguous().numpy()))))
