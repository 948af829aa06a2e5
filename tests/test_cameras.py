"""Cameras and virtual cameras, with stand-ins that behave as FFmpeg's and pyvirtualcam's sources do."""

import errno
import struct
import threading
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import av.logging
import pytest
import torch
from faces import animate, portrait, psnr, read_video

import animator
from animator.media import cameras
from animator.ops.sampling import resize
from animator.realtime import meter, window

pytestmark = pytest.mark.usefixtures("in_tmp_path")


class Device:
    """Gives one picture, and then blocks whatever the timeout, as `dshow_read_packet` and `avf_read_packet` do."""

    def __init__(self, picture):
        rate = getattr(av, "AVRational", Fraction)(25, 1)
        self.streams = SimpleNamespace(video=[SimpleNamespace(average_rate=rate, guessed_rate=None)])
        self.picture, self.stalled, self.unplugged, self.closed = picture, *(threading.Event() for _ in range(3))

    def decode(self, video):
        yield av.VideoFrame.from_ndarray(self.picture.numpy(), "rgb24")
        self.stalled.set()
        assert self.unplugged.wait(120), "nothing gave up on the stalled camera"
        raise av.error.OSError(errno.EIO, "Input/output error")

    def close(self):
        self.closed.set()


def plug_in(monkeypatch, driver, names, opener=None):
    devices, real_open = [av.DeviceInfo(*each, False, ["video"]) for each in names.items()], av.open

    def open_either(address, *arguments, **settings):
        if settings.get("format") == driver:
            return opener(settings["options"])
        return real_open(address, *arguments, **settings)

    monkeypatch.setattr(cameras, "_FORMAT", driver)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(av, "open", open_either)


@pytest.fixture
def device(monkeypatch, source2_path):
    device = Device(portrait(source2_path)[0])
    plug_in(monkeypatch, "dshow", {"@device_pnp_1": "USB Cam"}, lambda _: device)
    yield device
    device.unplugged.set()


def test_a_mac_s_screens_are_not_cameras(monkeypatch, source_path):
    plug_in(monkeypatch, "avfoundation", {"0": "FaceTime HD Camera", "1": "Capture screen 0"})
    assert animate("live", "--list-cameras").stdout == "0  FaceTime HD Camera\n"
    plug_in(monkeypatch, "avfoundation", {"0": "Capture screen 0"})
    for wanted in (None, "0", "screen"):
        with pytest.raises(animator.AnimatorError, match="Plug one in"):
            cameras.find_camera(wanted)


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        ([("1920x1080", 60), ("1280x720", 60), ("1280x720", 25), ("640x480", 5)], ("1280x720", 25)),
        ([("1920x1080", 60.00024)], ("1920x1080", 60.00024)),
        ([("320x240", 30), ("640x480", 60), ("640x480", 30.00003), ("1280x720", 30)], ("640x480", 30.00003)),
    ],
)
def test_a_mac_s_camera_is_opened_at_a_rate_that_it_lists(monkeypatch, device, listed, chosen):
    opened = []

    def configure_video_device(options):
        for size, top in listed:
            if options.get("video_size", size) == size and abs(float(options.get("framerate", 29.97)) - top) < 0.01:
                opened.append((size, top))
                return device
        av.logging.log(av.logging.ERROR, "avfoundation", "Supported modes:\n")
        for size, top in listed:
            av.logging.log(av.logging.ERROR, "avfoundation", f"  {size}@[{1:f} {top:f}]fps\n")
        raise av.error.OSError(errno.EIO, "Input/output error")

    plug_in(monkeypatch, "avfoundation", {"0": "Cam Link"}, configure_video_device)
    with cameras.open_feed(None) as feed:
        assert opened == [chosen] and type(feed.frame_rate) is Fraction and feed.frame_rate == 25
    assert device.closed.wait(60) and av.logging.get_level() is None


