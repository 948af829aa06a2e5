from pathlib import Path

import pytest
import torch
from faces import acted, animate, portrait, psnr, read_video, state_of, tracked

import animator
from animator.face import openness
from animator.face.fit import FaceFit
from animator.motion.sliders import slider_table, with_sliders

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def clip(short_driver, system_ffmpeg):
    return system_ffmpeg.make("clip.mp4", short_driver, ss=1, t=0.3)


def test_a_video_with_no_slider_comes_back(clip):
    animator.edit(clip, "frames/")
    assert psnr(read_video(Path("frames")).pixels, read_video(clip).pixels) > 45


def test_keyframes_follow_the_videos_clock_and_its_sound_stays(clip, system_ffmpeg):
    Path("keys.csv").write_text("time,Happy,Eye contact\n0.05,0,no\n0.15,1,yes\n9,1,\n")
    assert animate("edit", clip, "--keyframes", "keys.csv").exit_code == 0
    before, after = read_video(clip), read_video(output := Path("clip--keys.mp4"))
    assert after.times.tolist() == pytest.approx((before.times - before.times[0]).tolist(), abs=1e-3)
    assert [each["codec_type"] for each in system_ffmpeg.probe(output)["streams"]] == ["video", "audio"]
    old, new = (openness.smile(FaceFit.from_points(tracked(each.pixels).points).frontal) for each in (before, after))
    assert abs(new[0] - old[0]) < 0.03 and new[-1] - old[-1] > 0.08


def test_a_video_refuses_a_picture_as_output_and_a_photo_to_be_like(clip, source_path):
    assert "as the video's driver" in animate("edit", clip, "--like", source_path).output
    assert animate("edit", clip, "--smile", 1, "-o", "a.png").exit_code == 1


@pytest.mark.parametrize("slider", [{"smile": 1}, {"smile": -1}, {"surprised": 1}, {"disgusted": 1}, {"eyes": 1}])
def test_speech_and_blinks_pass_through_sliders(source2_path, slider):
    source = FaceFit.from_points(points := portrait(source2_path)[1])
    own = state_of(torch.stack([acted(points, lids=(0, 0)), acted(points, jaw=0.3), acted(points, jaw=0.6)]))
    before, after = FaceFit(own), FaceFit(with_sliders(own, slider_table(slider, 3), source, speaks=True))
    assert after.eye_heights[0].max() < 0.01
    assert after.lip_gaps[0, 4] < 2 * before.lip_gaps[0, 4].clamp(min=0.002)
    assert (after.lip_gaps[:, 4].diff() > 0.9 * before.lip_gaps[:, 4].diff()).all()
