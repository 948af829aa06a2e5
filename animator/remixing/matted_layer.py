"""Hair or clothes, cut out of a photo with their soft edges, to be moved and laid on another."""

from dataclasses import dataclass, replace

import cv2
import torch
from torch import Tensor

from animator.ops.curves import smoothstep, soft_clamp
from animator.ops.inpainting import push_pull_inpaint
from animator.ops.sampling import crop
from animator.remixing import planes
from animator.remixing.composite import Composite, WarpedLayer
from animator.remixing.head import ParsedHead

_QUANTILES = torch.tensor([0.07, 0.5, 0.93])
_SAMPLES = 2000  # the most colours that a table takes its hues from
_BLACK = 0.08  # added to grey levels, so that noise in the dark is not taken for strands
_FREE_GAIN = 0.5  # the logarithm of the most brightening that is made in full


@dataclass(frozen=True)
class MattedLayer:
    """A picture's hair or clothes, with an alpha matte and foreground and background colours on the canvas."""

    picture: Tensor
    places: Tensor  # (h, w, 2) in that picture
    opacity: Tensor
    tone: Tensor  # (3, h, w): the part's colour, carried on smoothly past its edge
    behind: Tensor  # and the same for what shows through it

    def moved(self, to: Tensor) -> "MattedLayer":
        """Return the layer resampled at `to`, the (h, w, 2) position of each new pixel on the old canvas."""
        places = planes.sample_at(self.places.permute(2, 0, 1), to).permute(1, 2, 0)
        maps = (planes.sample_at(each, to) for each in (self.opacity, self.tone, self.behind))
        return MattedLayer(self.picture, places, *maps)

    def composite(self, opacity: Tensor) -> Composite:
        """Return the layer as an edit at this (h, w) opacity. Where its own is lower, its tone makes up the rest."""
        own = smoothstep(self.opacity, 0.1, 0.8) * (opacity / self.opacity.clamp(min=1e-3)).clamp(max=1)
        paint = (opacity - own * self.opacity) * self.tone - own * (1 - self.opacity) * self.behind
        return Composite(paint, [WarpedLayer(self.picture, self.places, own)])

    def extended(self, into: Tensor) -> "MattedLayer":
        """Return the layer with its texture mirrored into the boolean area `into`."""
        solid = planes.distance_to(self.opacity < 0.7) > 0.02
        if not (into.any() and solid.any()):
            return self
        beyond = self.moved(planes.mirror_coordinates(solid))
        used = planes.dilate(into, 0.04, 0.05) * ~solid > 0.5
        places = torch.where(used[..., None], beyond.places, self.places)
        opacity, behind = torch.where(used, beyond.opacity, self.opacity), torch.where(used, beyond.behind, self.behind)
        return replace(self, places=places, opacity=opacity, behind=behind)


def extract_layer(head: ParsedHead, opacity: Tensor, colouring: Tensor | None = None) -> MattedLayer:
    """Cut a layer out of a head by its (h, w) opacity, recoloured by a `colour_lookup_table` if one is given."""
    picture, colours = head.picture, head.colours
    if colouring is not None:
        grey = cv2.cvtColor(picture.numpy(), cv2.COLOR_RGB2GRAY)
        picture = torch.from_numpy(cv2.applyColorMap(grey, colouring.numpy()[:, None]))
        colours = crop(picture[None], head.view[None], *opacity.shape)[0].contiguous()
    sure = (smoothstep(opacity, *limits) * head.on_photo for limits in ((0.8, 1), (0.2, 0)))
    return MattedLayer(picture, head.places, opacity, *(push_pull_inpaint(colours, each) for each in sure))


def colour_lookup_table(given: Tensor, wanted: Tensor) -> Tensor:
    """Return a (256, 3) uint8 table, by grey level, that recolours one (3, count) sample of colours as another."""
    luma = torch.tensor([0.299, 0.587, 0.114])
    theirs, ours = (((luma @ each).quantile(_QUANTILES) + _BLACK).log() for each in (given, wanted))
    # One gamma curve, as any kink would show as blotches. Black hair has too little in it to be made very fair.
    gain = ours[1] - theirs[1]
    gain = gain.minimum(gain * 0.6 + 0.4 * _FREE_GAIN)
    gamma = ((ours[2] - ours[0]) / (theirs[2] - theirs[0] + 0.05)).clamp(min=0.7, max=(1 - float(gain)) / 2 + 1)
    light = (theirs[1] + gain + gamma * ((torch.linspace(0, 1, 256) + _BLACK).log() - theirs[1])).exp() - _BLACK
    light = soft_clamp(light.clamp(min=0), ours[2].exp() - _BLACK, ours[2].exp() + 0.02)
    stride = len(wanted.T) // _SAMPLES + 1
    near = (-(((luma @ wanted)[None, ::stride] - light[:, None]) / 0.06).square() / 2).softmax(1)
    colours = near @ wanted.T[::stride] + 0.01
    return (colours * (light / (colours @ luma))[:, None] * 255).round().clamp(0, 255).byte()
