"""Folds and shading that come and go, as a gain on the photo's own pixels, so that pores and brush strokes survive."""

from copy import copy
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.batches import POINT_COUNT
from animator.core.state import PosedShape
from animator.face import atlas
from animator.face.fit import FaceFit
from animator.face.topology import MESH_POINT_COUNT
from animator.models.skin import BLACK, SIZE, SkinNetwork, blurred, familiar, log_brightness
from animator.ops.affine import pixel_centres
from animator.ops.compositing import Rect, masked_blur, multiply_by_gains
from animator.ops.cores import map_frames
from animator.ops.curves import smoothstep
from animator.ops.drawing import step
from animator.ops.filters import box_blur, dilated
from animator.ops.palette import Palette
from animator.ops.sampling import sample
from animator.ops.tensors import channels_last, frames_at_once, to_device

_CREASE_REACH, _FINER_THAN_ATLAS = 0.012, 90  # in eye spans; an eye span in pixels
_MOST_TINT = 0.22  # of a fold's darkening, by which one colour may differ from the others
_FEWEST_FRAMES, _MOST_FRAMES = 8, 32  # of a video, for which one frame's maps are used
_NEW_EXPRESSION = 2.5  # the length of a usual change of state
_SHEEN = 0.1  # the share of the way to white by which skin may become lighter than the skin around it
_ROOM_ON_FEATURES = 0.08  # by which lips and lids may lighten; the eyes' painter has moved the dark lashes already


