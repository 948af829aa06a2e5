"""Clocks that start late, rates that headers get wrong, and the doctor's trial video."""

from fractions import Fraction

import av
import numpy as np
import pytest
from faces import animate
from test_media_video_reader import read
from test_media_video_writer import BEEP_AT_ONE_SECOND, PATTERN, onset_seconds, transcode

from animator import media
from animator.api import doctor
from animator.core.batches import Frames


@pytest.mark.parametrize("suffix", [*media.VIDEO_SUFFIXES, ".gif", ""])
@pytest.mark.parametrize("sound", ["aac", "mp2"])
def test_every_format_starts_at_zero_with_its_sound_in_step(system_ffmpeg, tmp_path, suffix, sound):
    late = system_ffmpeg.make("late.ts", PATTERN, BEEP_AT_ONE_SECOND, acodec=sound, output_ts_offset=3600)
    media.Destination(out := tmp_path / f"out{suffix}").write([read(late)], Fraction(25), sound=late)
    times = system_ffmpeg.times(out) if suffix else np.loadtxt(out / "times.csv", delimiter=",", skiprows=1, usecols=1)
    assert times == pytest.approx(np.arange(50) / 25, abs=1e-3)
    if suffix in media.VIDEO_SUFFIXES:
        assert float(system_ffmpeg.probe(out)["format"]["duration"]) == pytest.approx(2, abs=0.08)
        assert onset_seconds(system_ffmpeg.sound(out)) == pytest.approx(1, abs=0.008)


def test_every_job_starts_at_zero(system_ffmpeg, in_tmp_path, tmp_path, short_driver, source_path):
    late = system_ffmpeg.make("late.ts", short_driver, t=0.25, vf="scale=320:180", q=2, output_ts_offset=3600)
    assert animate("track", late, "-o", "take.npz").exit_code == 0
    for job in (
        [source_path, late, "--size", 128],
        [source_path, "take.npz", "--size", 128],
        [late, source_path],
        ["remix", late, "--part", f"nose={source_path}"],
    ):
        assert animate(*job, "-o", "out.mp4", "--overwrite").exit_code == 0
        whole = system_ffmpeg.probe(tmp_path / "out.mp4")["format"]
        assert float(whole["start_time"]) == 0 and float(whole["duration"]) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("stated", [1000, 60])
def test_a_browser_s_rate_comes_from_its_frames(system_ffmpeg, tmp_path, stated):
    milliseconds = (np.arange(46) * 1000 / 30 + np.r_[0, np.random.default_rng(0).uniform(-8, 8, 44), 0]).round()
    with av.open(tmp_path / "camera.webm", "w", container_options={"live": "1"}) as file:
        stream = file.add_stream("libvpx", stated, width=320, height=240, time_base=Fraction(1, 1000))
        for time in milliseconds:
            frame = av.VideoFrame.from_ndarray(np.zeros((240, 320, 3), np.uint8))
            frame.pts, frame.time_base = int(time), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    out = transcode(tmp_path / "camera.webm", tmp_path / "out.mp4")
    assert system_ffmpeg.times(out) == pytest.approx(milliseconds / 1000, abs=1e-4)
    (stream,) = system_ffmpeg.probe(out)["streams"]
    assert stream["level"] == 13 and float(stream["duration"]) == pytest.approx(46 / 30, abs=1e-3)


def test_a_rate_that_the_frames_bear_out_stays_exact(system_ffmpeg):
    with media.VideoReader(system_ffmpeg.make("ntsc.mkv", PATTERN.replace("=25", "=30000/1001"))) as reader:
        assert type(reader.info.frame_rate) is Fraction and reader.info.frame_rate == Fraction(30000, 1001)


def test_tags_that_are_not_utf_8_do_no_harm(system_ffmpeg):
    path = system_ffmpeg.make("old.avi", PATTERN, metadata="title=Zo_ at home")
    path.write_bytes(path.read_bytes().replace(b"Zo_", b"Zo\xeb"))
    assert len(read(path)) == 50


@pytest.mark.parametrize("broken", ["", "open", "pixels"])
def test_the_doctor_writes_and_reads_a_video(monkeypatch, broken):
    def refuse(*arguments, **options):
        raise TypeError("unexpected keyword argument")

    batches = media.VideoReader.batches
    if broken == "open":
        monkeypatch.setattr(av, "open", refuse)
    if broken == "pixels":
        darkened = lambda *arguments: (Frames(each.pixels // 2, each.times) for each in batches(*arguments))  # noqa: E731
        monkeypatch.setattr(media.VideoReader, "batches", darkened)
    finding = next(each for each in doctor.examine("cpu") if each.subject == "Video")
    assert (finding.status, "pip install" in finding.text) == (("broken", True) if broken else ("ok", False))
