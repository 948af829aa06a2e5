"""Hair or clothes, cut out of a photo with their soft edges, to be moved and laid on another."""

from dataclasses import dataclass, replace

import cv2
import torch
from torch import Tensor

from animator.ops.curves import interp, smoothstep
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.sampling import crop
from animator.remixing import planes
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.head import ParsedHead

_QUANTILES = torch.linspace(0.05, 0.9, 11)
_STEEPEST = 3.5  # of a recolouring; any more and a dark part's noise shows


@dataclass(frozen=True)
class MattedLayer:
    picture: Tensor
    places: Tensor  # (h, w, 2) in that picture
    opacity: Tensor
    tone: Tensor  # (3, h, w): the part's colour, carried on smoothly past its edge
    behind: Tensor  # and the same for what shows through it

    def moved(self, to: Tensor) -> "MattedLayer":
        """`to` is (h, w, 2): for each new pixel, a place on the old canvas."""
        places = planes.read(self.places.permute(2, 0, 1), to).permute(1, 2, 0)
        return MattedLayer(
            self.picture, places, *(planes.read(each, to) for each in (self.opacity, self.tone, self.behind))
        )

    def composite(self, opacity: Tensor) -> Composite:
        """At any opacity: where the layer has too little of its own, its tone makes up the rest."""
        own = smoothstep(self.opacity, 0.1, 0.8) * (opacity / self.opacity.clamp(min=1e-3)).clamp(max=1)
        paint = (opacity - own * self.opacity) * self.tone - own * (1 - self.opacity) * self.behind
        return Composite(paint, [WarpedLayer(self.picture, self.places, own)])

    def extended(self, into: Tensor) -> "MattedLayer":
        """With its texture carried on into an area that it lacks."""
        solid = planes.distance_to(self.opacity < 0.7) > 0.02
        if not (into.any() and solid.any()):
            return self
        beyond = self.moved(planes.mirror_coordinates(solid))
        used = planes.dilate(into, 0.04, 0.05) * ~solid > 0.5
        return replace(
            self,
            places=torch.where(used[..., None], beyond.places, self.places),
            opacity=torch.where(used, beyond.opacity, self.opacity),
            behind=torch.where(used, beyond.behind, self.behind),
        )


def extract_layer(head: ParsedHead, opacity: Tensor, colouring: Tensor | None = None) -> MattedLayer:
    picture, colours = head.picture, head.colours
    if colouring is not None:
        grey = cv2.cvtColor(picture.numpy(), cv2.COLOR_RGB2GRAY)
        picture = torch.from_numpy(cv2.applyColorMap(grey, colouring.numpy()[:, None]))
        colours = crop(picture[None], head.view[None], *opacity.shape)[0].contiguous()
    sure = (smoothstep(opacity, *limits) * head.on_photo for limits in ((0.8, 1), (0.2, 0)))
    return MattedLayer(picture, head.places, opacity, *(push_pull_inpaint(colours, each) for each in sure))


def colour_lookup_table(given: Tensor, wanted: Tensor) -> Tensor:
    """(256, 3) uint8: for each grey, the colour that turns one (3, count) sample of colours into another."""
    luma = torch.tensor([0.299, 0.587, 0.114])
    theirs, ours = (luma @ given).quantile(_QUANTILES), (luma @ wanted).quantile(_QUANTILES)
    middle = len(ours) // 2
    rises = ours.diff().clamp(
        theirs.diff() * 0.3, theirs.diff() * (ours[middle] / (theirs[middle] + 0.01)).clamp(1.4, _STEEPEST)
    )
    levels = torch.cat([torch.zeros(1), rises.cumsum(0)])
    # Black hair has too little in it to be made fair, and looks less flat if it is left a little dark.
    levels = (levels - levels[middle] + ours[middle].lerp(ours[0] + levels[middle], 0.6).minimum(ours[middle])).clamp(
        min=0.01
    )
    # Past the ends, light and shade go on at a gentler slope.
    greys = torch.cat([theirs[:1] - 1, theirs + torch.arange(len(theirs)) * 1e-4, theirs[-1:] + 1])
    levels = torch.cat([levels[:1] - 1, levels, levels[-1:] + 0.4])
    light = interp(torch.linspace(0, 1, 256), greys, levels)
    light = planes.blur(light[None], 0.04)[0].clamp(min=0)
    near = (-(((luma @ wanted)[None, :: len(wanted.T) // 2000 + 1] - light[:, None]) / 0.06).square() / 2).softmax(1)
    colours = near @ wanted.T[:: len(wanted.T) // 2000 + 1] + 0.01
    return (colours * (light / (colours @ luma))[:, None] * 255).round().clamp(0, 255).byte()
