"""Eyeballs that slide under the lids, and lids that close over them, where the mesh alone would squash and smear."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from animator.face.openings import Opening
from animator.ops.affine import pixel_centres, transform_pixel_centres
from animator.ops.compositing import Rect, paste
from animator.ops.curves import smoothstep
from animator.ops.drawing import step
from animator.ops.sampling import sample
from animator.ops.tensors import may_have_any, to_device
from animator.rendering.eye_grid import HEIGHT, WIDTH, EyeGrid, eye_landmarks, grid_window, lay_grid

_INSET = 0.8  # keeps the lids' own colour off the eyeball
_LASHES = 2.4  # the strip above the opening that comes down unstretched
_RINGS = 16  # of equal colour around the pupil, a tenth of the iris's radius apart
_WIDEST_IRIS = 1.3  # times its tracked radius


class EyePainter:
    """Redraws one eye (`side` 0 is the picture's left) from its pixels, given its (count, 21, 2) `eye_landmarks`.

    There is one picture for all the frames to be drawn, or one for each.
    """

    def __init__(self, side: int, pictures: Tensor, eye: Tensor) -> None:
        self._landmarks, self._own = eye_landmarks(side), EyeGrid.of(eye, pictures.device)
        window, matrix = grid_window(self._own.matrices, pictures), self._own.matrices
        self._colours = window.of(pictures)[..., :3].permute(0, 3, 1, 2).float().contiguous()
        matrix = torch.cat([matrix[..., :2], matrix[..., 2:] - window.corner[:, None]], 2)
        self._matrix = to_device(matrix, pictures.device)
        self._cells = sample(self._colours, transform_pixel_centres(self._matrix, HEIGHT, WIDTH))

    def draw(self, frames: Tensor, points: Tensor) -> None:
        """Paint the eye at (frames, 478, 3) landmarks, into frames that were warped from its own picture."""
        self._paint(frames, *self._geometry(frames, points))

    def draw_over(self, frames: Tensor, points: Tensor, shut: "EyePainter") -> None:
        """Paint the eye, in their light, into frames whose own eye is `shut` further than the landmarks ask."""
        self._paint_over(frames, *self._geometry(frames, points), shut)

    def _geometry(self, frames: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Rect, Rect]:
        """Return the grid as `lay_grid` does, and the windows around it and around the opening."""
        matrices, cells = lay_grid(eye := points[:, self._landmarks, :2])
        return matrices, cells, grid_window(matrices, frames), Rect.around(eye[:, :-5], frames, margin=1)

    @step
    def _paint(self, frames: Tensor, matrices: Tensor, cells: Tensor, *windows: Rect) -> None:
        eye = EyeGrid.from_cells(matrices, cells, frames.device)
        moved = torch.cat([eye.lids - self._own.lids, (eye.iris - self._own.iris)[:, :1]], 1).norm(dim=2).amax(1)
        if may_have_any(opacity := smoothstep(moved, 0.3, 1.2)):
            self._draw(frames, eye, windows, opacity[:, None, None, None], 1)

    @step
    def _paint_over(
        self, frames: Tensor, matrices: Tensor, cells: Tensor, outer: Rect, inner: Rect, shut: "EyePainter"
    ) -> None:
        eye = EyeGrid.from_cells(matrices, cells, frames.device)
        needed = smoothstep(eye.heights - shut._own.heights, 0.5, 2.5)
        if not may_have_any(needed):
            return
        gain = shut._tone / self._tone
        # A shut eye has its lashes where the lower lid belongs, and no fold above them.
        lids = self._surroundings(eye.opening)
        lids[:, 2:] *= needed * smoothstep(shut._own.heights / self._own.heights, 0.65, 0.4)
        self._paste(frames, eye, outer, lids[:, :2], lids[:, 2:], gain, 0)
        self._draw(frames, eye, (outer, inner), needed, gain, needed)

    def _draw(
        self,
        frames: Tensor,
        eye: EyeGrid,
        windows: tuple[Rect, ...],
        opacity: Tensor,
        gain: Tensor | int,
        of_lid: Tensor | int = 1,
    ) -> None:
        outer, inner = windows
        if may_have_any(self._drop(eye.opening) > 1):
            cells, shown, plain, skin = self._lid(eye).split([2, 1, 1, 3], 1)
            self._paste(frames, eye, outer, cells, shown * of_lid, (1 - plain) * gain, skin * plain * gain)
        ball = self._eyeball(eye)
        self._paste(frames, eye, inner, ball[:, :2], ball[:, 2:3] * opacity, ball[:, 3:4] * gain, ball[:, 4:] * gain)

    def _paste(
        self,
        frames: Tensor,
        eye: EyeGrid,
        window: Rect,
        cells: Tensor,
        opacity: Tensor,
        gains: Tensor | int,
        added: Tensor | int,
    ) -> None:
        """Paint the photo's colours at these cells of its own grid, scaled by gains and with a colour added."""
        planes = opacity.new_empty(len(opacity), 9, HEIGHT, WIDTH)
        planes[:, 1:3] = (self._matrix[..., :2] @ cells.flatten(2) + self._matrix[..., 2:]).view_as(cells)
        planes[:, :1], planes[:, 3:6], planes[:, 6:] = opacity, gains, added
        paste(frames, planes, eye.matrices, window, self._colours)

    @cached_property
    def _skin(self) -> Tensor:
        """(count, 3, 1, columns) colours of the skin around the eye, discounting dark lashes and creases."""
        below_top, above_bottom = self._own.opening.depths(HEIGHT)
        near = _bell((below_top + 6) / 3) + 0.4 * _bell((above_bottom + 5) / 2)
        return _column_colours(self._cells, near * (self._cells.mean(1, keepdim=True) + 1) ** 2)

    @cached_property
    def _tone(self) -> Tensor:
        """The (count, 3, 1, 1) colour of the cheek, which no lid covers, open or shut."""
        return self._cells[:, :, -10:].mean((2, 3), keepdim=True) + 1

    @cached_property
    def _whole_eyeball(self) -> Tensor:
        """(count, 4, rows, columns): the eyeball with no lids on it, and where the photo has lashes or shadow instead.

        Each ring of the iris has the colour that is seen of it.
        """
        centre, rim = self._own.iris[:, 0], self._own.iris[:, 1:] - self._own.iris[:, :1]
        radii = (rim.abs().amax(1) * 0.5 + rim.norm(dim=2).mean(1, keepdim=True) * 0.5).clamp(min=1)
        grid = pixel_centres(HEIGHT, WIDTH, rim.device).permute(2, 0, 1).contiguous()
        radius = torch.hypot(*((grid - centre[..., None, None]) / radii[..., None, None]).split(1, 1))
        below_top, above_bottom = self._own.opening.depths(HEIGHT)
        seen = smoothstep(below_top, 0, 2.5) * smoothstep(above_bottom, 0, 1.5) * (self._own.opening.beside < 0) + 1e-8
        light = (self._cells.mean(1, keepdim=True) + 5) / 128
        white = _column_colours(self._cells, seen * smoothstep(radius, 1, 1.2).clamp(min=1e-4) * light**6, reach=9)
        # Highlights lie at one angle only, so light cells count less inside the iris.
        rings = _bell((radius * 10).flatten(2) - torch.arange(_RINGS, device=rim.device)[:, None], 0.6) + 1e-12
        weights = rings * (seen * light ** (6 * smoothstep(radius, 0.8, 1.15) - 2)).flatten(2)
        colours = self._cells.flatten(2) @ weights.mT / weights.sum(2)[:, None]
        iris = (colours @ rings / rings.sum(1, keepdim=True)).view_as(self._cells)
        ball = iris.lerp(white, smoothstep(radius, 0.95, _WIDEST_IRIS))
        y = _within(grid[1], self._own.opening)
        shown = sample(self._cells, torch.stack([grid[0].expand_as(y), y], 4)[:, 0])
        excess = ((shown.mean(1, keepdim=True) + 5) / (ball.mean(1, keepdim=True) + 5)).log()
        is_off = smoothstep(excess.abs(), 0.01, 0.08) * smoothstep(below_top, 3, 1)
        is_lash = smoothstep(excess, -0.1, -0.35) * smoothstep(below_top, 7, 4)
        curving = 1 - 0.3 * smoothstep(self._own.opening.beside, -12, 0)
        return torch.cat([ball * curving, is_off.maximum(is_lash)], 1)

    def _eyeball(self, eye: EyeGrid) -> Tensor:
        """Return planes of source x and y, opacity, the photo's share, and a colour to add where the photo has none.

        The iris moves as one piece, and the white stretches.
        """
        opening, looked = eye.opening, (eye.iris - self._own.iris)[:, 0]
        grid = pixel_centres(HEIGHT, WIDTH, looked.device)
        x = grid[0, :, 0] - looked[:, :1] * smoothstep(-opening.beside[:, 0, 0], 0, 9)
        shown = Opening.at_columns(self._own.lids, x)
        y = grid[..., 1] - looked[:, 1, None, None, None]
        x, (below_top, above_bottom) = x[:, None, None].expand_as(y), opening.depths(HEIGHT)
        # The upper lid's shadow moves with it.
        shade = smoothstep(below_top, 4, 0)
        light = 1 - 0.5 * shade * smoothstep(opening.top - self._own.opening.top, 0, 4)
        planes = [x, _within(y, shown), smoothstep(opening.inside(HEIGHT), 0, 1.5)]
        # What lay under a lid or in its shadow, and has come clear of it, is not in the photo.
        lifted = smoothstep(shown.top + looked[:, 1, None, None, None] - opening.top, 0.6, 2.2)
        lowered = smoothstep(above_bottom - (shown.bottom - y), 1.5, 3) * smoothstep(shown.bottom - y, 1.5, 0.3)
        if not may_have_any(lifted + lowered):
            return torch.cat([*planes, light, torch.zeros_like(light)], 1)
        whole, shaded = sample(self._whole_eyeball, torch.cat([x, y], 1).permute(0, 2, 3, 1)).split(3, 1)
        bared = (shaded * lifted + lowered).clamp(max=1)
        return torch.cat([*planes, light * (1 - bared), whole * (1 - 0.45 * shade**2) * bared], 1)

    def _drop(self, opening: Opening) -> Tensor:
        """Return how much further the lid has come down than the lower lid, which a glance down also moves."""
        own = self._own.opening
        return (opening.top - own.top - (opening.bottom - own.bottom).clamp(min=0)).clamp(min=0)

    def _lid(self, eye: EyeGrid) -> Tensor:
        """Return planes of source x and y, opacity, the share of plain skin, and that skin's colour."""
        opening, drop = eye.opening, self._drop(eye.opening)
        grid, height = pixel_centres(HEIGHT, WIDTH, drop.device), -opening.depths(HEIGHT)[0]
        y = self._own.opening.top - height.clamp(min=0.6)
        opacity = smoothstep(drop, 1, 4) * smoothstep(height, -2.1, -0.4) * smoothstep(height - drop, 5, 0)
        opacity = opacity * smoothstep(opening.beside, 0, -3)
        # The lid lies on a ball: it is darkest at the lashes.
        skin = self._skin * (0.68 + 0.3 * smoothstep(height, 1, 7))
        plain = smoothstep(height, _LASHES - 1.2, _LASHES + 1)
        # Lashes that pointed up now hang over the opening, and read as a dark line.
        lashes = 0.72 * smoothstep(drop, 1.5, 5) * smoothstep(height, 2.4, 0.5)
        skin = skin.lerp(self._skin * 0.2, lashes * (1 - plain) / (plain + lashes * (1 - plain)).clamp(min=1e-3))
        return torch.cat([grid[..., 0].expand_as(y), y, opacity, plain + lashes * (1 - plain), skin], 1)

    def _surroundings(self, opening: Opening) -> Tensor:
        """Return planes of source x and y and opacity, which bend the lids and their folds to an opening."""
        own, (below_top, above_bottom) = self._own.opening, opening.depths(HEIGHT)
        x, y = pixel_centres(HEIGHT, WIDTH, below_top.device).unbind(2)
        lower = smoothstep(below_top - above_bottom, -1, 1)
        y = y + ((own.top - opening.top) * smoothstep(below_top, -20, 0)).lerp(own.bottom - opening.bottom, lower)
        opacity = smoothstep(below_top, -11, -5) * smoothstep(above_bottom, -13, -8) * smoothstep(opening.beside, 4, 0)
        return torch.cat([x.expand_as(y), y, opacity], 1)


def _within(y: Tensor, opening: Opening) -> Tensor:
    middle = (opening.top + opening.bottom) / 2
    return y.clamp((opening.top + _INSET).minimum(middle), (opening.bottom - _INSET).maximum(middle))


def _bell(values: Tensor, width: float = 1) -> Tensor:
    return (-(values / width).square().clamp(max=30)).exp()


def _column_colours(colours: Tensor, weights: Tensor, reach: int = 4) -> Tensor:
    """Return (count, 3, 1, columns) weighted means of each column and its neighbours."""
    columns = torch.cat([colours * weights, weights], 1).sum(2, keepdim=True)
    for _ in range(2):
        columns = functional.avg_pool2d(columns, (1, 2 * reach + 1), 1, (0, reach))
    return columns[:, :3] / columns[:, 3:]
