"""Depth-tested rasterising of a triangle mesh: numba on the CPU, and Triton or torch elsewhere."""

from collections.abc import Iterator

import numba
import numpy as np
import torch
from numpy import float32, uint64
from numpy.typing import NDArray
from torch import Tensor

from animator.ops.affine import pixel_centres
from animator.ops.kernels import Kernel
from animator.ops.tensors import to_device

SLACK = 1e-4  # barycentric; leaves no cracks between neighbours
LEAST_AREA = 1e-6
_BAND_PIXELS = 24_000  # 12 bytes each


def rasterise(vertices: Tensor, values: Tensor, triangles: Tensor, height: int, width: int) -> Tensor:
    """Interpolate (vertices, 2) values over each of (count, vertices, 3) meshes, as (count, height, width, 2).

    The smallest z wins. Pixels that no triangle covers get their own coordinates. The result is on the values' device,
    and the meshes are on the CPU, unless it `takes_meshes_on` that device.
    """
    if values.is_cpu:
        return rasterise_numba(vertices, values, triangles, height, width)
    return _on_device(values.device, vertices, values, triangles, height, width)


def takes_meshes_on(device: torch.device) -> bool:
    """Whether the meshes may be on this card, which needs Triton."""
    return _on_device.works_on(device)


def rasterise_numba(vertices: Tensor, values: Tensor, triangles: Tensor, height: int, width: int) -> Tensor:
    """Run `rasterise` on the CPU, row by row."""
    result, depth = torch.empty(len(vertices), height, width, 2), np.empty((height, width), np.float32)
    for mesh, frame in zip(vertices.contiguous().numpy(), result.numpy(), strict=True):
        _draw(mesh, values.contiguous().numpy(), triangles.contiguous().numpy(), 0, depth, frame)
    return result