def test_a_metadata_node_is_not_a_second_camera(monkeypatch):
    capture, metadata, streaming, has_own = 0x1, 0x800000, 0x4000000, 0x80000000
    for node in (own := {"video0": capture, "video1": metadata}):
        Path(node).touch()

    def ioctl(file, request, buffer):
        assert (request, len(buffer)) == (0x80685600, 104)  # VIDIOC_QUERYCAP
        whole = capture | metadata | streaming | has_own
        return struct.pack("16s32s32s3I12x", b"uvcvideo", b"Lid Cam", b"usb", 6, whole, own[file.name] | streaming)

    monkeypatch.setattr(pytest.importorskip("fcntl"), "ioctl", ioctl)
    plug_in(monkeypatch, "v4l2", dict.fromkeys(reversed(own), "Lid Cam"))
    assert [cameras.find_camera(wanted).address for wanted in (None, "lid", "Lid Cam")] == ["video0"] * 3
    assert len(cameras.list_cameras()) == 1


def test_quit_works_while_the_camera_is_stalled_and_closes_the_recording(monkeypatch, device, source_path):
    shown = []
    screen = SimpleNamespace(commands=lambda: ["quit"] * (bool(shown) and device.stalled.is_set()))
    screen.show = lambda *pictures: shown.append(pictures)
    monkeypatch.setattr(window, "PreviewWindow", lambda *_, **__: nullcontext(screen))
    monkeypatch.setattr(cameras, "_PATIENCE_SECONDS", 600)
    assert animate("live", source_path, "--record", "out.mp4").exit_code == 0
    assert len(read_video(Path("out.mp4"))) == 1
    assert not device.closed.is_set()  # which would free what the blocked read is using
    device.unplugged.set()
    assert device.closed.wait(60)


def test_a_camera_that_stays_stalled_ends_the_run_and_keeps_the_recording(device, source_path):
    result = animate("live", source_path, "--no-window", "--record", "out.mp4")
    assert result.exit_code == 1 and "Camera 0 (USB Cam) stopped: it sends no pictures" in result.stderr
    assert len(read_video(Path("out.mp4"))) == 1


def test_a_camera_that_never_opens_is_given_up(monkeypatch, device):
    plug_in(monkeypatch, "dshow", {"@device_pnp_1": "USB Cam"}, lambda _: device.unplugged.wait(120))
    monkeypatch.setattr(cameras, "_OPENING_SECONDS", 0)
    with pytest.raises(animator.AnimatorError, match="sends no pictures"), cameras.open_feed(None):
        pass


def test_the_virtual_camera_gets_the_whole_portrait_at_a_standard_size(monkeypatch, source2_path, short_driver):
    opened, sent = [], []

    def backend(width, height, **_):
        opened.append((width, height))
        return SimpleNamespace(send=sent.append, close=lambda: None, device=lambda: "")

    monkeypatch.setattr(pytest.importorskip("pyvirtualcam.camera"), "BACKENDS", {"stand-in": backend})
    animator.live(source2_path, camera=short_driver, window=False, virtual_camera=True, size=333, strength=0)
    frame = torch.from_numpy(sent[0].reshape(720, 1280, 3))
    columns = frame.amax((0, 2)).nonzero()[:, 0].tolist()
    assert opened == [(1280, 720)] and [columns[0], columns[-1]] == pytest.approx([333, 946], abs=3)
    assert psnr(resize(frame[:, 333:947], 64, 75), resize(portrait(source2_path)[0], 64, 75)) > 25


def test_the_meter_bears_a_coarse_clock():
    measured = meter.LatencyMeter()
    for _ in range(2):
        measured.note(100, 100)
    assert measured.caption() == "" and measured.stats(0)["fps"] == 0
    measured.note(100, 100 + 1 / 64)  # a tick of Windows' clock
    assert measured.caption() == "128 fps, 0 ms" and measured.stats(0)["fps"] == 128
