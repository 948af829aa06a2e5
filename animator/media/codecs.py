"""Which video codec goes in which file, and its settings."""

import os
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from av import FFmpegError
from av.codec import CodecContext, codecs_available
from av.container import OutputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc
from av.video.stream import VideoStream

from animator.core.errors import AnimatorError
from animator.core.options import Codec, Encoding

TICKS_PER_SECOND = 120_000  # Whole ticks for 24, 25, 30, 50, 60 and the NTSC rates.
YUV = "yuv420p"
_BT709_MATRIX = 1  # AVCOL_SPC_BT709


@dataclass(frozen=True)
class Encoder:
    """An FFmpeg video encoder, with its options and pixel formats."""

    name: str
    options: dict[str, str]
    rate_factors: tuple[int, int] | None  # at quality 0 and 100
    pixels: str = YUV
    pixels_with_alpha: str | None = None
    rate_option: str = "crf"


_ENCODERS: dict[Codec, Encoder] = {
    "h264": Encoder("libx264", {"preset": "veryfast"}, (50, 10)),
    "hevc": Encoder("libx265", {"preset": "veryfast", "x265-params": "log-level=none:bframes=0"}, (50, 12)),
    "vp9": Encoder("libvpx-vp9", {"deadline": "realtime", "cpu-used": "6", "b": "0"}, (63, 10), YUV, "yuva420p"),
    "av1": Encoder("libsvtav1", {"preset": "10"}, (63, 12)),
    "prores": Encoder("prores_ks", {}, None, "yuv422p10le", "yuva444p10le"),
}
_NVENC = {"libx264": "h264_nvenc", "libx265": "hevc_nvenc"}
_CODECS: dict[str, tuple[Codec, ...]] = {  # the usual one first
    ".mp4": ("h264", "hevc", "av1"),
    ".mov": ("h264", "hevc", "prores"),
    ".mkv": ("h264", "hevc", "vp9", "av1"),
    ".webm": ("vp9", "av1"),
}
VIDEO_SUFFIXES = tuple(_CODECS)


def working_codecs() -> list[Codec]:
    """Return the codecs that the installed FFmpeg can encode."""
    return [codec for codec, encoder in _ENCODERS.items() if encoder.name in codecs_available]


def choose_encoder(path: Path, encoding: Encoding, *, alpha: bool) -> Encoder:
    """Return the encoder for this file name and codec. With `alpha`, one that keeps transparency is preferred."""
    codecs = _CODECS[path.suffix.lower()]
    if encoding.codec and encoding.codec not in codecs:
        suffixes = " or ".join(suffix for suffix in _CODECS if encoding.codec in _CODECS[suffix])
        raise AnimatorError(f"{path} cannot hold {encoding.codec}. End the name in {suffixes}.")
    encoders = [_ENCODERS[codec] for codec in codecs if encoding.codec in (None, codec)]
    return max(encoders, key=lambda encoder: alpha and encoder.pixels_with_alpha is not None)


def _options(encoder: Encoder, quality: int) -> dict[str, str]:
    if not encoder.rate_factors:
        return dict(encoder.options)
    worst, best = encoder.rate_factors
    return encoder.options | {encoder.rate_option: str(round(worst + (best - worst) * quality / 100))}


def with_nvenc(encoder: Encoder, card: int | None, size: tuple[int, int]) -> Encoder:
    """Return the NVENC version of an encoder if it opens on this GPU at (width, height), or else the encoder itself."""
    if card is None or _NVENC.get(encoder.name) not in codecs_available:
        return encoder
    options = {"gpu": str(card), "preset": "p4", "rc": "vbr", "b": "0"}
    hardware = replace(encoder, name=_NVENC[encoder.name], options=options, rate_option="cq")
    trial = CodecContext.create(hardware.name, "w")
    assert isinstance(trial, VideoCodecContext)
    (trial.width, trial.height), trial.pix_fmt = size, hardware.pixels
    trial.options = dict(_options(hardware, 80))
    trial.time_base = Fraction(1, 30)
    try:
        trial.open()
    except FFmpegError:
        return encoder
    return hardware


def add_stream(
    container: OutputContainer,
    encoder: Encoder,
    quality: int,
    size: tuple[int, int],
    rate: Fraction,
    *,
    alpha: bool,
    live: bool,
) -> VideoStream:
    """Add a BT.709 video stream of (width, height) to the container, at a quality from 0 to 100."""
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder has no option against its banner
    stream = container.add_stream(
        encoder.name,
        rate=rate.limit_denominator(1001),
        options=_options(encoder, quality),
        width=size[0],
        height=size[1],
        time_base=Fraction(1, TICKS_PER_SECOND),
    )
    assert isinstance(stream, VideoStream)
    context = stream.codec_context
    context.pix_fmt = (alpha and encoder.pixels_with_alpha) or encoder.pixels
    context.colorspace = _BT709_MATRIX
    context.color_primaries = ColorPrimaries.BT709
    context.color_trc = ColorTrc.BT709
    context.color_range = ColorRange.MPEG
    context.max_b_frames = 0  # With them, MP4 records a wrong length for video whose rate varies.
    context.thread_type = "FRAME"  # PyAV's default cuts each frame into slices, which is slower and larger.
    if encoder.name in ("libx265", "hevc_nvenc") and container.format.name != "matroska":
        context.codec_tag = "hvc1"  # Apple's players refuse the default
    if live:
        context.gop_size = round(rate)
        if encoder.name in ("libx264", "libx265"):
            context.options["tune"] = "zerolatency"
    return stream
