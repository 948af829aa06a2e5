"""The loops over a frame's pixels that a CPU runs, compiled by numba. Each reads and writes a pixel only once.

Indices are unsigned and sums are 32 bits wide wherever that lets the compiler vectorise a loop.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, int32, uint32, uint64
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Words = NDArray[np.uint32]

_loop = numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "arcp"}, error_model="numpy")
_inline = numba.njit(inline="always")

_EVEN_BYTES, _HALVES = uint32(0x00FF00FF), uint32(0x00800080)
_ROWS_AHEAD = 2  # of the result, whose part of the texture is fetched early
_CUBIC = float32(-0.75)  # as in OpenCV and torch
_FAINT = float32(1 / 1024)  # an opacity that changes no byte
_ZERO, _HALF, _ONE, _WHITE = float32(0), float32(0.5), float32(1), float32(255)


def _prefetching(typing: Any, address: Any) -> Any:
    """Start bringing the memory at an address into the cache. An address outside any array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = cgutils.voidptr_t, cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        for_reading, kept_near, is_data = word(0), word(2), word(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), for_reading, kept_near, is_data])

    return numba.void(address), emit


_prefetch: Any = intrinsic(_prefetching)


@_inline
def _mixed(first: uint32, second: uint32, share: uint32) -> uint32:
    """Interpolate all four bytes of two pixels, two at a time. `share` counts to 256."""
    rest, shift = uint32(256 - share), uint32(8)
    even = uint32(uint32(first & _EVEN_BYTES) * rest + uint32(second & _EVEN_BYTES) * share + _HALVES)
    odd = uint32(uint32(first >> shift & _EVEN_BYTES) * rest + uint32(second >> shift & _EVEN_BYTES) * share + _HALVES)
    return uint32(even >> shift & _EVEN_BYTES | odd & ~_EVEN_BYTES)


@_loop
def warp_over(
    texture: Words, shown: Words, zoom: float, margin: float, places: Floats, behind: Words, result: Words
) -> None:
    """Sample a texture of packed RGBA pixels bilinearly at (H, W * 2) places, and lay it over any picture `behind`.

    `shown` has each row's first and last column that is worth reading, as waiting for memory is most of the cost.
    """
    (rows, columns), width = texture.shape, result.shape[1]
    scale, shift = float32(zoom * 256), float32((zoom * margin - 0.5) * 256 + 0.5)
    right, bottom = int32(columns * 256 - 257), int32(rows * 256 - 257)
    xs, ys = np.empty(width, uint32), np.empty(width, uint32)
    a, b, c, d = np.empty(width, uint32), np.empty(width, uint32), np.empty(width, uint32), np.empty(width, uint32)
    pitch = uint64(texture.strides[0])
    ahead = uint64(texture.ctypes.data) + uint64(_ROWS_AHEAD * zoom) * pitch
    for row in range(len(result)):
        line, out = places[row], result[row]
        for i in range(width):
            xs[i] = min(right, max(int32(0), int32(line[2 * i] * scale + shift)))
            ys[i] = min(bottom, max(int32(0), int32(line[2 * i + 1] * scale + shift)))
        for i in range(width):
            x, y, one = uint64(xs[i] >> 8), uint64(ys[i] >> 8), uint64(1)
            if shown[y, 0] <= x <= shown[y, 1]:
                if i & 3 == 0:  # a tilted head crosses the texture's rows, which the processor does not foresee
                    _prefetch(ahead + y * pitch + x * uint64(4))
                    _prefetch(ahead + (y + one) * pitch + x * uint64(4))
                a[i], b[i] = texture[y, x], texture[y, x + one]
                c[i], d[i] = texture[y + one, x], texture[y + one, x + one]
            else:
                a[i] = b[i] = c[i] = d[i] = 0
        for i in range(width):
            across, down = uint32(xs[i] & 255), uint32(ys[i] & 255)
            out[i] = _mixed(_mixed(a[i], b[i], across), _mixed(c[i], d[i], across), down)
        if len(behind):
            back = behind[row]
            for i in range(width):
                opacity = uint32(out[i] >> uint32(24))
                out[i] = _mixed(back[i], out[i], uint32(opacity + (opacity >> uint32(7))))


@_inline
def _cell(place: float32, size: int) -> tuple[int, float32]:
    """Return the first of the two pixels around a place, and the second's share."""
    index = min(float32(size - 1), max(_ZERO, place - _HALF))
    first = min(int(index), max(size - 2, 0))
    return first, index - float32(first)


@_inline
def _bilinear(plane: Floats, left: int, top: int, across: float32, down: float32) -> float32:
    x0, x1, y0, y1 = uint64(left), uint64(left + 1), uint64(top), uint64(top + 1)
    upper = plane[y0, x0] + (plane[y0, x1] - plane[y0, x0]) * across
    lower = plane[y1, x0] + (plane[y1, x1] - plane[y1, x0]) * across
    return float32(upper + (lower - upper) * down)


