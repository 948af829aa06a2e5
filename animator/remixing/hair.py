"""Gives hair its new shape: a donor's, fitted to the receptor, or the receptor's own, combed."""

import cv2
import torch
from torch import Tensor

from animator.ops.affine import invert, transform
from animator.ops.curves import interp, smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.regions import connected_to
from animator.ops.tensors import to_uint8
from animator.ops.unmixing import foreground_share
from animator.remixing import planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import Label
from animator.remixing.head import ParsedHead
from animator.remixing.matted_layer import MattedLayer
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.surfaces import BACKGROUND, nearest_surfaces, seen_surfaces

_CENTRE = torch.tensor([0, 0.35])  # of the polar grid on which hair is reshaped, in eye spans
_ANGLES, _RADII = 129, torch.arange(0.0125, 4, 0.025)
_ISLAND_RADIUS = 0.1  # half the width of the smallest piece of hair that is kept, in eye spans
_EAR_AREA, _HAT_AREA = 0.03 * PIXELS_PER_SPAN**2, 0.3 * PIXELS_PER_SPAN**2  # pixels from which each counts as shown
_STRAY, _STRAND_WIDTH, _STRAND_CONTRAST = 0.6, 9, 6  # eye spans from the hair; pixels; levels of 255


def colours_of(head: ParsedHead) -> Tensor:
    """Return the (3, count) colours of pixels that are surely hair, and not a ribbon or the wall."""
    colours = head.colours[:, (planes.distance_to(head.probabilities[Label.HAIR] < 0.6) > 0.03) & head.on_photo]
    if not colours.numel():
        return colours
    tints = (colours + 0.05) / (colours.mean(0) + 0.05)
    deviation = (tints - tints.median(1, keepdim=True)[0]).abs().sum(0)
    return colours[:, deviation <= deviation.quantile(0.75)]


def with_gaps(head: ParsedHead) -> Tensor:
    """Return the hair's matte, opened where a plain wall of another colour shows between loose strands."""
    hair, colours, is_wall = head.hair, head.colours, head.probability([Label.BACKGROUND]) > 0.5
    distance = planes.distance_to(hair > 0.5)
    wall, solid = is_wall & (distance > 0.08) & (distance < 0.4), hair > 0.9
    if not (wall.any() and solid.any()):
        return hair
    back, front = push_pull_inpaint(colours, wall.float()), colours[:, solid].median(1)[0][:, None, None]
    unevenness = (colours - planes.blur(back, 0.15))[:, wall].abs().mean()
    is_telling = smoothstep((front - back).norm(dim=0), 0.3, 0.5) * smoothstep(unevenness, 0.03, 0.015)
    # Over the skull, what has the wall's colour is a highlight.
    is_loose = planes.dilate(is_wall, 0.03, 0.1).maximum(smoothstep(head.spans[1], 0, 0.3))
    return hair * (1 - is_telling * is_loose * smoothstep(foreground_share(colours, front, back, hair), 0.8, 0.05))


def _remove_islands(opacity: Tensor) -> Tensor:
    """Remove small detached pieces of hair, which were behind something in their own photo."""
    thick = planes.distance_to(opacity < 0.5) > _ISLAND_RADIUS
    return opacity * planes.dilate(connected_to(opacity > 0.4, thick), 0.15, 0.3) if thick.any() else opacity


def donor_hair(head: ParsedHead, donor: AlignedDonor, layer: MattedLayer) -> tuple[MattedLayer, Tensor]:
    """Return the donor's hair on the receptor's canvas and its opacity, extended where it was hidden or cut off."""
    moved, under = donor.warp_layer(layer), nearest_surfaces(seen_surfaces(head.probabilities), head.hair)
    hiding = donor.probability([Label.NECK, Label.CLOTHES]) * under[BACKGROUND] + donor.probability(
        [Label.EARRINGS, Label.HAT]
    )
    unknown = ~donor.known | (hiding + donor.probability([Label.EARS]) * _needs_no_ear(head) > 0.3)
    mass = planes.extend_hair(moved.opacity > 0.5, unknown, _length_jitter(head.spans[0]))
    added = mass & unknown
    joined = planes.blur(mass, 0.025) * planes.dilate(added, 0.03, 0.08)
    return moved.extended(added), _remove_islands(moved.opacity.maximum(smoothstep(joined, 0.1, 0.9)))


def _length_jitter(x: Tensor) -> Tensor:
    """Return a factor near 1 for each column, so that locks of hair differ in length."""
    return 1 + 0.12 * (x * 17).sin() + 0.15 * (x * 41 + 1).sin() + 0.15 * (x * 67).sin()


def _needs_no_ear(head: ParsedHead) -> Tensor:
    """Return, for each pixel, whether the receptor shows its own ear on that side or has turned it away."""
    is_left, ears = head.spans[0] < 0, head.probability([Label.EARS])
    is_turned_away = head.spans[0].sign() * head.frontal.angles[0] < -0.2
    return torch.where(is_left, (ears * is_left).sum(), (ears * ~is_left).sum()).gt(_EAR_AREA) | is_turned_away


