"""Video with each frame at its own time. By default it is H.264 that plays in browsers and on phones."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image

from animator.core.batches import Frames, YuvFrames
from animator.core.errors import AnimatorError
from animator.core.options import DEFAULT_ENCODING, Encoding
from animator.formats.files import atomic_output, explain_write_errors
from animator.media.codecs import TICKS_PER_SECOND, VIDEO_SUFFIXES, YUV, add_stream, choose_encoder, with_nvenc
from animator.media.containers import open_container
from animator.media.outputs import SYNTHETIC_NOTICE, over_white, writable_suffix
from animator.media.piece_encoder import PieceEncoder, encoder_count
from animator.media.sequences import is_sequence
from animator.media.sound import Soundtrack
from animator.ops.yuv import to_yuv420

# The movie's timescale holds the first frame's time; its default would cut that to milliseconds.
_MP4_OPTIONS = {"movflags": "+faststart", "movie_timescale": str(TICKS_PER_SECOND)}
_MUXERS = {
    ".mp4": ("mp4", _MP4_OPTIONS),
    ".mov": ("mov", _MP4_OPTIONS),
    # Matroska would otherwise delay every frame by the sound's lead-in, which lies before time 0.
    ".mkv": ("matroska", {"avoid_negative_ts": "disabled"}),
    ".webm": ("webm", {"avoid_negative_ts": "disabled"}),
}
_LIVE_MP4_OPTIONS = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "500000", "flush_packets": "1"}
_LIVE_OPTIONS = {muxer: {"cluster_time_limit": "500", "flush_packets": "1"} for muxer in ("matroska", "webm")}
_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND


def _from_planes(planes: NDArray[np.uint8]) -> VideoFrame:
    frame = VideoFrame.from_numpy_buffer(planes, YUV)
    frame.colorspace, frame.color_range = Colorspace.ITU709, ColorRange.MPEG
    return frame


class VideoWriter:
    """Encodes a video, which appears when the `with` block ends without an error. One thread at a time may write.

    With `from_zero`, pictures and sound are moved so that the first frame is at time 0. A `live` file is written
    under its name from the start, in pieces that play without the rest.
    """

    def __init__(
        self,
        path: Path,
        *,
        width: int,
        height: int,
        frame_rate: Fraction,
        sound_from: Path | None = None,
        alpha: bool = False,
        encoding: Encoding = DEFAULT_ENCODING,
        from_zero: bool = False,
        live: bool = False,
        overwrite: bool = True,
    ) -> None:
        muxer, options = _MUXERS[writable_suffix(path, VIDEO_SUFFIXES, "video")]
        encoder = choose_encoder(path, encoding, alpha=alpha)
        self._path, self._keeps_alpha = path, alpha and encoder.pixels_with_alpha is not None
        self._origin = None if from_zero else 0.0
        self._size, self._frame_ticks = (height, width), max(1, round(TICKS_PER_SECOND / frame_rate))
        self._last_tick: int | None = None
        self._reformatter = VideoReformatter()
        self._sound: Soundtrack | None = None
        with ExitStack() as resources, self._explain_errors():
            if live:
                path.touch(exist_ok=overwrite)  # only one of two runs can claim the name
            partial = path if live else resources.enter_context(atomic_output(path, overwrite=overwrite))
            options = options | (_LIVE_OPTIONS.get(muxer, _LIVE_MP4_OPTIONS) if live else {})
            self._container = av.open(f"file:{partial}", "w", format=muxer, container_options=options)
            resources.callback(self._abandon)
            self._container.metadata["comment"] = SYNTHETIC_NOTICE
            even = width + width % 2, height + height % 2
            encoder, quality = with_nvenc(encoder, encoding.card, even), encoding.quality
            self._stream = add_stream(self._container, encoder, quality, even, frame_rate, alpha=alpha, live=live)
            self._encoder: VideoStream | PieceEncoder = self._stream
            if encoder.name == "libx264" and not live and encoder_count(encoding.cores, *even) > 1:
                self._encoder = resources.enter_context(closing(PieceEncoder(self._stream, encoding.cores)))
            if sound_from is not None and not is_sequence(sound_from):
                source = resources.enter_context(open_container(sound_from))
                self._sound = Soundtrack(sound_from, source, self._container)
            self._container.start_encoding()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            with self._resources, self._explain_errors():
                self._finish()
        else:
            # A stand-in, so that an OSError from the caller's own work is not blamed on this file.
            self._resources.__exit__(GeneratorExit, GeneratorExit(), None)

    def write(self, frames: Frames) -> None:
        """Encode a batch of uint8 frames at their own times, along with their sound."""
        if frames.picture_shape[:2] != self._size:
            raise ValueError(f"Frames of {frames.picture_shape[:2]} do not fit a video of {self._size}.")
        if frames.picture_shape[2] == 3 and self._stream.codec_context.pix_fmt == "yuv420p":
            frames = frames if isinstance(frames, YuvFrames) else YuvFrames(to_yuv420(frames.pixels), frames.times)
        convert = _from_planes if isinstance(frames, YuvFrames) else self._to_yuv
        with self._explain_errors():
            for pixels, time in zip(frames.pixels.numpy(force=True), frames.times.tolist(), strict=True):
                self._origin = time if self._origin is None else self._origin
                tick = round((time - self._origin) * TICKS_PER_SECOND)
                # Some recorders give two frames the same time, which MP4 cannot hold.
                self._last_tick = tick if self._last_tick is None else max(tick, self._last_tick + 1)
                frame = convert(pixels)
                frame.pts, frame.time_base = self._last_tick, Fraction(1, TICKS_PER_SECOND)
                self._encode(frame)

    def _to_yuv(self, pixels: NDArray[np.uint8]) -> VideoFrame:
        height, width, channels = pixels.shape
        if channels == 4 and not self._keeps_alpha:
            pixels = np.asarray(over_white(Image.fromarray(pixels)))
        if height % 2 or width % 2:
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        return self._reformatter.reformat(
            VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgba" if self._keeps_alpha else "rgb24"),
            format=self._stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
            threads=1,
        )

    def _encode(self, frame: VideoFrame | None) -> None:
        for packet in self._encoder.encode(frame):
            if self._sound:  # beside the pictures that it belongs to, however far the encoder lags
                self._sound.write_until((packet.pts or 0) / TICKS_PER_SECOND, self._origin or 0)
            packet.duration = self._frame_ticks  # It counts for the last frame; the others end when the next starts.
            self._container.mux(packet)

    def _finish(self) -> None:
        if self._last_tick is None:
            raise AnimatorError(f"{self._path} would have no frames. Use a driver that has at least one.")
        self._encode(None)
        if self._sound:
            self._sound.write_until((self._last_tick + self._frame_ticks) / TICKS_PER_SECOND, self._origin or 0)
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
            remedy = "Try a smaller source, or export the driver again"
            raise AnimatorError(f"{self._path} cannot be encoded: {error.strerror}. {remedy}.") from error
