"""Takes off the receptor's hair, fills in what it hid, and lays on hair of a new shape."""

import torch
from torch import Tensor

from animator.ops.affine import invert, transform
from animator.ops.curves import interp, smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.remixing import backdrop, planes
from animator.remixing.aligned_donor import AlignedDonor
from animator.remixing.classes import Label
from animator.remixing.composite import Composite
from animator.remixing.head import ParsedHead
from animator.remixing.matted_layer import MattedLayer
from animator.remixing.parser_input import PIXELS_PER_SPAN
from animator.remixing.surfaces import BACKGROUND, FACE, NECK, SKIN

_CENTRE = torch.tensor([0, 0.35])
_ANGLES, _RADII = 129, torch.arange(0.0125, 4, 0.025)
_SCRAP = 0.1  # half the width of the smallest piece of hair that is kept, in eye spans
_EAR_AREA = 0.03 * PIXELS_PER_SPAN**2
_KEPT = [Label.EARS, Label.HAT, Label.EYES, Label.EYEBROWS, Label.GLASSES, Label.NOSE]


def colours_of(head: ParsedHead) -> Tensor:
    """(3, count): those that are surely the hair's, and not a ribbon's or the wall's."""
    colours = head.colours[:, (planes.distance_to(head.odds[Label.HAIR] < 0.6) > 0.03) & head.on_photo]
    if not colours.numel():
        return colours
    tints = (colours + 0.05) / (colours.mean(0) + 0.05)
    oddness = (tints - tints.median(1, keepdim=True)[0]).abs().sum(0)
    return colours[:, oddness <= oddness.quantile(0.75)]


def _without_scraps(opacity: Tensor) -> Tensor:
    """Small pieces that hang in the air were behind something in their own photo."""
    thick = planes.distance_to(opacity < 0.5) > _SCRAP
    return opacity * planes.dilate(planes.connected_to(opacity > 0.4, thick), 0.15, 0.3) if thick.any() else opacity


def donor_hair(head: ParsedHead, donor: AlignedDonor, layer: MattedLayer, under: Tensor) -> tuple[MattedLayer, Tensor]:
    """On the receptor's canvas, and its opacity. It goes on where something that was the donor's cut it off."""
    moved = donor.bring(layer)
    hiding = donor.share([Label.NECK, Label.CLOTHES]) * under[BACKGROUND] + donor.share([Label.EARRINGS])
    unknown = ~donor.known | (hiding + donor.share([Label.EARS]) * _needs_no_ear(head) > 0.3)
    mass = planes.extend_hair(moved.opacity > 0.5, unknown, _ragged(head.spans[0]))
    added = mass & unknown
    joined = planes.blur(mass, 0.025) * planes.dilate(added, 0.03, 0.08)
    return moved.extended(added), _without_scraps(moved.opacity.maximum(smoothstep(joined, 0.1, 0.9)))


def _ragged(x: Tensor) -> Tensor:
    """Locks of hair differ in length."""
    return 1 + 0.12 * (x * 17).sin() + 0.15 * (x * 41 + 1).sin() + 0.15 * (x * 67).sin()


def _needs_no_ear(head: ParsedHead) -> Tensor:
    """For each pixel's side: whether the receptor shows its own ear there, or has turned it away."""
    is_left, ears = head.spans[0] < 0, head.share([Label.EARS])
    return torch.where(is_left, (ears * is_left).sum(), (ears * ~is_left).sum()).gt(_EAR_AREA) | (
        head.spans[0].sign() * head.frontal.angles[0] < -0.2
    )


def reshape_hair(head: ParsedHead, layer: MattedLayer, opacity: Tensor, shape: Tensor) -> tuple[MattedLayer, Tensor]:
    """Combed out or drawn in to fill the area in which `shape`, a depth, is positive."""
    to = _combed(head, opacity, (shape > 0).float())
    moved, own = layer.moved(to), planes.read(opacity, to)
    # Its own soft edge is kept where that lands near the new one.
    result = _without_scraps(own.clamp(smoothstep(shape, -0.01, 0.07), smoothstep(shape, -0.1, -0.01)))
    return moved.extended((result > 0.5) & (moved.opacity < 0.5)), result


