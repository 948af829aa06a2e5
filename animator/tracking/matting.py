"""The person's alpha matte: the segmenter's rough mask, refined by the matte network at two sizes."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from animator.face.topology import EYE_CORNERS
from animator.models.matte import MULTIPLE, MatteNetwork, load_matte_network, opacity_of
from animator.ops.regions import connected_to
from animator.ops.sampling import resize, sample
from animator.ops.tensors import to_uint8
from animator.ops.unmixing import foreground_share, nearby_colours
from animator.tracking.segmentation import SEGMENTATION_SIZE, eye_spans, rough_mask

_UNSURE_PIXELS = 4  # how far a mask's edge may be from the true one
_DEEPEST_CUT = 7  # pixels into the mask, in each pass
_LEAST_DOUBT, _SUREST = 1e-4, 6.0  # a mask's logits are cut off at that probability, and divided by this
_LEAST_SPAN, _LARGEST_FIRST = 36, 512  # pixels: an eye span in the first pass, and that pass's longer side
_SECOND_ZOOM = 1.5, 2.0  # the least and the most that the second pass is larger by
_SURE_FACE = 0.85  # so much of a face's outline is the person, whatever the segmenter makes of a statue or a drawing
_RULED_OUT = 0.05  # the segmenter's probability of a person
_LEAST_BODY, _SPECK = 8, 0.1  # times the area of its face, and of all that looks like people
_SETTLED = 6.0  # no finer detail changes the opacity of a pixel whose logit is further from 0


def matte_planes(colours: Tensor, mask: Tensor) -> Tensor:
    """Return the network's (CHANNELS, H, W) input, for (3, H, W) colours and an (H, W) mask, both from 0 to 1."""
    front, back = nearby_colours(colours, mask, _UNSURE_PIXELS)
    share, sureness = foreground_share(colours, front, back, mask), mask.logit(_LEAST_DOUBT) / _SUREST
    plain = torch.cat([colours, share[None], mask[None]])
    return torch.cat([plain * 2 - 1, sureness[None], (front - colours) * 2, (back - colours) * 2])


