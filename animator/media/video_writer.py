"""H.264 that plays in browsers and on phones, with each frame at its own time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Self

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image

from animator.batches import Frames
from animator.errors import AnimatorError
from animator.files import atomic_output, explain_write_errors
from animator.media.containers import open_container
from animator.media.outputs import SYNTHETIC_NOTICE, over_white, writable_suffix
from animator.media.sound import Soundtrack

_TICKS_PER_SECOND = 120_000  # Whole ticks for 24, 25, 30, 50, 60 and the NTSC rates.
# The movie's timescale holds the first frame's time; its default would cut that to milliseconds.
_MP4_OPTIONS = {"movflags": "+faststart", "movie_timescale": str(_TICKS_PER_SECOND)}
_MUXERS = {
    ".mp4": ("mp4", _MP4_OPTIONS),
    ".mov": ("mov", _MP4_OPTIONS),
    # Matroska would otherwise delay every frame by the sound's lead-in, which lies before time 0.
    ".mkv": ("matroska", {"avoid_negative_ts": "disabled"}),
}
VIDEO_SUFFIXES = tuple(_MUXERS)
_BT709_MATRIX = 1  # AVCOL_SPC_BT709
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


class VideoWriter:
    """A context manager: the file appears when the block ends without an error. One thread at a time may write."""

    def __init__(
        self, path: Path, *, width: int, height: int, frame_rate: Fraction, sound_from: Path | None = None
    ) -> None:
        muxer, options = _MUXERS[writable_suffix(path, VIDEO_SUFFIXES, "video")]
        self._path = path
        self._size = (height, width)
        self._frame_ticks = max(1, round(_TICKS_PER_SECOND / frame_rate))
        self._last_tick: int | None = None
        self._reformatter = VideoReformatter()
        self._sound: Soundtrack | None = None
        with ExitStack() as resources, self._explain_errors():
            partial = resources.enter_context(atomic_output(path))
            self._container = av.open(f"file:{partial}", "w", format=muxer, container_options=options)
            resources.callback(self._abandon)
            self._container.metadata["comment"] = SYNTHETIC_NOTICE
            self._stream = _add_h264_stream(self._container, width + width % 2, height + height % 2, frame_rate)
            if sound_from is not None:
                source = resources.enter_context(open_container(sound_from))
                self._sound = Soundtrack(sound_from, source, self._container)
            self._container.start_encoding()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            with self._resources, self._explain_errors():
                self._finish()
        else:
            # A stand-in, so that an OSError from the caller's own work is not blamed on this file.
            self._resources.__exit__(GeneratorExit, GeneratorExit(), None)

    def write(self, frames: Frames) -> None:
        if frames.pixels.shape[1:3] != self._size:
            raise ValueError(f"Frames of {tuple(frames.pixels.shape[1:3])} do not fit a video of {self._size}.")
        with self._explain_errors():
            for pixels, time in zip(frames.pixels.numpy(force=True), frames.times.tolist(), strict=True):
                tick = round(time * _TICKS_PER_SECOND)
                # Some recorders give two frames the same time, which MP4 cannot hold.
                self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + 1)
                frame = self._to_yuv(pixels)
                frame.pts, frame.time_base = self._last_tick, Fraction(1, _TICKS_PER_SECOND)
                self._encode(frame)
                if self._sound:
                    self._sound.write_until(time)

    def _to_yuv(self, pixels: NDArray[np.uint8]) -> VideoFrame:
        height, width, channels = pixels.shape
        if channels == 4:
            pixels = np.asarray(over_white(Image.fromarray(pixels)))
        if height % 2 or width % 2:
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        return self._reformatter.reformat(
            VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
            threads=1,
        )

    def _encode(self, frame: VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks  # It counts for the last frame; the others end when the next starts.
            self._container.mux(packet)

    def _finish(self) -> None:
        if self._last_tick is None:
            raise AnimatorError(f"{self._path} would have no frames. Use a driver that has at least one.")
        self._encode(None)
        if self._sound:
            self._sound.write_until((self._last_tick + self._frame_ticks) / _TICKS_PER_SECOND)
        self._container.close()

    def _abandon(self) -> None:
        # After a failure, a second one from writing the trailer would only hide the first.
        with suppress(av.FFmpegError):
            self._container.close()

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            with explain_write_errors(self._path):
                yield
        except av.FFmpegError as error:
            raise AnimatorError(
                f"{self._path} cannot be encoded: {error.strerror}. Try a smaller source, or export the driver again."
            ) from error


def _add_h264_stream(container: OutputContainer, width: int, height: int, frame_rate: Fraction) -> VideoStream:
    stream = container.add_stream(
        "libx264",
        rate=frame_rate.limit_denominator(1001),
        options={"preset": "veryfast", "crf": "18"},
        width=width,
        height=height,
        time_base=Fraction(1, _TICKS_PER_SECOND),
    )
    assert isinstance(stream, VideoStream)
    encoder = stream.codec_context
    encoder.pix_fmt = "yuv420p"
    encoder.colorspace = _BT709_MATRIX
    encoder.color_primaries = ColorPrimaries.BT709
    encoder.color_trc = ColorTrc.BT709
    encoder.color_range = ColorRange.MPEG
    encoder.max_b_frames = 0  # With them, MP4 records a wrong length for video whose rate varies.
    encoder.thread_type = "FRAME"  # PyAV's default cuts each frame into slices, which is slower and larger.
    return stream