_Taps = tuple[tuple[uint64, uint64, uint64, uint64], tuple[float32, float32, float32, float32]]


@_inline
def _taps(place: float32, size: int) -> _Taps:
    """Return the four pixels around a place, and their bicubic weights."""
    index = min(float32(size + 1), max(float32(-2), place - _HALF))
    whole = int(index + float32(2)) - 2
    t, last = index - float32(whole), size - 1
    s = _ONE - t
    first, fourth = _CUBIC * t * s * s, _CUBIC * s * t * t
    second = ((_CUBIC + float32(2)) * t - (_CUBIC + float32(3))) * t * t + _ONE
    pixels = (
        uint64(min(max(whole - 1, 0), last)),
        uint64(min(max(whole, 0), last)),
        uint64(min(max(whole + 1, 0), last)),
        uint64(min(max(whole + 2, 0), last)),
    )
    return pixels, (first, second, _ONE - first - second - fourth, fourth)


@_inline
def _bicubic(plane: Floats | Bytes, columns: _Taps, rows: _Taps) -> float32:
    (x0, x1, x2, x3), (w0, w1, w2, w3) = columns
    total = _ZERO
    for tap in range(4):
        y = rows[0][tap]
        total += (plane[y, x0] * w0 + plane[y, x1] * w1 + plane[y, x2] * w2 + plane[y, x3] * w3) * rows[1][tap]
    return total


@_inline
def _byte(value: float32) -> np.uint8:
    return np.uint8(int32(min(_WHITE, max(_ZERO, value + _HALF))))


@_loop
def paste(picture: Bytes, box: NDArray[np.int64], matrix: Floats, planes: Floats, photo: Floats) -> None:
    """Blend a patch into a box of a picture, through a matrix from picture to patch.

    The planes are the opacity and three colours, or else the opacity, where in a `photo` to take the colours from,
    three gains for those, and three colours to add.
    """
    height, width = planes.shape[1:]
    for row in range(box[1], box[3]):
        for column in range(box[0], box[2]):
            u, v = float32(column) + _HALF, float32(row) + _HALF
            x, y = (
                matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2],
                matrix[1, 0] * u + matrix[1, 1] * v + matrix[1, 2],
            )
            if not (0 <= x <= width and 0 <= y <= height):
                continue
            (left, across), (top, down) = _cell(x, width), _cell(y, height)
            opacity = _bilinear(planes[0], left, top, across, down)
            if not opacity > _FAINT:
                continue
            if len(photo):
                columns = _taps(_bilinear(planes[1], left, top, across, down), photo.shape[2])
                rows = _taps(_bilinear(planes[2], left, top, across, down), photo.shape[1])
            else:
                columns, rows = _taps(x, width), _taps(y, height)
            for channel in range(3):
                if len(photo):
                    colour = _bicubic(photo[channel], columns, rows)
                    colour *= _bilinear(planes[3 + channel], left, top, across, down)
                    colour += _bilinear(planes[6 + channel], left, top, across, down)
                else:
                    colour = _bicubic(planes[1 + channel], columns, rows)
                before = float32(picture[row, column, channel])
                picture[row, column, channel] = _byte(before + (colour - before) * opacity)


@_loop
def to_yuv420(pixels: Bytes, matrix: Floats, offsets: Floats, luma: Bytes, chroma: Bytes) -> None:
    """Convert (H, W * 3) RGB bytes to (H, W) luma, and (2, H / 2, W / 2) chroma that is each cell's mean."""
    width = luma.shape[1]
    planes = np.empty((2, 3, width), float32)
    for cell_row in range(len(luma) // 2):
        for half in range(2):
            line, out = pixels[2 * cell_row + half], luma[2 * cell_row + half]
            red, green, blue = planes[half, 0], planes[half, 1], planes[half, 2]
            for i in range(width):
                red[i], green[i], blue[i] = line[3 * i], line[3 * i + 1], line[3 * i + 2]
            r, g, b, offset = matrix[0, 0], matrix[0, 1], matrix[0, 2], offsets[0]
            for i in range(width):
                out[i] = int32(red[i] * r + green[i] * g + blue[i] * b + offset)
        for channel in range(3):
            upper, lower = planes[0, channel], planes[1, channel]
            for i in range(width):
                lower[i] += upper[i]
            for i in range(width // 2):
                upper[i] = (lower[2 * i] + lower[2 * i + 1]) * float32(0.25)
        red, green, blue = planes[0, 0], planes[0, 1], planes[0, 2]
        for plane in range(2):
            out, (r, g, b), offset = chroma[plane, cell_row], matrix[plane + 1], offsets[plane + 1]
            for i in range(width // 2):
                out[i] = int32(red[i] * r + green[i] * g + blue[i] * b + offset)