class SkinPainter:
    """Shades warped frames with the folds and lines of each expression."""

    def __init__(
        self, network: SkinNetwork, flat: Tensor, face: FaceFit, covered: Tensor | float, device: torch.device
    ) -> None:
        """`flat` is the source's (1, 3, SIZE, SIZE) atlas, from 0 to 1. What is `covered` there does not change."""
        bare = _bare(flat[0])
        self._network = network
        learned, colours = network.maps(channels_last(flat), atlas.inside(atlas.BROAD_FADE))
        on_forehead = smoothstep(pixel_centres(SIZE, SIZE)[..., 1], SIZE * 0.2, SIZE * 0.12)
        learned = learned * atlas.shading_mask() * (1 - covered) * (1 - on_forehead * (1 - 0.5 * bare))
        self._maps = learned[0].flatten(1).to(device)
        self._darkest, self._room = float(network.limits[0]), _room_to_lighten(flat[0], bare).to(device)
        self._most_lightening = self._room.mean(2, keepdim=True)
        grey = log_brightness(flat).mean(1)
        self._relief = (grey - blurred(grey, 3)).to(device)
        self._bare = (bare.sqrt() * (1 - covered)).to(device)
        colourfulness = Palette(flat[..., SIZE // 2 : -SIZE // 6, SIZE // 4 : -SIZE // 4]).colourfulness
        tints = ((colours[0] - 1) / 2).clamp(-_MOST_TINT, _MOST_TINT) * colourfulness * atlas.outside_lids()
        self._colours, self._flat = 1 + tints.permute(1, 2, 0).contiguous().to(device), atlas.flat_vertices().to(device)
        span = float(face.head.scale)
        self._reach = round(span * _CREASE_REACH) if span > _FINER_THAN_ATLAS else 0
        if self._reach:
            creases = dilated(-_ridges(log_brightness(flat).mean(1, keepdim=True)), 3)
            cheeks = functional.avg_pool2d(atlas.cheeks_mask()[None], 2)
            self._ridges = (_ridges(learned) * cheeks * smoothstep(creases, 0.02, 0.05))[0].flatten(1).to(device)
        self._state = self._first_state = atlas.skin_states(face)
        self._age = 0

    def frames_suited(self, faces: FaceFit) -> int:
        """Return how many of a video's next frames can use these maps, before the face has changed too much."""
        is_changed = (atlas.skin_states(faces) - self._first_state).norm(dim=1) > _NEW_EXPRESSION
        ages = self._age + torch.arange(len(is_changed))
        return int((ages < torch.where(is_changed, _FEWEST_FRAMES, _MOST_FRAMES)).cumprod(0).sum())

    def next_frames(self, faces: FaceFit) -> Self:
        """Return a copy with the same maps, for a video's next frames."""
        painter = copy(self)
        painter._state, painter._age = atlas.skin_states(faces), self._age + len(faces.head)
        return painter

    def slid(self, face: FaceFit) -> PosedShape:
        """Return where the skin goes, as landmarks slip over it when the face moves."""
        flat = atlas.flat_vertices()[None, None]
        slides = self._network.slides(self._state, atlas.skin_states(face))
        at_vertices = sample(slides, flat.expand(len(slides), -1, -1, -1) * slides.shape[-1] / SIZE)
        at_vertices = (at_vertices * sample(atlas.skin_mask()[None, None], flat))[:, :, 0].mT
        offsets = functional.pad(-at_vertices * atlas.pixel_size(), (0, 1, 0, POINT_COUNT - MESH_POINT_COUNT))
        return replace(face.head, shape=face.head.shape + offsets)

    def draw(self, frames: Tensor, face: FaceFit, vertices: Tensor, folds: Tensor) -> None:
        """Shade frames in which the face's mesh was drawn at `vertices`. `folds` are as in `FaceState`."""
        shares = self._network.shares(self._state, familiar(self._state, atlas.skin_states(face)))
        windows = Rect.around_meshes(vertices, face.head.points, frames)
        self._paint(frames, vertices, shares, folds if folds.any() else None, *windows)

    @step
    def _paint(self, frames: Tensor, vertices: Tensor, shares: Tensor, folds: Tensor | None, *windows: Rect) -> None:
        shares = to_device(shares, frames.device)
        change = (shares @ self._maps).view(-1, SIZE, SIZE)
        if folds is not None:
            change = change + self._lacking(to_device(folds, frames.device), change)
        # A fold that is lightened away leaves its crease, which is too fine for the atlas.
        creases = shares @ self._ridges if self._reach else change[:, :0]
        count = frames_at_once(frames)
        map_frames(self._shade, windows, *(each.split(count) for each in (frames, vertices, change, creases)))

    def _shade(self, window: Rect, frames: Tensor, vertices: Tensor, change: Tensor, creases: Tensor) -> None:
        places = atlas.rasterise_face_values(window.from_corner(vertices), self._flat, window.height, window.width)[0]
        multiply_by_gains(window.of(frames), self._gains(change[..., None]), places)
        if self._reach:
            amounts = smoothstep(creases.view(-1, SIZE // 2, SIZE // 2), 0.012, 0.045)
            masked_blur(window.of(frames), amounts, places / 2, self._reach)

    def _lacking(self, folds: Tensor, change: Tensor) -> Tensor:
        """Return the driver's folds, less the depth that the face has there already, and only on bare skin."""
        return (folds - (change + self._relief).clamp(max=0).maximum(folds.clamp(max=0))) * self._bare

    def _gains(self, change: Tensor) -> Tensor:
        """Return each colour's gain. A new fold is tinted, and one that goes takes the colour of the skin around it."""
        lightened = (change / self._most_lightening).clamp_(0, 1)
        return (change.clamp(self._darkest, 0) * self._colours).addcmul_(lightened, self._room).exp_()


def _room_to_lighten(flat: Tensor, bare: Tensor) -> Tensor:
    """Return (SIZE, SIZE, 3): by how much each colour's logarithm can rise before the place is a pale patch."""
    light = log_brightness(flat)
    coarse, weights = (functional.avg_pool2d(each, 4) for each in (light, atlas.folds_mask() * bare[None] + 1e-6))
    for _ in range(2):  # the second time, shadows hardly count
        around = blurred(coarse * weights, 2) / blurred(weights, 2)
        weights = weights * ((coarse - around).mean(0) * 5).clamp(-3, 0.5).exp()
    around = around.exp().lerp(torch.tensor(1 + BLACK), _SHEEN).log()
    room = functional.interpolate(around[None], SIZE, mode="bilinear")[0] - box_blur(light, 3, 3, black_outside=True)
    room = torch.tensor(_ROOM_ON_FEATURES).lerp(room.clamp(min=0.01), atlas.around_lips() * atlas.outside_lids())
    return room.permute(1, 2, 0).contiguous()


def _ridges(planes: Tensor) -> Tensor:
    """At half the size."""
    halved = functional.avg_pool2d(planes, 2)
    return halved - box_blur(halved, 5, 5, black_outside=True)


def _bare(flat: Tensor) -> Tensor:
    """(SIZE, SIZE): where the colour is that of the nose and cheeks, and not a fringe's or a hat's."""
    light = log_brightness(box_blur(flat, 5, 5, black_outside=True))
    usual = light[:, SIZE * 3 // 8 : SIZE * 5 // 8, SIZE // 4 : -SIZE // 4].flatten(1).median(1).values
    difference = light - usual[:, None, None]
    hue = (difference - difference.mean(0)).square().sum(0).sqrt()
    return smoothstep(difference.mean(0), -0.7, -0.3) * smoothstep(hue, 0.3, 0.15)
