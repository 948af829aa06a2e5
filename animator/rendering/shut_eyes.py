"""An open eye for a picture that shows a shut one: the other eye mirrored, or else a painted one."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from animator.face import openness
from animator.face.fit import OPEN_EYE, FaceFit
from animator.face.openings import Opening
from animator.ops.affine import pixel_centres, transform
from animator.ops.curves import smoothstep
from animator.ops.sampling import sample
from animator.ops.tensors import to_device, to_uint8
from animator.rendering.eye_grid import EYE_WIDTH, HEIGHT, WIDTH, EyeGrid, eye_landmarks, grid_window
from animator.rendering.eyes import EyePainter

_MIRRORED = [*range(8, -1, -1), *range(15, 8, -1), *range(16, 21)]  # an eye's landmarks, from its other corner
_MOST_YAW = 0.35  # radians; in a larger turn the two eyes no longer look alike
_MOST_DETAIL = 6  # pixels along a cell of a painted eye
_IRIS = 8.4  # its radius, in cells
# The white, the inner corner, the iris, and pupil and lashes. Brown is the commonest iris.
_PALETTE = torch.tensor([[1, 0.97, 0.95], [0.85, 0.55, 0.52], [0.44, 0.3, 0.2], [0.07, 0.06, 0.06]])[..., None, None]


def open_eye(side: int, picture: Tensor, face: FaceFit) -> EyePainter:
    """Return a painter of one eye of a face, as it might look when open."""
    if face.eye_heights[0, 1 - side] > 0.6 * OPEN_EYE and face.head.angles[0, 0].abs() < _MOST_YAW:
        x, y = face.points[eye_landmarks(1 - side), :2][_MIRRORED].T
        return EyePainter(side, picture.flip(1)[None], torch.stack([picture.shape[1] - x, y], 1)[None])
    opened = face.head.place(openness.with_lid_gaps(face.head.shape, OPEN_EYE * openness.LID_PROFILE))
    eye = EyeGrid.of(opened[:, eye_landmarks(side), :2], torch.device("cpu"))
    window, detail = grid_window(eye.matrices, picture), min(math.ceil(eye.matrices[0, :, 0].norm()), _MOST_DETAIL)
    cells = pixel_centres(HEIGHT * detail, WIDTH * detail) / detail
    photo = window.of(picture)[None, ..., :3].permute(0, 3, 1, 2).float()
    places = to_device(transform(eye.matrices[:, None], cells) - window.corner, picture.device)
    lids = eye.lids[0]
    iris = torch.stack([lids[:, 0].mean(), lids[12, 1] - 0.88 * _IRIS]) + openness.IRIS_RIM * _IRIS
    painted = _painted(
        side, sample(photo, places), *(to_device(each, picture.device) for each in (cells, lids, iris[0]))
    )
    return EyePainter(side, to_uint8(painted), torch.cat([lids, iris])[None] * detail)


def _painted(side: int, photo: Tensor, cells: Tensor, lids: Tensor, pupil: Tensor) -> Tensor:
    """Paint an open eye over the (1, 3, H, W) photo of a shut one, whose pixels lie at (H, W, 2) `cells`."""
    (x, y), opening = cells.unbind(2), Opening.at_columns(lids[None], cells[:1, :, 0])
    detail = len(cells) // HEIGHT
    top, bottom = (_smoothed(edge, 2 * detail) for edge in (opening.top, opening.bottom))
    above, below, between = top - y, y - bottom, smoothstep(opening.beside, 2.5, -4)
    inwards = (x - WIDTH / 2) / (EYE_WIDTH / 2) * (1 - 2 * side)  # 1 at the nose

    # The lashes that lay on the cheek give way to its skin.
    weights = smoothstep(below, 0, 4) * smoothstep(below, 16, 10) * (photo.mean(1, keepdim=True) + 1) ** 2 + 1e-6
    sums = _smoothed(torch.cat([photo * weights, weights], 1).sum(2, keepdim=True), 4 * detail)
    cheek = sums[:, :3] / sums[:, 3:]
    lower_lid = cheek * (0.84 + 0.12 * smoothstep(below, 1, 9))
    is_lash = smoothstep(photo.mean(1, keepdim=True) / (lower_lid.mean(1, keepdim=True) + 1), 1.05, 0.85)
    cover = smoothstep(below, -5, -2) * smoothstep(below, 12, 7) * smoothstep(opening.beside + 4 * inwards, 4, -5)
    skin = photo.lerp(lower_lid, cover * is_lash)
    skin = skin * (1 - 0.3 * between * smoothstep((above - 4.5).abs(), 2, 0))  # the lid's fold

    palette = _palette(
        photo.mean((2, 3), keepdim=True)[0], photo.amax(1).flatten().sort().values[photo[0, 0].numel() * 4 // 5]
    )
    palette = palette.maximum(0.4 * photo.amin((2, 3), keepdim=True))  # a hazy photo has no deep black
    ball = _eyeball(palette, cells - pupil, inwards)
    ball = ball * (1 - 0.6 * smoothstep(above, -6, 0.5)) * (1 - 0.2 * smoothstep(below, -2, 0))
    glint = smoothstep((cells - pupil + 2.2).norm(dim=2), 1.6, 0.4)
    ball = ball.lerp(palette[0] * 1.15, 0.85 * glint)
    eye = skin.lerp(ball, smoothstep(above.maximum(below).maximum(opening.beside), 0.5, -0.7))

    outer = smoothstep(inwards, 1.05, -0.3) * smoothstep(opening.beside, 2, -1)  # lashes thicken away from the nose
    upper = smoothstep(above, -1.2, 0) * smoothstep(above - 1.3 * outer, 1.6, 0) * (0.45 * between).maximum(0.9 * outer)
    lower = smoothstep((below - 1.3).abs(), 1.4, 0) * 0.3 * outer
    return eye.lerp(palette[3], upper.maximum(lower))


def _palette(skin: Tensor, brightness: Tensor) -> Tensor:
    """Return the eye's (4, 3, 1, 1) colours in the light of this skin. In a grey photo they are grey."""
    tint, palette = (skin + 1) / (skin.amax() + 1), to_device(_PALETTE, skin.device)
    palette = palette.mean(1, keepdim=True).lerp(palette, smoothstep(tint.amin(), 0.98, 0.85))
    return palette * tint**0.3 * (0.85 * brightness + 28)


def _eyeball(palette: Tensor, from_pupil: Tensor, inwards: Tensor) -> Tensor:
    white, corner, iris, black = palette
    radius, angle = from_pupil.norm(dim=2) / _IRIS, torch.atan2(from_pupil[..., 1], from_pupil[..., 0])
    white = white.lerp(corner, smoothstep(inwards, 0.66, 0.88) + 0.3 * smoothstep(inwards, -0.5, -1))
    fibres = 0.07 * (23 * angle).sin() + 0.07 * (37 * angle + 5 * radius).sin()
    # Light that enters from above falls on the iris's lower half.
    iris = iris * (0.85 + 0.3 * angle.sin() * radius + fibres) * (1 - 0.5 * smoothstep(radius, 0.7, 0.95))
    iris = iris.lerp(black, smoothstep(radius, 0.46, 0.34))
    return iris.lerp(white * (1 - 0.35 * inwards**2), smoothstep(radius, 0.9, 1.1))


def _smoothed(rows: Tensor, reach: int) -> Tensor:
    return functional.avg_pool2d(rows, (1, 2 * reach + 1), 1, (0, reach), count_include_pad=False)
