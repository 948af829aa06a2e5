"""The result's frame around a picture: its new background, and any bars that pad it to an exact size."""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from animator.core.batches import Frames
from animator.sources.framing import Framing, resize_to_cover


class OutputFrame:
    """Places pictures of one width and height in the result. Bars are added last, so that no warp can bend them.

    Bars show the new background, or else are black, or clear if the picture has alpha.
    """

    def __init__(self, frame: Framing, picture_size: tuple[int, int]) -> None:
        self.size = frame.box if frame.box and frame.fit == "pad" else picture_size
        self._has_bars, self._given = self.size != picture_size, frame.read_background()
        width, height = picture_size
        # Someone who is cut out stands on the bottom edge, or their body would end in mid-air.
        left, top = (self.size[0] - width) // 2, (self.size[1] - height) // (2 if frame.background is None else 1)
        self._rows, self._columns = slice(top, top + height), slice(left, left + width)

    @functools.cached_property
    def _whole_background(self) -> Tensor | None:
        return None if self._given is None else resize_to_cover(self._given, *self.size)

    @functools.cached_property
    def background(self) -> Tensor | None:
        """The part of the new background that lies behind the picture, if there is one."""
        whole = self._whole_background
        return None if whole is None else whole[self._rows, self._columns].contiguous()

    def pad(self, pixels: Tensor) -> Tensor:
        """Return (..., H, W, channels) uint8 pictures on the CPU at the result's size."""
        if not self._has_bars:
            return pixels
        padded = torch.zeros(*pixels.shape[:-3], *self.size[::-1], pixels.shape[-1], dtype=torch.uint8)
        if self._whole_background is not None:
            padded[:] = self._whole_background
        padded[..., self._rows, self._columns, :] = pixels
        return padded

    def pad_frames(self, batches: Iterable[Frames]) -> Iterable[Frames]:
        """Return batches of frames at the result's size."""
        return (Frames(self.pad(batch.pixels), batch.times) for batch in batches) if self._has_bars else batches
