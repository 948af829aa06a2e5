"""What FFmpeg's camera drivers need: which of their devices are cameras, and which sizes and rates to ask for."""

import math
import re
import struct
import sys
from contextlib import suppress

import av.logging

from animator.media.ffmpeg_log import captured_log

# In order of preference. Uncompressed 720p is slow over USB 2.
_USUAL_MODES = [{"framerate": "30", "video_size": "640x480"}, {"framerate": "30"}, {}]
_USUAL_PIXELS, _USUAL_RATE, _SMOOTH_RATE = 640 * 480, 30, 23
# From Linux's videodev2.h. Of the `v4l2_capability` structure, only `device_caps` is read.
_QUERY_CAPABILITIES, _CAPABILITIES, _VIDEO_CAPTURE = 0x80685600, struct.Struct("88xI12x"), 1


def is_camera(driver: str, device: av.DeviceInfo) -> bool:
    """Whether a listed device is a camera, and not a microphone, a screen or a camera's metadata."""
    if driver == "avfoundation" and device.description.startswith("Capture screen "):
        return False
    return "video" in (device.media_types or ["video"]) and (driver != "v4l2" or _gives_pictures(device.name))


def modes_to_try(driver: str, address: str) -> list[dict[str, str]]:
    """Return the FFmpeg options to try when opening a camera, best first."""
    return (_listed_modes(address) if driver == "avfoundation" else []) or _USUAL_MODES


def _gives_pictures(node: str) -> bool:
    # FFmpeg asks what the whole device can do, so a camera's metadata node passes for the camera.
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError), open(node, "rb", buffering=0) as file:
            (flags,) = _CAPABILITIES.unpack(fcntl.ioctl(file, _QUERY_CAPABILITIES, bytes(_CAPABILITIES.size)))
            return bool(flags & _VIDEO_CAPTURE)
    return True


def _listed_modes(address: str) -> list[dict[str, str]]:
    # AVFoundation takes only the top rate of one of the camera's modes, and lists them only when it refuses one.
    with captured_log(av.logging.ERROR) as log, suppress(av.FFmpegError):
        av.open(address, "r", format="avfoundation", options={"video_size": "1x1"}).close()
    listed = re.findall(r"(\d+)x(\d+)@\[\S+ ([\d.]+)\]fps", "".join(message for _, _, message in log))
    modes = sorted(dict.fromkeys(listed), key=lambda mode: _distance_from_usual(*map(float, mode)))
    return [{"framerate": rate, "video_size": f"{width}x{height}"} for width, height, rate in modes]


def _distance_from_usual(width: float, height: float, rate: float) -> tuple[bool, float, float]:
    return rate < _SMOOTH_RATE, abs(math.log(width * height / _USUAL_PIXELS)), abs(rate - _USUAL_RATE)
