"""Eyeballs that slide under the lids, and lids that close over them, where the mesh alone would squash and smear."""

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.openings import Opening
from animator.face.topology import IRISES, LOWER_LIDS, UPPER_LIDS, outline
from animator.ops.affine import invert, pixel_centres, similarity, transform, transform_pixel_centres
from animator.ops.compositing import Rect, blend_into
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample
from animator.ops.tensors import may_have_any, to_device

# Lengths are in cells of a grid on which the flow is worked out; colours are taken at full size.
_WIDTH, _HEIGHT = 48, 40
_EYE_WIDTH, _EYE_ROW = 40, 26  # from corner to corner, and the corners' row
_INSET = 0.8  # keeps the lids' own colour off the eyeball
_LASHES = 2.4  # the strip above the opening that comes down unstretched
_GRID_CORNERS = torch.tensor([[0.0, 0], [_WIDTH, 0], [0, _HEIGHT], [_WIDTH, _HEIGHT]])


class EyePainter:
    """Redraws one eye (`side` 0 is the picture's left) from the source's own pixels."""

    def __init__(self, side: int, picture: Tensor, points: Tensor) -> None:
        self._outline, self._iris = outline(UPPER_LIDS[side][0], LOWER_LIDS[side][0]), IRISES[side]
        self._corners = UPPER_LIDS[side][0][0], UPPER_LIDS[side][0][-1]
        matrix, self._lids, self._gaze = self._measure(points[None], picture.device)
        self._opening = Opening.of(self._lids, _WIDTH)
        window = _window(matrix, picture)
        self._colours = window.of(picture)[None, ..., :3].permute(0, 3, 1, 2).float()
        self._matrix = torch.cat([matrix[..., :2], matrix[..., 2:] - window.corner[:, None]], 2).to(picture.device)
        self._skin = self._lid_skin()
        self.is_borrowed = False  # from another frame of a video, so the warp never shows it

    def _measure(self, points: Tensor, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Return the matrices from grid to picture and, on the device, the lids and the iris on the grid."""
        left, right = (points[:, corner, :2] for corner in self._corners)
        matrix = similarity((left + right) / 2, (right - left) / _EYE_WIDTH)
        matrix[..., 2] = transform(matrix, -matrix.new_tensor([[_WIDTH / 2, _EYE_ROW]]))[:, 0]
        on_grid = to_device(transform(invert(matrix), points[:, [*self._outline, self._iris], :2]), device)
        return matrix, on_grid[:, :-1], on_grid[:, -1]

    def _lid_skin(self) -> Tensor:
        """Return the (1, 3, 1, columns) skin colour around the eye, with dark lashes and creases discounted."""
        colours = sample(self._colours, transform_pixel_centres(self._matrix, _HEIGHT, _WIDTH))
        below_top, above_bottom = self._opening.depths(_HEIGHT)
        near = (-(((below_top + 6) / 3) ** 2)).exp() + 0.4 * (-(((above_bottom + 5) / 2) ** 2)).exp()
        weights = near * (colours.mean(1, keepdim=True) + 1) ** 2
        columns = torch.cat([colours * weights, weights], 1).sum(2, keepdim=True)
        for _ in range(2):
            columns = functional.avg_pool2d(columns, (1, 9), 1, (0, 4))
        return columns[:, :3] / columns[:, 3:]

    def draw(self, frames: Tensor, points: Tensor) -> None:
        """Draw the eyeball and lid for (count, 478, 3) landmarks into uint8 warped frames, in place."""
        matrix, lids, iris = self._measure(points, frames.device)
        opening, gaze_shift = Opening.of(lids, _WIDTH), iris - self._gaze
        changed = torch.maximum((lids - self._lids).norm(dim=2).amax(1), gaze_shift.norm(dim=1))
        ball, lid = self._eyeball(opening, gaze_shift), self._lid(opening)
        ball[:, 2] *= 1 if self.is_borrowed else smoothstep(changed, 0.3, 1.2)[:, None, None]

        def spread(planes: Tensor, window: Rect) -> tuple[Tensor, Tensor]:
            return window.of(frames), sample(planes, window.through(invert(matrix), frames.device))

        if may_have_any(lid[:, 2]):
            pixels, lid = spread(lid, _window(matrix, frames))
            blend_into(pixels, self._photo_at(lid[:, :2]).lerp(lid[:, 4:], lid[:, 3:4]), lid[:, 2:3])
        pixels, ball = spread(ball, Rect.around(points[:, self._outline, :2], frames, margin=1))
        blend_into(pixels, self._photo_at(ball[:, :2]) * ball[:, 3:], ball[:, 2:3])

    def _photo_at(self, cells: Tensor) -> Tensor:
        return sample(self._colours, transform(self._matrix[:, None], cells.permute(0, 2, 3, 1)), cubic=True)

    def _eyeball(self, opening: Opening, gaze_shift: Tensor) -> Tensor:
        """Return planes of source x and y, opacity and light. The iris moves as one piece, and the white stretches."""
        grid = pixel_centres(_HEIGHT, _WIDTH, gaze_shift.device)
        x = grid[0, :, 0] - gaze_shift[:, :1] * smoothstep(-opening.beside[:, 0, 0], 0, 9)
        shown = Opening.at_columns(self._lids, x)
        middle = (shown.top + shown.bottom) / 2
        y = grid[..., 1] - gaze_shift[:, 1, None, None, None]
        y = y.clamp((shown.top + _INSET).minimum(middle), (shown.bottom - _INSET).maximum(middle))
        # The upper lid's shadow comes down with it.
        lowered = smoothstep(opening.top - self._opening.top, 0, 4)
        light = 1 - 0.5 * lowered * smoothstep(opening.depths(_HEIGHT)[0], 4, 0)
        return torch.cat([x[:, None, None].expand_as(y), y, smoothstep(opening.inside(_HEIGHT), 0, 1.5), light], 1)

    def _lid(self, opening: Opening) -> Tensor:
        """Return planes of source x and y, opacity, the share of plain skin, and that skin's colour."""
        grid = pixel_centres(_HEIGHT, _WIDTH, opening.top.device)
        # How much further the lid has come down than the lower lid, which a glance down also moves.
        drop = (opening.top - self._opening.top - (opening.bottom - self._opening.bottom).clamp(min=0)).clamp(min=0)
        height = -opening.depths(_HEIGHT)[0]
        y = self._opening.top - height.clamp(min=0.6)
        opacity = smoothstep(drop, 1, 4) * smoothstep(height, -2.1, -0.4) * smoothstep(height - drop, 5, 0)
        opacity = opacity * smoothstep(opening.beside, 0, -3)
        # The lid lies on a ball: it is darkest at the lashes.
        skin = self._skin * (0.68 + 0.3 * smoothstep(height, 1, 7))
        plain = smoothstep(height, _LASHES - 1.2, _LASHES + 1)
        # Lashes that pointed up now hang over the opening, and read as a dark line.
        lashes = 0.72 * smoothstep(drop, 1.5, 5) * smoothstep(height, 2.4, 0.5)
        skin = skin.lerp(self._skin * 0.2, lashes * (1 - plain) / (plain + lashes * (1 - plain)).clamp(min=1e-3))
        return torch.cat([grid[..., 0].expand_as(y), y, opacity, plain + lashes * (1 - plain), skin], 1)


def _window(matrices: Tensor, pictures: Tensor) -> Rect:
    return Rect.around(transform(matrices, _GRID_CORNERS), pictures)
