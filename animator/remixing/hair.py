"""Takes off the receptor's hair, fills in what it hid, and lays on hair of a new shape."""

import torch
from torch import Tensor

from animator.ops.affine import invert, transform
from animator.ops.curves import interp, smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.regions import connected_to
from animator.remixing import backdrop, planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import Label
from animator.remixing.composite import Composite
from animator.remixing.head import ParsedHead
from animator.remixing.matted_layer import MattedLayer
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.surfaces import BACKGROUND, FACE, NECK, SKIN

_CENTRE = torch.tensor([0, 0.35])  # of the polar grid on which hair is reshaped, in eye spans
_ANGLES, _RADII = 129, torch.arange(0.0125, 4, 0.025)
_ISLAND_RADIUS = 0.1  # half the width of the smallest piece of hair that is kept, in eye spans
_EAR_AREA, _HAT_AREA = 0.03 * PIXELS_PER_SPAN**2, 0.3 * PIXELS_PER_SPAN**2  # pixels from which each counts as shown
_KEPT = [Label.EARS, Label.HAT, Label.EYES, Label.EYEBROWS, Label.GLASSES, Label.NOSE]


def colours_of(head: ParsedHead) -> Tensor:
    """Return the (3, count) colours of pixels that are surely hair, and not a ribbon or the wall."""
    colours = head.colours[:, (planes.distance_to(head.probabilities[Label.HAIR] < 0.6) > 0.03) & head.on_photo]
    if not colours.numel():
        return colours
    tints = (colours + 0.05) / (colours.mean(0) + 0.05)
    deviation = (tints - tints.median(1, keepdim=True)[0]).abs().sum(0)
    return colours[:, deviation <= deviation.quantile(0.75)]


def _remove_islands(opacity: Tensor) -> Tensor:
    """Remove small detached pieces of hair, which were behind something in their own photo."""
    thick = planes.distance_to(opacity < 0.5) > _ISLAND_RADIUS
    return opacity * planes.dilate(connected_to(opacity > 0.4, thick), 0.15, 0.3) if thick.any() else opacity


def donor_hair(head: ParsedHead, donor: AlignedDonor, layer: MattedLayer, under: Tensor) -> tuple[MattedLayer, Tensor]:
    """Return the donor's hair on the receptor's canvas and its opacity, extended where it was hidden or cut off."""
    moved = donor.warp_layer(layer)
    hiding = donor.probability([Label.NECK, Label.CLOTHES]) * under[BACKGROUND] + donor.probability([Label.EARRINGS])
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


def replace_hair(
    head: ParsedHead, old: Tensor, under: Tensor, new: Composite, opacity: Tensor, donor: AlignedDonor | None
) -> tuple[Composite, Tensor, Tensor, Tensor]:
    """Return the composite, its coverage of the photo, the new hair's opacity, and the surface weights behind it."""
    hat, y, one_hot = head.probability([Label.HAT]), head.spans[1], torch.eye(len(under))[..., None, None]
    if hat.sum() > _HAT_AREA:  # it stays on, and hair shows only below it
        columns = (hat > 0.5).any(0)[None].float()
        brim = planes.blur(push_pull_inpaint(torch.where(hat > 0.5, y, -3).amax(0)[None, None], columns), 0.05)[0]
        below = smoothstep(y - brim - 2 * planes.distance_to(columns > 0), -0.04, 0.02) * (1 - hat)
        new, opacity = new * below, opacity * below
    # Stray strands and the hair's shadow go with it.
    distance = planes.distance_to(old > 0.15) * (1 + under[SKIN] * 1.4 * smoothstep(y, -0.2, 0.4) + under[NECK])
    editable, was_hair = smoothstep(planes.distance_to(head.area(_KEPT)), 0, 0.03), smoothstep(old, 0.1, 0.5)
    removed = (smoothstep(distance, planes.REACH - 0.03, 0.08) * editable).maximum(was_hair)
    if donor is not None:  # its forehead comes with the hair, and so does an ear that the receptor lacks
        forehead = donor.probability(FACE[:-1]) * smoothstep(y, 0.3, 0)
        ear = donor.probability([Label.EARS, Label.SKIN]) * ~_needs_no_ear(head) * smoothstep(y, 0.85, 0.65)
        under = under.lerp(one_hot[SKIN], smoothstep(forehead + ear, 0.3, 0.7) * removed * (1 - under[NECK]))
        # No skin shows past the donor's own outline.
        outside = (
            donor.probability([Label.BACKGROUND]) * was_hair * under[SKIN] * smoothstep(head.oval_distance, 0, -0.03)
        )
        under = under + outside * (one_hot[BACKGROUND] - one_hot[SKIN])
    filling = removed * (1 - opacity)
    behind = backdrop.fill_uncovered(head, under, removed, filling, donor) * filling
    return behind + new, filling + opacity, opacity, under
