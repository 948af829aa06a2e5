"""Files that lost a little are read, and the rest are refused with a remedy that works."""

import shlex
import subprocess
from fractions import Fraction

import ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image
from test_media_video_reader import PATTERN, TONE, read
from test_media_video_writer import BEEP_AT_ONE_SECOND, onset_seconds, transcode

from animator.core.errors import AnimatorError
from animator.media import Destination, read_photo
from animator.sources.opening import is_video

PACKET = 188


def video_packets(path):
    return ffmpeg.probe(str(path), show_packets=None, select_streams="v")["packets"]


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


def assert_frames_of(whole, frames, count):
    assert len(frames) == count
    assert torch.equal(frames.pixels, whole.pixels[torch.isin(whole.times, frames.times)])


@pytest.mark.parametrize("codec", ["libvpx", "libx264"])
def test_a_browser_s_recording_ends_in_mid_block(system_ffmpeg, tmp_path, codec):
    """MediaRecorder's pieces end with the first byte of the next block."""
    path = system_ffmpeg.make("camera.mkv", PATTERN, BEEP_AT_ONE_SECOND, vcodec=codec, acodec="libopus", live=1)
    whole = read(path)
    path.write_bytes(path.read_bytes() + b"\xa3")
    assert_frames_of(whole, read(path), 50)
    cut(path, int(video_packets(path)[-1]["pos"]) + 8)
    assert_frames_of(whole, read(path), 49)
    assert onset_seconds(system_ffmpeg.sound(transcode(path, tmp_path / "out.mp4"))) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mp4", {"movflags": "+faststart"}),
        ("clip.mov", {"movflags": "+faststart", "vcodec": "prores", "acodec": "alac"}),
        ("clip.mkv", {}),
        ("clip.webm", {"deadline": "realtime"}),
        ("clip.avi", {}),
    ],
)
def test_the_last_frame_may_be_lost_but_not_the_last_three(system_ffmpeg, tmp_path, name, options):
    path = system_ffmpeg.make(name, PATTERN, TONE, **options)
    whole, packets = read(path), video_packets(path)
    cut(path, -2)
    assert_frames_of(whole, read(path)[:49], 49)
    assert len(system_ffmpeg.probe(transcode(path, tmp_path / "out.mp4"))["streams"]) == 2
    cut(path, int(packets[-1]["pos"]) + int(packets[-1]["size"]) // 2)
    assert_frames_of(whole, read(path), 49)
    assert len(system_ffmpeg.probe(transcode(path, tmp_path / "out.mp4"))["streams"]) == 2
    cut(path, int(packets[-3]["pos"]) + 8)
    with pytest.raises(AnimatorError, match=f"{name} is truncated"):
        read(path)


@pytest.mark.parametrize("missing", [1, 2])
def test_a_gif_without_its_trailer(system_ffmpeg, missing):
    whole = read(path := system_ffmpeg.make("clip.gif", PATTERN))
    cut(path, -missing)
    assert_frames_of(whole, read(path)[:49], 49)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_a_stream_that_was_cut_off_gives_its_whole_frames_and_says_so(system_ffmpeg, caplog, codec):
    path = system_ffmpeg.make("cut.ts", "testsrc2=size=320x180:rate=25:duration=1", vcodec=codec, preset="ultrafast")
    whole = read(path)
    cut(path, int(video_packets(path)[20]["pos"]) + PACKET + 50)
    assert_frames_of(whole, read(path), 20)
    assert caplog.text.count("cut.ts was cut off") == 1


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize(("place", "count"), [(1, 50), (0, 49)], ids=["in-a-frame", "a-frame-s-first"])
def test_a_stream_with_one_lost_packet(system_ffmpeg, caplog, codec, place, count):
    path = system_ffmpeg.make("lossy.ts", PATTERN.replace("96x64", "320x180"), vcodec=codec, g=10, bf=0, q=2)
    whole, data, start = read(path), path.read_bytes(), int(video_packets(path)[25]["pos"]) + place * PACKET
    path.write_bytes(data[:start] + data[start + PACKET :])
    frames = read(path)
    assert len(frames) == count and "lost a packet" in caplog.text
    assert torch.equal(frames.pixels[:24], whole.pixels[:24]) and torch.equal(frames.pixels[-20:], whole.pixels[-20:])
    assert (frames.pixels[24:29].float() - whole.pixels[24:29]).abs().mean() < 8


@pytest.mark.parametrize("codec", ["aac", "mp2"])
def test_sound_stays_in_step_after_a_lost_packet(system_ffmpeg, tmp_path, codec):
    hiss_and_beep = BEEP_AT_ONE_SECOND.replace("aevalsrc='", "aevalsrc='random(0)/50+")
    path = system_ffmpeg.make("lossy.ts", PATTERN, hiss_and_beep, vcodec="libx264", acodec=codec)
    data = path.read_bytes()
    of_sound = [start for start in range(0, len(data), PACKET) if data[start + 1 : start + 3] == b"\x01\x01"]
    path.write_bytes(data[: of_sound[1]] + data[of_sound[1] + PACKET :])
    Destination(out := tmp_path / "out.mp4").write([read(path)], Fraction(25), sound=path)
    assert onset_seconds(system_ffmpeg.sound(out)) == pytest.approx(1, abs=0.03)
    assert ffmpeg.input(str(out)).output("-", f="null", v="error").run(quiet=True)[1] == b""


@pytest.mark.parametrize(("codec", "lost_frames"), [("libx264", 3), ("libx265", 0)])
def test_a_loss_that_cannot_be_concealed_is_refused(system_ffmpeg, codec, lost_frames):
    path = system_ffmpeg.make("lossy.ts", PATTERN.replace("96x64", "320x180"), vcodec=codec, preset="ultrafast")
    data, starts = path.read_bytes(), [int(packet["pos"]) for packet in video_packets(path)]
    path.write_bytes(data[: starts[21] + PACKET] + data[starts[21 + lost_frames] + 2 * PACKET :])
    with pytest.raises(AnimatorError, match=r"lossy\.ts is truncated or damaged"):
        read(path)


@pytest.mark.parametrize("name", ["take: 1.mp4", "-take.mkv", "take.avi", "take.gif"])
def test_the_remedy_in_the_message_works(system_ffmpeg, tmp_path, name):
    path = system_ffmpeg.make(name, PATTERN, movflags="+faststart")
    whole = read(path)
    cut(path, int(path.stat().st_size * 0.7))
    assert is_video(path)  # or it would be refused as no photo, or taken for a still
    with pytest.raises(AnimatorError, match="is truncated") as refusal:
        read(path)
    subprocess.run(
        shlex.split(str(refusal.value).partition("with: ")[2]), cwd=tmp_path, check=True, capture_output=True
    )
    (repaired,) = tmp_path.glob("*-repaired.mkv")
    difference = read(repaired).pixels[:10].float() - whole.pixels[:10]
    assert difference.view(10, 16, 4, 24, 4, 3).mean((2, 4)).abs().mean() < 4  # in blocks, as a GIF is dithered


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(source_path, tmp_path, progressive):
    Image.open(source_path).save(path := tmp_path / "photo.jpg", progressive=progressive)
    whole, data = read_photo(path), path.read_bytes()
    for missing in (1, 2):
        path.write_bytes(data[:-missing])
        assert torch.equal(read_photo(path), whole)
    for length in np.linspace(1000, len(data) - 100, 20).astype(int):
        path.write_bytes(data[:length])
        with pytest.raises(AnimatorError, match=r"photo\.jpg is truncated"):
            read_photo(path)
