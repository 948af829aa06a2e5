import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import every_frame
import ffmpeg
import numpy as np
import pytest
import torch
from faces import acted, animate, followed_live, head_of, performance, portrait, psnr, read_video, tracked
from waiting import wait_for

import animator
from animator import media
from animator.api import live
from animator.core.batches import Frames
from animator.face import openness
from animator.media import cameras
from animator.ops.sampling import resize
from animator.realtime.latest import LatestFrame

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_a_clip_as_the_camera_is_followed_recorded_and_measured(source_path, source2_path, monkeypatch):
    monkeypatch.setattr(live, "LatestFrame", every_frame.EveryFrame)
    Path("talk.csv").write_text("time,mouth\n1,0\n1.5,0.6\n2,0\n2.5,0.5\n3,0")
    animator.edit(source2_path, "camera.mp4", keyframes="talk.csv", frame_rate=10)
    result = animate(
        "live", source_path, "--camera", "camera.mp4", "--no-window", "--record", "out.mp4", "--stats", "s.json"
    )
    stats, recorded = json.loads(Path("s.json").read_text()), read_video(Path("out.mp4"))
    assert result.exit_code == 0 and len(recorded) == stats["frames"] == 31
    assert 0 < stats["latency_ms"]["p50"] <= stats["latency_ms"]["p95"]
    numbers = (recorded.times * 10).round()
    assert (recorded.times * 10).tolist() == pytest.approx(numbers.tolist(), abs=0.01)
    driven, made = (
        openness.lip_gaps(head_of(tracked(frames).points).shape)[:, 4]
        for frames in (read_video(Path("camera.mp4")).pixels[numbers.long()], recorded.pixels)
    )
    assert np.corrcoef(driven[numbers > 4], made[numbers > 4])[0, 1] > 0.8


def test_the_newest_frame_wins():
    with LatestFrame(iter(range(100))) as frames:
        wait_for(lambda: frames.dropped == 99)
        assert [frame for frame in frames if frame is not None] == [99]


def test_a_camera_s_failure_comes_after_its_last_frame():
    def unplugged():
        yield from (None, 1, None)
        raise animator.AnimatorError("stopped")

    seen = set()
    with pytest.raises(animator.AnimatorError, match="stopped"), LatestFrame(unplugged()) as frames:
        seen.update(frames)
    assert seen - {None} == {1} and frames.dropped == 0


def test_the_rest_pose_settles_and_a_lost_face_eases_to_the_photo(source_path, source2_path):
    source, driver = portrait(source2_path)[1], acted(portrait(source_path)[1], degrees=(0, 0, 20))
    frames = performance([driver] * 35 + [acted(driver, degrees=(0, 0, 12))] * 10 + [None] * 12)
    rolls = (head_of(followed_live(source, frames).points).angles - head_of(source).angles)[:, 2].rad2deg().tolist()
    assert [rolls[34], rolls[44], rolls[-1]] == pytest.approx([0, 12, 0], abs=0.5)
    assert np.abs(np.diff(rolls[44:])).max() < 2.5


def test_an_unplugged_camera_keeps_the_recording_and_calls_never_see_it(source_path, source2_path, monkeypatch):
    def frames():
        pictures = [portrait(source2_path)[0]] * 3 + [torch.full((600, 512, 3), 77, dtype=torch.uint8)] * 3
        for number, picture in enumerate(pictures):
            yield Frames(picture[None], torch.tensor([number / 7], dtype=torch.float64))
        raise animator.AnimatorError("Camera 0 stopped")

    sent = []
    monkeypatch.setattr(live, "LatestFrame", every_frame.EveryFrame)
    monkeypatch.setattr(live, "open_feed", contextmanager(lambda _: (yield cameras.Feed(Fraction(7), frames()))))
    outlet = SimpleNamespace(send=sent.append, close=lambda: None, device=lambda: "")
    monkeypatch.setattr(pytest.importorskip("pyvirtualcam.camera"), "BACKENDS", {"stand-in": lambda **_: outlet})
    result = animate("live", source_path, "--no-window", "--virtual-camera", "--record", "out.mp4")
    assert result.exit_code == 1 and "Camera 0 stopped" in result.stderr
    assert len(read_video(Path("out.mp4"))) == len(sent) == 6
    middles = (resize(torch.from_numpy(each.reshape(720, 1280, 3))[:, 280:1000], 512, 512) for each in sent)
    assert all(psnr(middle, portrait(source_path)[0]) > 25 for middle in middles)


def test_a_missing_virtual_camera_driver_gets_its_steps(source_path, short_driver, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("pyvirtualcam.camera"), "BACKENDS", {})
    result = animate("live", source_path, "--camera", short_driver, "--no-window", "--virtual-camera")
    assert result.exit_code == 1 and "No virtual camera is free to use. Install" in result.stderr


