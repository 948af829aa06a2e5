"""Triton kernels for NVIDIA GPUs. Their shapes do not depend on the data, so a CUDA graph can hold them.

Only `kernels.Kernel` imports this file, as Triton may be missing.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from animator.ops import raster, sampling
from animator.ops.tensors import constant_on, to_device

_BLOCK, _TILE = 256, 16  # values that one program writes, and the side of the square that it tests at once
_SLACK, _LEAST_AREA = tl.constexpr(raster.SLACK), tl.constexpr(raster.LEAST_AREA)
_MOST_SUPERSAMPLING = tl.constexpr(sampling.MOST_SUPERSAMPLING)
_UNCOVERED = tl.constexpr(2**63 - 1)
_SIZES = ["points", "height", "width"]  # Triton would otherwise build again for those that 16 divides


def rasterise(vertices: Tensor, values: Tensor, triangles: Tensor, height: int, width: int) -> Tensor:
    """Run `raster.rasterise` in three launches, whatever the batch."""
    device, (count, points, _) = values.device, vertices.shape
    mesh = to_device(vertices, device).contiguous(), constant_on(triangles, device).contiguous()
    keys = torch.full((count, height, width), _UNCOVERED.value, dtype=torch.int64, device=device)
    result = values.new_empty((count, height, width, 2))
    _nearest[len(triangles), count](*mesh, keys, points, height, width, TILE=_TILE, num_warps=2)
    blocks = triton.cdiv(height * width, _BLOCK)
    _interpolate[blocks, count](*mesh, keys, values.contiguous(), result, points, height, width, BLOCK=_BLOCK)
    return result


def crop(pictures: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Run `sampling.crop` in one launch, which reads only the pixels that it needs."""
    matrices, channels = to_device(matrices.contiguous(), pictures.device), pictures.shape[3]
    patches = matrices.new_empty((len(matrices), height, width, channels))
    blocks, layout = triton.cdiv(height * width * channels, _BLOCK), (*pictures.shape[1:], *pictures.stride())
    _crop[blocks, len(matrices)](pictures, matrices, patches, height, width, *layout, BLOCK=_BLOCK)
    return patches.permute(0, 3, 1, 2)


@triton.jit
def _along(vertices, a, b, c):
    """Return one coordinate of a triangle's first corner, and the steps from there to the other two."""
    first = tl.load(vertices + a)
    return first, tl.load(vertices + b) - first, tl.load(vertices + c) - first


@triton.jit
def _corners(triangles, triangle):
    return (
        tl.load(triangles + 3 * triangle),
        tl.load(triangles + 3 * triangle + 1),
        tl.load(triangles + 3 * triangle + 2),
    )


@triton.jit
def _extent(first, step, other_step, size):
    """Return the first pixel that a triangle may cover along one axis, and the one after its last."""
    low = first + tl.minimum(tl.minimum(step, other_step), 0.0)
    high = first + tl.maximum(tl.maximum(step, other_step), 0.0) + 1
    limit = size.to(tl.float32)
    return tl.minimum(tl.maximum(low, 0.0), limit).to(tl.int32), tl.minimum(tl.maximum(high, 0.0), limit).to(tl.int32)


@triton.jit(do_not_specialize=_SIZES)
def _nearest(vertices, triangles, keys, points, height, width, TILE: tl.constexpr):
    """Leave in each pixel's key the least depth of the triangles that cover it, followed by that triangle's number."""
    triangle, frame = tl.program_id(0), tl.program_id(1).to(tl.int64)
    mesh = vertices + frame * points * 3
    a, b, c = _corners(triangles, triangle)
    x0, x1, x2 = _along(mesh, 3 * a, 3 * b, 3 * c)
    y0, y1, y2 = _along(mesh + 1, 3 * a, 3 * b, 3 * c)
    z0, z1, z2 = _along(mesh + 2, 3 * a, 3 * b, 3 * c)
    area = x1 * y2 - x2 * y1
    if tl.abs(area) > _LEAST_AREA:
        left, right = _extent(x0, x1, x2, width)
        row, bottom = _extent(y0, y1, y2, height)
        while row < bottom:
            column = left
            while column < right:
                rows, columns = row + tl.arange(0, TILE)[:, None], column + tl.arange(0, TILE)[None, :]
                dx, dy = columns + 0.5 - x0, rows + 0.5 - y0
                s, t = (dx * y2 - dy * x2) / area, (dy * x1 - dx * y1) / area
                covered = (s >= -_SLACK) & (t >= -_SLACK) & (s + t <= 1 + _SLACK) & (rows < bottom) & (columns < right)
                # A float's bits sort as it does, once those of a negative one are flipped.
                bits = (z0 + s * z1 + t * z2).to(tl.int32, bitcast=True)
                key = (tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits).to(tl.int64) << 32) + triangle
                tl.atomic_min(keys + (frame * height + rows) * width + columns, key, mask=covered, sem="relaxed")
                column += TILE
            row += TILE


