import resource
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import ffmpeg
import numpy as np
import pytest
import torch

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.media import VIDEO_SUFFIXES, VideoReader, VideoWriter

NTSC = Fraction(30000, 1001)
PATTERN = "testsrc2=size=96x64:rate=25:duration=2"
BEEP_AT_ONE_SECOND = "aevalsrc='sin(2*PI*880*t)*between(t,1,1.2)/2':duration=2:sample_rate=48000"


def still(pixels, times=(0.0, 0.04)):
    return Frames(torch.tensor(np.stack([pixels] * len(times))), torch.tensor(times, dtype=torch.float64))


def noise(count=40):
    pixels = torch.randint(256, (count, 64, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return Frames(pixels, torch.arange(count, dtype=torch.float64) / 25)


def open_writer(path, frames, frame_rate=Fraction(25), **options):
    height, width = frames.pixels.shape[1:3]
    return VideoWriter(path, width=width, height=height, frame_rate=frame_rate, **options)


def write(path, frames, **options):
    with open_writer(path, frames, **options) as writer:
        writer.write(frames)
    return path


def transcode(driver, path):
    with VideoReader(driver) as reader:
        frames = Frames.join(list(reader.batches(8)))
    return write(path, frames, frame_rate=reader.info.frame_rate, sound_from=driver)


def onset_seconds(samples):
    return np.argmax(np.abs(samples) > 0.1) / 48000


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_output_is_tagged_h264_with_none_of_the_drivers_metadata(system_ffmpeg, tmp_path, suffix):
    private = {"metadata": "location=+48.8577+002.2950/", "metadata:s:a": "handler_name=Secret phone"}
    driver = system_ffmpeg.make("driver.mp4", PATTERN, BEEP_AT_ONE_SECOND, **private)
    path = transcode(driver, tmp_path / f"out{suffix}")
    probe, data = system_ffmpeg.probe(path), path.read_bytes()
    colour_tags = dict.fromkeys(["color_space", "color_transfer", "color_primaries"], "bt709")
    expected = {"codec_name": "h264", "pix_fmt": "yuv420p", "color_range": "tv", **colour_tags}
    assert {key: probe["streams"][0][key] for key in expected} == expected
    assert probe["streams"][0]["level"] <= 30
    assert "Synthetic" in str(probe["format"]["tags"])
    assert "48.8577" not in str(probe) and "Secret" not in str(probe)
    assert suffix == ".mkv" or data.index(b"moov") < data.index(b"mdat")


def test_colours_have_no_tint_or_level_bias(system_ffmpeg, tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    colours[0] = np.linspace(0, 255, 16)[:, None]
    path = write(tmp_path / "out.mp4", still(colours.repeat(32, 0).repeat(32, 1)))
    error = system_ffmpeg.pixels(path, 512, 512)[0, 16::32, 16::32].astype(int) - colours
    assert np.abs(error.mean((0, 1))).max() < 0.3
    assert np.abs(error).max() <= 4


def test_odd_edges_are_padded_without_a_shift(system_ffmpeg, tmp_path):
    pixels = np.zeros((33, 47, 3), np.uint8)
    pixels[9:, 21:] = 255
    shown = system_ffmpeg.pixels(write(tmp_path / "out.mp4", still(pixels)), 48, 34)[0]
    assert np.array_equal(shown > 127, np.pad(pixels, ((0, 1), (0, 1), (0, 0)), mode="edge") > 127)


def test_alpha_is_laid_over_white(system_ffmpeg, tmp_path):
    path = write(tmp_path / "out.mp4", still(np.full((32, 32, 4), (200, 0, 0, 128), np.uint8)))
    assert np.abs(system_ffmpeg.pixels(path, 32, 32).astype(int) - (227, 127, 127)).max() <= 2


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
@pytest.mark.parametrize(
    "times",
    [
        np.arange(60) / float(NTSC),
        np.arange(60) / float(NTSC) + 1.4337,
        np.arange(60) / float(NTSC) + 90_000,
        np.random.default_rng(0).uniform(0.005, 0.3, 60).cumsum(),
        np.r_[np.arange(58) / float(NTSC), 5, 9],
        np.zeros(1),
    ],
    ids=["ntsc", "late", "broadcast-clock", "variable", "slow-end", "one-frame"],
)
def test_every_frame_keeps_its_time(system_ffmpeg, tmp_path, suffix, times):
    path = write(tmp_path / f"out{suffix}", still(np.zeros((32, 32, 3), np.uint8), times.tolist()), frame_rate=NTSC)
    assert system_ffmpeg.times(path) == pytest.approx(times, abs=0.0006, rel=0)
    probe = system_ffmpeg.probe(path)
    end = (
        float(probe["format"]["duration"])
        if suffix in (".mkv", ".webm")
        else times[0] + float(probe["streams"][0]["duration"])
    )
    assert end == pytest.approx(times[-1] + float(1 / NTSC), abs=0.0015, rel=0)


def test_frames_with_the_same_time_are_all_kept(system_ffmpeg, tmp_path):
    times = [0, 0.04, 0.04, 0.08]
    path = write(tmp_path / "out.mp4", still(np.zeros((32, 32, 3), np.uint8), times))
    assert system_ffmpeg.times(path) == pytest.approx(times, abs=0.001)


@pytest.mark.parametrize(
    ("name", "options", "suffix", "codec"),
    [
        ("aac.mp4", {}, ".mp4", "aac"),
        ("aac.mp4", {}, ".mkv", "aac"),
        ("late.mp4", {"output_ts_offset": 2.5}, ".mov", "aac"),
        ("aac.ts", {"acodec": "aac"}, ".mp4", "aac"),
        ("aac.ts", {"acodec": "aac"}, ".mkv", "aac"),
        ("mp2.ts", {}, ".mp4", "aac"),
        ("opus.webm", {"deadline": "realtime"}, ".mp4", "aac"),
        ("opus.webm", {"deadline": "realtime"}, ".mkv", "opus"),
        ("vorbis.mkv", {"ar": 22050}, ".mp4", "aac"),
        ("surround.mkv", {"acodec": "ac3", "ac": 6}, ".mp4", "aac"),
        ("pcm.mov", {"acodec": "pcm_s24le", "ar": 96000}, ".mov", "aac"),
        ("pcm.avi", {"acodec": "pcm_s16le", "ac": 2}, ".mkv", "aac"),
        ("mp3.avi", {}, ".mp4", "aac"),
    ],
)
def test_sound_stays_in_step(system_ffmpeg, tmp_path, name, options, suffix, codec):
    driver = system_ffmpeg.make(name, PATTERN, BEEP_AT_ONE_SECOND, **options)
    path = transcode(driver, tmp_path / f"out{suffix}")
    assert system_ffmpeg.probe(path)["streams"][1]["codec_name"] == codec
    assert system_ffmpeg.times(path) == pytest.approx(system_ffmpeg.times(driver), abs=0.001)
    onset = onset_seconds(system_ffmpeg.sound(driver))
    assert onset > 0.9
    assert onset_seconds(system_ffmpeg.sound(path)) == pytest.approx(onset, abs=0.008)


def test_aac_is_copied_untouched(system_ffmpeg, tmp_path, short_driver):
    path = transcode(short_driver, tmp_path / "out.mp4")
    assert np.array_equal(system_ffmpeg.sound(path)[:72_000], system_ffmpeg.sound(short_driver)[:72_000])


def test_the_default_track_is_the_one_carried(system_ffmpeg, tmp_path):
    default = {"disposition:a:0": 0, "disposition:a:1": "default"}
    driver = system_ffmpeg.make("two.mkv", PATTERN, "sine=duration=2", BEEP_AT_ONE_SECOND, **default)
    assert onset_seconds(system_ffmpeg.sound(transcode(driver, tmp_path / "out.mp4"))) == pytest.approx(1, abs=0.01)


def test_a_silent_driver_gives_no_sound_track(system_ffmpeg, tmp_path):
    path = transcode(system_ffmpeg.make("silent.mp4", PATTERN), tmp_path / "out.mp4")
    assert [stream["codec_type"] for stream in system_ffmpeg.probe(path)["streams"]] == ["video"]


def test_sound_is_interleaved_and_ends_with_the_picture(system_ffmpeg, tmp_path, driver_path):
    frames = still(np.zeros((32, 32, 3), np.uint8), (np.arange(375) / 25).tolist())
    path = write(tmp_path / "out.mp4", frames, sound_from=driver_path)
    packets = sorted(ffmpeg.probe(str(path), show_packets=None)["packets"], key=lambda packet: int(packet["pos"]))
    assert np.abs(np.diff([float(packet["dts_time"]) for packet in packets])).max() < 0.5
    assert float(system_ffmpeg.probe(path)["streams"][1]["duration"]) == pytest.approx(15, abs=0.03)


def test_another_thread_writes_under_an_awkward_name(system_ffmpeg, tmp_path, monkeypatch, short_driver):
    monkeypatch.chdir(tmp_path)
    Path("take:1").mkdir()
    path, frames = Path("take:1/%d [a] 视频.MP4"), noise()
    with open_writer(path, frames, sound_from=short_driver) as writer, ThreadPoolExecutor(1) as thread:
        thread.submit(writer.write, frames).result()
        assert not path.exists()
    assert len(system_ffmpeg.times(path)) == len(frames)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, FileNotFoundError])
def test_the_callers_failure_passes_through_and_leaves_the_earlier_output(tmp_path, failure):
    path = tmp_path / "out.mp4"
    path.write_text("earlier")
    with pytest.raises(failure), open_writer(path, noise()) as writer:
        writer.write(noise())
        raise failure
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
@pytest.mark.parametrize("count", [10, 200])
def test_running_out_of_space(tmp_path, suffix, count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(AnimatorError, match=f"out{suffix} cannot be written.*Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            write(tmp_path / f"out{suffix}", noise(count))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "count", "options", "message"),
    [
        ("out.avi", 1, {}, r"out\.avi.*\.mp4, \.mov, \.mkv"),
        ("out.mp4", 0, {}, "no frames"),
        ("out.mp4", 1, {"sound_from": Path("missing.mp4")}, r"missing\.mp4 does not exist"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, count, options, message):
    with pytest.raises(AnimatorError, match=message):
        write(tmp_path / name, noise(count), **options)
    assert not list(tmp_path.iterdir())
