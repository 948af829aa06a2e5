"""A decoded frame as a player shows it: upright, with square pixels, in 8-bit RGB."""

import functools
import threading
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from typing import cast

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

_UNSPECIFIED_MATRIX = 2  # AVCOL_SPC_UNSPECIFIED
_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
# swscale's default path rounds down, which darkens the picture by about one level.
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_FLIPS = {(True, False): 0, (False, True): 1, (True, True): -1}  # OpenCV's codes, by whether down and across turn


class Display:
    """Converts every frame of a video to RGB, at the display size and orientation of its first frame."""

    def __init__(self, first: VideoFrame, pixel_aspect: Fraction) -> None:
        self._reformatter = VideoReformatter()
        self._stored_size = (max(1, round(first.width * pixel_aspect)), first.height)
        side_data = first.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(cast(bytes, side_data), np.int32)[:5].tolist() if side_data else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        across, down = (c, b) if self._is_transposed else (a, d)
        self._flip = _FLIPS.get((down < 0, across < 0))
        self.width, self.height = self._stored_size[::-1] if self._is_transposed else self._stored_size

    def show(self, frame: VideoFrame, picture: NDArray[np.uint8]) -> None:
        """Write the frame into a contiguous (height, width, 3) uint8 RGB picture."""
        is_hdr = frame.color_trc in _HDR_CURVES
        is_wide_gamut = frame.color_primaries in _WIDE_GAMUTS
        # Players take untagged video for BT.709 if it is larger than standard definition.
        is_untagged_hd = frame.colorspace == _UNSPECIFIED_MATRIX and (frame.width >= 1280 or frame.height > 576)
        is_mapped = is_hdr or is_wide_gamut
        kind = frame.format.name, frame.width, frame.height, frame.color_trc, frame.color_primaries
        reformatter, lock = _mapper(kind) if is_mapped else (self._reformatter, nullcontext())
        with lock:
            converted = reformatter.reformat(
                frame,
                *self._stored_size,
                format="gbrp",  # Planes and a merge take half the time of swscale's exact packed output.
                src_colorspace=Colorspace.ITU709 if is_untagged_hd else None,
                dst_color_trc=ColorTrc.BT709 if is_hdr else None,
                dst_color_primaries=ColorPrimaries.BT709 if is_wide_gamut else None,
                # Colour mapping goes through 16 bits, where the exact path gives false colours.
                interpolation=Interpolation.BILINEAR if is_mapped else _EXACT,
                threads=1,
            )
        green, blue, red = map(_plane_pixels, converted.planes)
        planes = [red, green, blue]
        if self._is_transposed:
            planes = [np.asarray(cv2.transpose(each)) for each in planes]
        if self._flip is not None:
            planes = [np.asarray(cv2.flip(each, self._flip)) for each in planes]
        cv2.merge(planes, picture)


@functools.lru_cache(2)
def _mapper(kind: tuple[object, ...]) -> tuple[VideoReformatter, AbstractContextManager[object]]:
    """Return a shared colour converter and its lock, cached because its look-up table takes seconds to build."""
    return VideoReformatter(), threading.Lock()


def _plane_pixels(plane: VideoPlane) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width]