@triton.jit(do_not_specialize=_SIZES)
def _interpolate(vertices, triangles, keys, values, result, points, height, width, BLOCK: tl.constexpr):
    """Give each pixel the two values of its nearest triangle there, or else its own coordinates."""
    pixel, frame = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    mesh, place, inside = vertices + frame * points * 3, frame * height * width + pixel, pixel < height * width
    key = tl.load(keys + place, mask=inside, other=0)
    covered = key != _UNCOVERED
    a, b, c = _corners(triangles, tl.where(covered, key & 0x7FFFFFFF, 0))
    x0, x1, x2 = _along(mesh, 3 * a, 3 * b, 3 * c)
    y0, y1, y2 = _along(mesh + 1, 3 * a, 3 * b, 3 * c)
    u0, u1, u2 = _along(values, 2 * a, 2 * b, 2 * c)
    v0, v1, v2 = _along(values + 1, 2 * a, 2 * b, 2 * c)
    x, y, area = pixel % width + 0.5, pixel // width + 0.5, x1 * y2 - x2 * y1
    s, t = ((x - x0) * y2 - (y - y0) * x2) / area, ((y - y0) * x1 - (x - x0) * y1) / area
    tl.store(result + 2 * place, tl.where(covered, u0 + s * u1 + t * u2, x), mask=inside)
    tl.store(result + 2 * place + 1, tl.where(covered, v0 + s * v1 + t * v2, y), mask=inside)


@triton.jit
def _neighbours(coordinate, size, stride):
    """Return the offsets of the two pixels around a coordinate, and the second one's share."""
    index = tl.minimum(tl.maximum(coordinate - 0.5, 0.0), size - 1.0)
    first = tl.minimum(tl.maximum(index.to(tl.int64), 0), size - 1)  # inside the picture even for NaN
    return first * stride, tl.minimum(first + 1, size - 1) * stride, index - first.to(tl.float32)


@triton.jit
def _mixed(first, second, share):
    """Return a mix of the bytes at two addresses."""
    return tl.load(first).to(tl.float32) * (1 - share) + tl.load(second).to(tl.float32) * share


_LAYOUT = ["rows", "columns", "channels", "frame_stride", "row_stride", "column_stride", "channel_stride"]


@triton.jit(do_not_specialize=["pictures", "matrices", "height", "width", *_LAYOUT])
def _crop(
    pictures,
    matrices,
    patches,
    height,
    width,
    rows,
    columns,
    channels,
    frame_stride,
    row_stride,
    column_stride,
    channel_stride,
    BLOCK: tl.constexpr,
):
    """Give each value of a patch the mean of factor x factor bilinear samples."""
    value, frame = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    plane, matrix = pictures + frame * frame_stride + value % channels * channel_stride, matrices + frame * 6
    xx, xy, x0 = tl.load(matrix), tl.load(matrix + 1), tl.load(matrix + 2)
    yx, yy, y0 = tl.load(matrix + 3), tl.load(matrix + 4), tl.load(matrix + 5)
    factor = tl.minimum(tl.maximum(tl.ceil(tl.sqrt(xx * xx + yx * yx) / 2).to(tl.int32), 1), _MOST_SUPERSAMPLING)
    total, step = tl.full((BLOCK,), 0, tl.float32), factor * factor
    while step > 0:
        step -= 1
        across = value // channels % width + (step % factor + 0.5) / factor
        down = value // channels // width + (step // factor + 0.5) / factor
        left, right, rightwards = _neighbours(xx * across + xy * down + x0, columns, column_stride)
        top, bottom, downwards = _neighbours(yx * across + yy * down + y0, rows, row_stride)
        total += _mixed(plane + top + left, plane + top + right, rightwards) * (1 - downwards)
        total += _mixed(plane + bottom + left, plane + bottom + right, rightwards) * downwards
    size = height * width * channels
    tl.store(patches + frame * size + value, total / (factor * factor * 255), mask=value < size)