def run_network(planes: Tensor, network: MatteNetwork) -> tuple[Tensor, Tensor]:
    """Return (H, W) logits and their (3, H, W) slopes on the CPU, for `matte_planes` of any size."""
    height, width = planes.shape[1:]
    padded = functional.pad(planes[None], (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate")
    logits, slopes = network(padded.to(network.answer.weight.device, memory_format=torch.channels_last))
    return logits[0, 0, :height, :width].cpu(), slopes[0, :, :height, :width].cpu()


def refine_mask(colours: Tensor, mask: Tensor, device: torch.device) -> Tensor:
    """Return the (H, W) opacity of the people in (3, H, W) colours, from a rough mask of them."""
    return opacity_of(_refined(colours, mask, device)[0])


def _refined(colours: Tensor, mask: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the network's logits and slopes. It may not cut deep, or it takes a tie in the wall's colour for a gap."""
    logits, slopes = run_network(matte_planes(colours, mask), load_matte_network(device))
    depth = torch.from_numpy(cv2.distanceTransform((mask > 0.5).byte().numpy(), cv2.DIST_L2, 3))
    return logits.maximum(2 * (depth - _DEEPEST_CUT).clamp(max=_SETTLED)), slopes


def coarse_matte(picture: Tensor, faces: Tensor, device: torch.device) -> Tensor:
    """Return the opacity of the people with these (count, 478, 3) faces, as a quick, small plane over the picture."""
    return _upright(partial(_first_pass, device=device, thorough=False), picture, faces)


def cut_out(picture: Tensor, faces: Tensor, device: torch.device) -> Tensor:
    """Return the people with these (count, 478, 3) faces as uint8 (H, W, 4), free of the old background's colours."""
    if picture.shape[2] == 4:
        return picture
    return _upright(partial(_second_pass, device=device), picture, faces).contiguous()


def face_hulls(faces: Tensor, size: tuple[int, ...], scale: float) -> Tensor:
    """Return a boolean plane of `size` that holds the outline of each of (count, 478, 2) faces, scaled about itself."""
    hulls = np.zeros(size, np.uint8)
    for face in faces:
        cv2.fillConvexPoly(hulls, cv2.convexHull(face.mean(0).lerp(face, scale).round().int().numpy()), 1)
    return torch.from_numpy(hulls) > 0


def _upright(work: Callable[[Tensor, Tensor], Tensor], picture: Tensor, faces: Tensor) -> Tensor:
    """Do `work` on the picture turned by quarters until its people stand, as the networks know no others."""
    across = (faces[:, EYE_CORNERS[1], :2] - faces[:, EYE_CORNERS[0], :2]).sum(0)
    if across[0] >= across[1].abs():
        return work(picture[..., :3].contiguous(), faces)
    turned = torch.stack([faces[..., 1], picture.shape[1] - faces[..., 0], faces[..., 2]], -1)
    return _upright(work, picture.rot90(), turned).rot90(-1)


def _colours_at(picture: Tensor, longer_side: float) -> Tensor:
    height, width = (max(round(each * longer_side / max(picture.shape[:2])), 1) for each in picture.shape[:2])
    return resize(picture, width, height).permute(2, 0, 1).contiguous() / 255


def _stretched(plane: Tensor, size: torch.Size) -> Tensor:
    return functional.interpolate(plane[None, None], size, mode="bilinear")[0, 0]


def _first_pass(picture: Tensor, faces: Tensor, device: torch.device, *, thorough: bool) -> Tensor:
    side = max(picture.shape[:2])
    wanted = side * _LEAST_SPAN / float(eye_spans(faces).max()) if len(faces) else 0
    colours = _colours_at(picture, min(max(wanted, SEGMENTATION_SIZE), _LARGEST_FIRST))
    size = colours.shape[1], colours.shape[2]
    mask, faces = rough_mask(picture, faces, size, device, thorough=thorough), faces * (max(size) / side)
    sure = torch.zeros(size, dtype=torch.bool)
    for face in faces:
        # A profile's landmarks reach far past its nose, so a segmenter that sees the face may rule out some of it.
        hull = face_hulls(face[None, :, :2], size, _SURE_FACE)
        sure |= hull & (mask > _RULED_OUT) if mask[hull].mean() > 0.5 else hull
    opacity = refine_mask(colours, mask.maximum(sure), device)
    if not len(faces):
        return opacity
    # What touches no one is background. But a speck with no body is a false face, and must not cost the real person.
    people = connected_to(solid := (opacity > 0.5) | sure, sure)
    is_speck = people.sum() < min(_LEAST_BODY * int(sure.sum()), _SPECK * int(solid.sum()))
    people = (solid if is_speck else people).float()
    return (opacity * functional.max_pool2d(people[None], 2 * _UNSURE_PIXELS + 1, 1, _UNSURE_PIXELS)[0]).maximum(sure)


def _second_pass(picture: Tensor, faces: Tensor, device: torch.device) -> Tensor:
    mask, (height, width) = _first_pass(picture, faces, device, thorough=True), picture.shape[:2]
    least, most = (zoom * max(mask.shape) for zoom in _SECOND_ZOOM)
    colours = _colours_at(picture, min(max(height, width, least), most))
    logits, slopes = _refined(colours, _stretched(mask, colours.shape[1:]), device)
    front, back = nearby_colours(colours, opacity_of(logits), 0)

    # Only the pixels of the edge are worked out at the photo's size, where its own detail moves their logits.
    logits = _stretched(logits, picture.shape[:2])
    rows, columns = (logits.abs() < _SETTLED).nonzero().T
    places = (torch.stack([columns, rows], 1) + 0.5) * torch.tensor(
        [colours.shape[2] / width, colours.shape[1] / height]
    )
    known = sample(torch.cat([colours, slopes, front, back])[None], places[None, None])[0, :, 0]
    (blurred, slopes, near, behind), seen = known.split(3), picture[rows, columns].T / 255
    opacity = opacity_of(logits[rows, columns] + (slopes * 2 * (seen - blurred)).sum(0))
    # Blur fusion (Forte and Pitié, 2021): what the two nearby colours leave unexplained is shared out by opacity.
    own = near + opacity * (seen - behind.lerp(near, opacity))
    solid, around = (logits > 0)[..., None], resize(to_uint8(front[None] * 255)[0], width, height)
    result = torch.cat([torch.where(solid, picture, around), solid.byte() * 255], 2)
    result[rows, columns] = to_uint8(torch.cat([own, opacity[None]])[None, :, None] * 255)[0, 0]
    return result