def rasterise_bands(
    mesh: Tensor, values: Tensor, triangles: Tensor, height: int, width: int
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Yield one mesh's result on the CPU, in bands of rows that fit the cache. Each band overwrites the last."""
    rows, parts = max(_BAND_PIXELS // width, 1), [each.contiguous().numpy() for each in (mesh, values, triangles)]
    band, depth = np.empty((rows, width, 2), np.float32), np.empty((rows, width), np.float32)
    for top in range(0, height, rows):
        count = min(rows, height - top)
        _draw(parts[0], parts[1], parts[2], top, depth[:count], band[:count])
        yield slice(top, top + count), band[:count]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _draw(
    mesh: NDArray[np.float32],
    values: NDArray[np.float32],
    triangles: NDArray[np.int64],
    top: int,
    depth: NDArray[np.float32],
    frame: NDArray[np.float32],
) -> None:
    height, width = depth.shape
    depth[:] = np.inf
    flat = frame.reshape(height, 2 * width)
    for row in range(height):
        line = flat[row]
        for column in range(width):
            line[2 * column], line[2 * column + 1] = np.float32(np.int32(column)) + np.float32(0.5), top + row + 0.5
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        if max(mesh[a, 1], mesh[b, 1], mesh[c, 1]) < top or min(mesh[a, 1], mesh[b, 1], mesh[c, 1]) > top + height:
            continue
        x0, y0 = np.float64(mesh[a, 0]), np.float64(mesh[a, 1])
        x1, y1, x2, y2 = mesh[b, 0] - x0, mesh[b, 1] - y0, mesh[c, 0] - x0, mesh[c, 1] - y0
        y0 -= top
        area = x1 * y2 - x2 * y1
        if not abs(area) > LEAST_AREA:
            continue
        # Barycentric s and t are linear along a row, so its covered span can be solved for.
        ds, dt, s_down, t_down = y2 / area, -y1 / area, -x2 / area, x1 / area
        runs = 1 / ds, 1 / dt, 1 / (-ds - dt)  # infinite along a level edge
        z0, z1, z2 = mesh[a, 2], mesh[b, 2] - mesh[a, 2], mesh[c, 2] - mesh[a, 2]
        u0, u1, u2 = values[a, 0], values[b, 0] - values[a, 0], values[c, 0] - values[a, 0]
        v0, v1, v2 = values[a, 1], values[b, 1] - values[a, 1], values[c, 1] - values[a, 1]
        dz, du, dv = float32(ds * z1 + dt * z2), float32(ds * u1 + dt * u2), float32(ds * v1 + dt * v2)
        for row in range(max(int(y0 + min(0.0, y1, y2)), 0), min(int(y0 + max(0.0, y1, y2)) + 1, height)):
            dy = row + 0.5 - y0
            s0, t0 = ds * (0.5 - x0) + s_down * dy, dt * (0.5 - x0) + t_down * dy
            first, last = 0.0, width - 1.0
            for start, run in ((s0, runs[0]), (t0, runs[1]), (1 - s0 - t0, runs[2])):
                if run > 0:
                    first = max(first, (-SLACK - start) * run)
                else:
                    last = min(last, (-SLACK - start) * run)
            if not first <= last:
                continue
            begin, y = np.ceil(first), uint64(row)  # unsigned indices need no check for being negative
            s, t = s0 + ds * begin, t0 + dt * begin
            z, u = float32(z0 + s * z1 + t * z2), float32(u0 + s * u1 + t * u2)
            v = float32(v0 + s * v1 + t * v2)
            for step in range(uint64(last + 1) - uint64(begin)):  # with no branch, so that it is vectorised
                x, along = uint64(begin) + uint64(step), float32(np.int32(step))
                at_u, at_v, nearest = x + x, x + x + uint64(1), depth[y, x]
                is_nearer, old_u, old_v = z + dz * along < nearest, flat[y, at_u], flat[y, at_v]
                depth[y, x] = min(z + dz * along, nearest)
                flat[y, at_u] = u + du * along if is_nearer else old_u
                flat[y, at_v] = v + dv * along if is_nearer else old_v


def rasterise_torch(vertices: Tensor, values: Tensor, triangles: Tensor, height: int, width: int) -> Tensor:
    """Run `rasterise` on any device: make a fragment for each pixel of each triangle's box, and keep the nearest.

    The CPU counts the fragments, so nothing here waits for the device.
    """
    if not vertices.is_cpu:
        raise ValueError("the rasteriser needs Triton for that")
    device, pixels = values.device, len(vertices) * height * width
    cells = vertices[..., :2].floor().clamp(-1, max(height, width)).int()
    total = int(_boxes(cells, triangles, height, width)[1].prod(1).sum())
    centres = pixel_centres(height, width, device).expand(len(vertices), -1, -1, -1)
    if not total:
        return centres.clone()

    triangles = to_device(triangles, device)
    low, extent = _boxes(to_device(cells, device), triangles, height, width)
    corners = to_device(vertices, device).transpose(0, 1)[triangles.T].flatten(1, 2)
    (x1, y1, z1), (x2, y2, z2) = (corners[1:] - corners[0]).mT
    area, (dx, dy) = x1 * y2 - x2 * y1, (low + 0.5 - corners[0, :, :2]).T
    area = area.where(area.abs() > LEAST_AREA, torch.nan)
    # Barycentric s and t, and the depth: at the box's first pixel, and their steps across and down.
    s, t = torch.stack([dx * y2 - dy * x2, y2, -x2]) / area, torch.stack([dy * x1 - dx * y1, -y1, x1]) / area
    z = s * z1 + t * z2
    z[0] += corners[0, :, 2]
    counts, frame = extent.prod(1), torch.arange(len(low), device=device) % len(vertices)
    boxes = torch.stack([counts.cumsum(0) - counts, extent[:, 0], (frame * height + low[:, 1]) * width + low[:, 0]])

    owner = torch.repeat_interleave(counts, output_size=total)
    (first, box_width, corner), own = boxes[:, owner], torch.stack([s, t, z], 1)[..., owner]
    numbers = torch.arange(total, device=device)
    within = numbers - first
    row, column = within // box_width, within % box_width
    s, t, z = torch.addcmul(torch.addcmul(own[0], own[1], column), own[2], row)
    covered = (s >= -SLACK) & (t >= -SLACK) & (s + t <= 1 + SLACK)
    pixel, z = corner + row * width + column, torch.where(covered, z, torch.inf)
    depth = torch.full((pixels,), torch.inf, device=device).scatter_reduce_(0, pixel, z, "amin")
    numbers = torch.where(covered & (z == depth[pixel]), numbers, -1)
    shown = torch.full((pixels,), -1, device=device).scatter_reduce_(0, pixel, numbers, "amax")

    first, second, third = values[triangles.T][:, owner[shown] // len(vertices)]
    found = first + s[shown, None] * (second - first) + t[shown, None] * (third - first)
    return torch.where(shown.view(-1, height, width, 1) >= 0, found.view(-1, height, width, 2), centres)


_on_device = Kernel("rasterise", rasterise_torch)


def _boxes(cells: Tensor, triangles: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Return the (triangles * count, 2) first pixels and sizes of the bounding boxes, from each vertex's pixel."""
    by_vertex = cells.transpose(0, 1).contiguous()
    a, b, c = (by_vertex.index_select(0, corner) for corner in triangles.T)
    low, high = a.minimum(b).minimum(c).clamp(min=0).flatten(0, 1), a.maximum(b).maximum(c).flatten(0, 1) + 1
    return low, (high.minimum(to_device(torch.tensor([width, height]), cells.device)) - low).clamp(min=0)
