"""Eyeballs that slide under the lids, where the mesh alone would squash them."""

import torch
from torch import Tensor

from animator.curves import smoothstep
from animator.rendering.compositing import Window, lay_over
from animator.rendering.openings import Opening
from animator.sampling import invert, map_pixels, sample, similarity, transform
from animator.topology import IRISES, LOWER_LIDS, UPPER_LIDS, outline

_WIDTH, _HEIGHT = 48, 32  # of the grid on which the flow is worked out; colours are taken at full size
_EYE_WIDTH = 40  # from corner to corner
_INSET = 0.8  # keeps the lids' own colour off the eyeball


class Eye:
    def __init__(self, side: int, picture: Tensor, points: Tensor) -> None:
        self._outline, self._iris = outline(UPPER_LIDS[side][0], LOWER_LIDS[side][0]), IRISES[side]
        self._corners = UPPER_LIDS[side][0][0], UPPER_LIDS[side][0][-1]
        points = points[None].to(picture.device)
        matrix, self._lids, self._gaze = self._measure(points)
        self._opening = Opening.of(self._lids, _WIDTH)
        window = Window.around(points[:, self._outline, :2], picture, margin=4)
        self._colours = window.of(picture)[None, ..., :3].permute(0, 3, 1, 2).float()
        self._matrix = torch.cat([matrix[..., :2], matrix[..., 2:] - window.corner[:, None].to(matrix)], 2)

    def _measure(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The matrix from grid to picture, and the lids and iris on the grid."""
        left, right = (points[:, corner, :2] for corner in self._corners)
        matrix = similarity((left + right) / 2, (right - left) / _EYE_WIDTH)
        matrix[..., 2] = transform(matrix, -matrix.new_tensor([[_WIDTH / 2, _HEIGHT * 0.55]]))[:, 0]
        on_grid = transform(invert(matrix), points[:, [*self._outline, self._iris], :2])
        return matrix, on_grid[:, :-1], on_grid[:, -1]

    def draw(self, frames: Tensor, points: Tensor) -> None:
        matrix, lids, iris = self._measure(points)
        opening, looked = Opening.of(lids, _WIDTH), iris - self._gaze
        changed = torch.maximum((lids - self._lids).norm(dim=2).amax(1), looked.norm(dim=1))
        opacity = smoothstep(opening.inside(_HEIGHT), 0, 1.5) * smoothstep(changed, 0.3, 1.2)[:, None, None, None]

        # The iris moves as one piece, and the white stretches between it and the corners.
        grid = map_pixels(torch.eye(2, 3, device=points.device)[None], _HEIGHT, _WIDTH)
        x = grid[:, 0, :, 0] - looked[:, :1] * smoothstep(-opening.beside[:, 0, 0], 0, 9)
        shown = Opening.at_columns(self._lids, x)
        middle = (shown.top + shown.bottom) / 2
        y = (grid[None, ..., 1] - looked[:, 1, None, None, None]).clamp(
            (shown.top + _INSET).minimum(middle), (shown.bottom - _INSET).maximum(middle)
        )
        # The upper lid's shadow comes down with it.
        lowered = smoothstep(opening.top - self._opening.top, 0, 3)
        light = 1 - 0.45 * lowered * smoothstep(opening.depths(_HEIGHT)[0], 4, 0)
        fields = torch.cat([x[:, None, None].expand_as(y), y, opacity, light], 1)

        window = Window.around(points[:, self._outline, :2], frames, margin=1)
        places = transform(invert(matrix), window.centres(points.device)).unflatten(1, (window.height, -1))
        fields = sample(fields, places)
        origins = transform(self._matrix[:, None], fields[:, :2].permute(0, 2, 3, 1))
        lay_over(window.of(frames), sample(self._colours, origins, cubic=True) * fields[:, 3:], fields[:, 2:3])