def _combed(head: ParsedHead, old: Tensor, new: Tensor) -> Tensor:
    """For each canvas pixel, where to take hair from. Along each ray from the face, the old span fills the new."""
    angles = torch.linspace(-torch.pi, torch.pi, _ANGLES)  # from straight up
    rays = torch.stack([angles.sin(), -angles.cos()], 1)
    at = transform(invert(head.grid), _CENTRE + rays[:, None] * _RADII[:, None])
    on_canvas = ((at > 0) & (at < torch.tensor(old.shape[::-1]))).all(2)
    (old_middle, old_length), (new_middle, new_length) = (
        _spans(planes.read(each, at) * on_canvas) for each in (old, new)
    )

    x, y = head.spans - _CENTRE[:, None, None]
    angle, radius = torch.atan2(x, -y), x.hypot(y)
    old_reach, new_reach = (_reach(angles, length) for length in (old_length, new_length))
    shared = old_reach.abs().minimum(new_reach.abs()) * torch.tensor([-0.6, 0.6])
    knots = [torch.stack([reach[0] - 4, reach[0], *shared, reach[1], reach[1] + 4]) for reach in (new_reach, old_reach)]
    source = interp(angle, *knots)
    middle, length = (interp(angle, angles, each) for each in (new_middle, new_length))
    from_middle, from_length = (interp(source, angles, each) for each in (old_middle, old_length))
    within = (radius - middle).clamp(-length / 2, length / 2)
    radius = from_middle + within * (from_length + 0.02) / (length + 0.02) + (radius - middle - within)
    return transform(invert(head.grid), _CENTRE + torch.stack([source.sin(), -source.cos()], 2) * radius[..., None])


def _spans(unrolled: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the length of the hair along each ray."""
    sums = torch.stack([unrolled.sum(1), unrolled @ _RADII])
    near, far = (planes.blur(sums[:, None], sigma / PIXELS_PER_SPAN)[:, 0] for sigma in (1.2, 12))
    return (near[1] + 0.02 * far[1] + 1e-4) / (near[0] + 0.02 * far[0] + 1e-4), near[0] * (_RADII[1] - _RADII[0])


def _reach(angles: Tensor, lengths: Tensor) -> Tensor:
    """How far down the hair goes on each side, as two angles."""
    has = lengths > 0.08
    return torch.stack([(angles * has).min().clamp(max=-0.3), (angles * has).max().clamp(min=0.3)])


def replace_hair(
    head: ParsedHead, old: Tensor, under: Tensor, new: Composite, opacity: Tensor, donor: AlignedDonor | None
) -> tuple[Composite, Tensor, Tensor, Tensor]:
    """The composite, how much of the photo it covers, the new hair's opacity, and the surfaces' shares behind it."""
    hat = head.share([Label.HAT])
    if hat.sum() > 0.3 * PIXELS_PER_SPAN**2:  # it stays on, and hair shows only below it
        y, columns = head.spans[1], (hat > 0.5).any(0)[None].float()
        brim = planes.blur(push_pull_inpaint(torch.where(hat > 0.5, y, -3).amax(0)[None, None], columns), 0.05)[0]
        below = smoothstep(y - brim - 2 * planes.distance_to(columns > 0), -0.04, 0.02) * (1 - hat)
        new, opacity = new * below, opacity * below
    # Stray strands and the hair's shadow go with it.
    distance = planes.distance_to(old > 0.15) * (
        1 + under[SKIN] * 1.4 * smoothstep(head.spans[1], -0.2, 0.4) + under[NECK]
    )
    removed = smoothstep(distance, planes.REACH - 0.03, 0.08) * smoothstep(
        planes.distance_to(head.area(_KEPT)), 0, 0.03
    )
    removed = removed.maximum(smoothstep(old, 0.1, 0.5))
    if donor is not None:  # its forehead comes with the hair, and so does an ear that the receptor lacks
        forehead = donor.share(FACE[:-1]) * smoothstep(head.spans[1], 0.3, 0)
        lent = forehead + donor.share([Label.EARS, Label.SKIN]) * ~_needs_no_ear(head) * smoothstep(
            head.spans[1], 0.85, 0.65
        )
        under = under.lerp(
            torch.eye(len(under))[SKIN, :, None, None], smoothstep(lent, 0.3, 0.7) * removed * (1 - under[NECK])
        )
        # No skin shows past the donor's own outline.
        outside = (
            donor.share([Label.BACKGROUND])
            * smoothstep(old, 0.1, 0.5)
            * under[SKIN]
            * smoothstep(head.oval_depth, 0, -0.03)
        )
        under = under + outside * (torch.eye(len(under))[BACKGROUND] - torch.eye(len(under))[SKIN])[:, None, None]
    filling = removed * (1 - opacity)
    behind = backdrop.fill_uncovered(head, under, removed, filling, donor) * filling
    return behind + new, filling + opacity, opacity, under
