"""The speed benchmark's inputs, its floor and the checks of its output, all by the system's FFmpeg."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import ffmpeg

SIDE = 512
FRAME_RATE = 30
ENCODER = {"vcodec": "libx264", "preset": "veryfast", "crf": 18, "pix_fmt": "yuv420p"}


def make_source(photo: Path, output: Path, size: tuple[int, int] = (SIDE, SIDE), *, centred: bool = False) -> Path:
    """The photo's top left, or its middle, as a square in the middle of a grey frame."""
    side = min(size)
    covering = ffmpeg.input(str(photo)).filter("scale", side, side, force_original_aspect_ratio="increase")
    covering.filter("crop", side, side, "(iw-ow)/2" if centred else 0, 0).filter("pad", *size, -1, -1, "gray").output(
        str(output), vframes=1
    ).run(quiet=True)
    return output


def make_driver(video: Path, seconds: int, output: Path, size: tuple[int, int] | None = None) -> Path:
    """The video, looped or cut to length, at the standard rate and with a tone."""
    pictures = ffmpeg.input(str(video), stream_loop=-1).video.filter("fps", FRAME_RATE)
    trimmed = (pictures.filter("scale", *size) if size else pictures).filter("trim", end_frame=seconds * FRAME_RATE)
    ffmpeg.output(trimmed, _tone(seconds), str(output), t=seconds, acodec="aac", **ENCODER).run(quiet=True)
    return output


def repeat_driver(driver: Path, times: int, output: Path) -> Path:
    """A long driver, made without encoding its pictures again."""
    seconds = len(frame_times(driver)) * times / FRAME_RATE
    pictures = ffmpeg.input(str(driver), stream_loop=times - 1).video
    ffmpeg.output(pictures, _tone(seconds), str(output), vcodec="copy", acodec="aac").run(quiet=True)
    return output


def repeat_sound(sound: Path, seconds: int, output: Path) -> Path:
    ffmpeg.input(str(sound), stream_loop=-1).output(str(output), t=seconds).run(quiet=True)
    return output


def floor_command(driver: Path, output: Path, size: tuple[int, int] = (SIDE, SIDE)) -> list[str]:
    """Decoding the driver and encoding it at the output's size: what any animator must do."""
    transcode = ffmpeg.input(str(driver)).output(str(output), s=f"{size[0]}x{size[1]}", acodec="copy", **ENCODER)
    return list(transcode.compile(overwrite_output=True))


def frame_times(video: Path) -> list[Fraction]:
    probe = ffmpeg.probe(str(video), select_streams="v:0", show_entries="packet=pts")
    tick = Fraction(probe["streams"][0]["time_base"])
    return sorted(packet["pts"] * tick for packet in probe["packets"])


def check_output(output: Path, driver: Path) -> dict[str, Any]:
    """The timestamp error is None where the two differ in their number of frames."""
    made, wanted = frame_times(output), frame_times(driver)
    errors = [abs(one - other) for one, other in zip(made, wanted, strict=True)] if len(made) == len(wanted) else None
    sound = ffmpeg.probe(str(output), select_streams="a")["streams"]
    sound_seconds = float(sound[0].get("duration", 0)) if sound else 0.0
    return {
        "frames": len(made),
        "driver_frames": len(wanted),
        "largest_timestamp_error_ms": float(max(errors) * 1000) if errors else None,
        "has_sound": sound_seconds > 0,
        "sound_seconds": sound_seconds,
    }


def _tone(seconds: float) -> Any:
    return ffmpeg.input(f"sine=frequency=440:sample_rate=48000:duration={seconds}", f="lavfi")