def reshape_hair(head: ParsedHead, layer: MattedLayer, opacity: Tensor, shape: Tensor) -> tuple[MattedLayer, Tensor]:
    """Return the hair warped to fill the area where the signed distance `shape` is positive, and its opacity."""
    to = _polar_warp(head, opacity, (shape > 0).float())
    moved, own = layer.moved(to), planes.sample_at(opacity, to)
    # Its own soft edge is kept where that lands near the new one.
    result = _remove_islands(own.clamp(smoothstep(shape, -0.01, 0.07), smoothstep(shape, -0.1, -0.01)))
    return moved.extended((result > 0.5) & (moved.opacity < 0.5)), result


def _polar_warp(head: ParsedHead, old: Tensor, new: Tensor) -> Tensor:
    """Return (h, w, 2) canvas positions that stretch the old hair over the new, along each ray from the face."""
    angles = torch.linspace(-torch.pi, torch.pi, _ANGLES)  # from straight up
    rays = torch.stack([angles.sin(), -angles.cos()], 1)
    at = transform(invert(head.grid), _CENTRE + rays[:, None] * _RADII[:, None])
    on_canvas = ((at > 0) & (at < torch.tensor(old.shape[::-1]))).all(2)
    old_middle, old_length = _ray_extents(planes.sample_at(old, at) * on_canvas)
    new_middle, new_length = _ray_extents(planes.sample_at(new, at) * on_canvas)

    x, y = head.spans - _CENTRE[:, None, None]
    angle, radius = torch.atan2(x, -y), x.hypot(y)
    old_reach, new_reach = (_angular_extent(angles, length) for length in (old_length, new_length))
    shared = old_reach.abs().minimum(new_reach.abs()) * torch.tensor([-0.6, 0.6])
    knots = [torch.stack([reach[0] - 4, reach[0], *shared, reach[1], reach[1] + 4]) for reach in (new_reach, old_reach)]
    source = interp(angle, *knots)
    middle, length = (interp(angle, angles, each) for each in (new_middle, new_length))
    from_middle, from_length = (interp(source, angles, each) for each in (old_middle, old_length))
    within = (radius - middle).clamp(-length / 2, length / 2)
    radius = from_middle + within * (from_length + 0.02) / (length + 0.02) + (radius - middle - within)
    return transform(invert(head.grid), _CENTRE + torch.stack([source.sin(), -source.cos()], 2) * radius[..., None])


def _ray_extents(unrolled: Tensor) -> tuple[Tensor, Tensor]:
    """Return the middle and the length of the hair along each ray, in eye spans."""
    sums = torch.stack([unrolled.sum(1), unrolled @ _RADII])
    near, far = (planes.blur(sums[:, None], sigma / PIXELS_PER_SPAN)[:, 0] for sigma in (1.2, 12))
    return (near[1] + 0.02 * far[1] + 1e-4) / (near[0] + 0.02 * far[0] + 1e-4), near[0] * (_RADII[1] - _RADII[0])


def _angular_extent(angles: Tensor, lengths: Tensor) -> Tensor:
    """Return how far down the hair goes on each side, as two angles in radians from straight up."""
    has = lengths > 0.08
    return torch.stack([(angles * has).min().clamp(max=-0.3), (angles * has).max().clamp(min=0.3)])


def strays(head: ParsedHead) -> Tensor:
    """Return the (h, w) strands that fly past the hair's matte. They can be told only before a plain background."""
    colours = to_uint8(head.colours[None] * 255)[0].contiguous().numpy()
    is_thin = torch.from_numpy(cv2.absdiff(colours, cv2.medianBlur(colours, _STRAND_WIDTH))).amax(2) > _STRAND_CONTRAST
    distance, behind = planes.distance_to(head.hair > 0.15), planes.distance_to(~head.area([Label.BACKGROUND])) > 0.04
    is_plain = is_thin[behind & (distance > planes.REACH) & (distance < 1.5 * _STRAY)].float().mean() < 0.1
    strands = is_thin & behind & (distance < _STRAY) & is_plain
    return strands & connected_to((planes.distance_to(strands) < 0.05) | (distance < planes.REACH), distance == 0)


def below_hat(head: ParsedHead) -> Tensor | float:
    """Return where new hair may show. A hat stays on, so that is only below it."""
    hat, y = head.probability([Label.HAT]), head.spans[1]
    if hat.sum() < _HAT_AREA:
        return 1
    columns = (hat > 0.5).any(0)[None].float()
    brim = planes.blur(push_pull_inpaint(torch.where(hat > 0.5, y, -3).amax(0)[None, None], columns), 0.05)[0]
    return smoothstep(y - brim - 2 * planes.distance_to(columns > 0), -0.04, 0.02) * (1 - hat)