def test_cameras_by_number_and_name(monkeypatch, source_path):
    devices = [av.DeviceInfo(f"/dev/video{n}", name, False, ["video"]) for n, name in ((2, "USB Cam"), (0, "Lid Cam"))]
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr("animator.media.camera_drivers._gives_pictures", bool)  # not this machine's own cameras
    assert [cameras.find_camera(each).number for each in (None, "2", "usb", "/dev/video0")] == [0, 2, 2, 0]
    assert animate("live", "--list-cameras").stdout == "0  Lid Cam\n2  USB Cam\n"
    for wanted, cause in (("cam", "fits several"), ("1", "neither a camera nor a file")):
        with pytest.raises(animator.AnimatorError, match=cause):
            cameras.find_camera(wanted)

    def busy(*_, **__):
        raise av.error.OSError(16, "Device or resource busy")

    monkeypatch.setattr(av, "open", busy)
    assert "(Lid Cam) cannot be opened: Device or resource busy" in animate("live", source_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_recording_plays_after_a_kill(source_path, driver_path, system_ffmpeg, name):
    command = [sys.executable, every_frame.__file__, "live", source_path, "--camera", driver_path, "--no-window"]
    with subprocess.Popen([*command, "--record", name]) as process:
        try:
            wait_for(lambda: Path(name).exists() and Path(name).stat().st_size > 120_000)
        finally:
            process.kill()
    assert psnr(torch.tensor(system_ffmpeg.pixels(Path(name), 512, 512)[3]), portrait(source_path)[0]) > 20


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_the_window_obeys_its_keys(source_path, source2_path, driver_path, system_ffmpeg):
    camera = system_ffmpeg.make("long.mp4", ffmpeg.input(str(driver_path), stream_loop=5), c="copy")
    screen_command = ["Xvfb", "-displayfd", "1", "-screen", "0", "512x512x24", "-nolisten", "tcp"]
    with subprocess.Popen(screen_command, stdout=subprocess.PIPE, text=True) as screen:
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}", "SDL_VIDEODRIVER": "x11"}
        command = [sys.executable, every_frame.__file__, "live", source_path, source2_path, "--camera", camera]
        process, numbers = subprocess.Popen(command, env=environment), itertools.count(1)

        def press(*keys):
            subprocess.run(["xdotool", "key", "--delay", "150", *keys], env=environment, check=True)

        def snapshot(*keys):
            press(*keys, "s")
            wait_for((path := Path(f"snapshot-{next(numbers):03}.png")).exists)
            return media.read_photo(path)

        def shown():
            grab = ffmpeg.input(environment["DISPLAY"], format="x11grab", draw_mouse=0)
            return media.decode_photo(grab.output("pipe:", vframes=1, format="apng").run(quiet=True)[0], "screen")

        try:
            focus = ["xdotool", "search", "--sync", "--onlyvisible", "--class", ".+", "windowfocus", "--sync"]
            subprocess.run(focus, env=environment, check=True, timeout=300)
            wait_for(lambda: shown().any())
            press("v", "r", "Up", "space")
            while torch.equal(frozen := snapshot(), portrait(source_path)[0]):  # frozen at rest, so try again
                snapshot("space")
                press("space")
            assert all(torch.equal(snapshot(), frozen) for _ in range(11))  # and each takes a frame of the recording
            wait_for(lambda: torch.equal(shown()[60:], frozen.flip(1)[60:]))
            press("m")
            wait_for(lambda: torch.equal(shown()[60:], frozen[60:]))
            press("h", "c")
            wait_for(
                lambda: all(
                    each.any() for each in (shown() != frozen)[[[100] * 9, [490] * 9], [range(9), range(490, 499)]]
                )
            )
            media.write_photo(Path("window.png"), shown())
            press("space", *["Down"] * 11)
            wait_for(lambda: torch.equal(snapshot(), portrait(source_path)[0]))
            press("Right")
            wait_for(lambda: not snapshot()[:, :30].any())  # the second source is narrower
            press("Left", "q")
            assert process.wait(300) == 0
        finally:
            process.kill()
            screen.terminate()
    assert len(read_video(Path("recording-001.mp4"))) > 10


def test_doctor_passes_here_and_names_what_is_broken(monkeypatch):
    result = animate("doctor")
    assert result.exit_code == 0 and "8 frames of 512 px" in result.stdout
    monkeypatch.setattr("animator.api.doctor.working_codecs", list)
    result = animate("doctor")
    assert result.exit_code == 1 and "cannot write H.264" in result.stdout
