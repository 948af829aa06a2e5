"""What the main command's options do to the picture."""

from fractions import Fraction
from pathlib import Path

import ffmpeg
import numpy as np
import pytest
import torch
from faces import CPU, acted, animate, clock, followed, head_of, portrait, psnr, read_video, tracked, write_video
from PIL import Image

import animator
from animator import media
from animator.core.batches import Frames
from animator.face import openness
from animator.tracking import Tracker

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def changes(source, **following):
    """The mouth, eyes and yaw that a shouting, blinking, turning driver gives, less the source's."""
    driver = [source] * 20 + [acted(source, jaw=0.4, lids=(0.0, 0.0), degrees=(10, 0, 0))] * 8
    heads = head_of(torch.stack([source, followed(source, driver, **following)[-1]]))
    signals = openness.lip_gaps(heads.shape)[:, 4], openness.eye_heights(heads.shape)[:, 0], heads.angles[:, 0]
    return torch.stack(signals).diff()[:, 0]


@pytest.mark.parametrize("mode", ["relative", "absolute"])
@pytest.mark.parametrize(
    ("following", "shares"),
    [
        ({"strength": 0}, [0, 0, 0]),
        ({"strength": 0.5}, [0.5, 1, 0.5]),
        ({"strength": 1.5}, [1.5, 1, 1.5]),
        ({"regions": ["mouth"]}, [1, 0, 0]),
        ({"regions": ["eyes", "pose"]}, [0, 1, 1]),
    ],
)
def test_strength_and_regions(source2_path, mode, following, shares):
    source = portrait(source2_path)[1]
    assert (changes(source, mode=mode, **following) / changes(source, mode=mode)).tolist() == pytest.approx(
        shares, abs=0.1
    )


def test_crop_size_and_side_by_side(source_path, source2_path):
    animate(source_path, source_path, "--crop", "--size", 300, "-o", "head.png")
    head = media.read_photo(Path("head.png"))
    assert head.shape == (300, 300, 3)
    assert Tracker(CPU).locate(head)[:, 0].mean() == pytest.approx(150, abs=6)
    animate(source2_path, source_path, "--side-by-side", "--size", "2000x512", "-o", "both.png")
    both = media.read_photo(Path("both.png"))
    assert both.shape == (512, 512 + 437, 3)
    assert torch.equal(both[:, :512], portrait(source_path)[0])


@pytest.mark.parametrize(
    ("background", "shown"),
    [("00b140", [0, 177, 64]), ("Navy", [0, 0, 128]), ("sky.png", [9, 99, 199]), ("transparent", None)],
)
def test_another_background(source_path, background, shown):
    Image.new("RGB", (90, 40), (9, 99, 199)).save("sky.png")
    assert animate("edit", source_path, "--background", background, "--roll", 8, "-o", "out.png").exit_code == 0
    result = media.read_photo(Path("out.png"))
    for beside in (result[10:150, 10:120], result[10:150, 330:]):  # the flag and the shuttle
        assert (beside == torch.tensor(shown)).all() if shown else not beside[..., 3].any()
    assert torch.equal(result[300:400, 150:250, :3], portrait(source_path)[0][300:400, 150:250])


@pytest.mark.parametrize("name", ["out.webm", "out.mov", "out.gif"])
def test_transparency_is_kept(source_path, short_driver, system_ffmpeg, name):
    animate(source_path, short_driver, "--background", "transparent", "--end", 0.2, "-o", name)
    decoder = {"vcodec": "libvpx-vp9"} if name == "out.webm" else {}
    data = ffmpeg.input(name, **decoder).output("pipe:", format="rawvideo", pix_fmt="rgba").run(quiet=True)[0]
    alpha = np.frombuffer(data, np.uint8).reshape(-1, 512, 512, 4)[..., 3]
    assert alpha[:, :100, 400:].max() < 8 and alpha[:, 90:140, 200:250].min() > 247


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [("a.webm", "vp9", "opus"), ("a.mp4", "hevc", "aac"), ("a.mp4", "av1", "aac"), ("a.mov", "prores", "aac")],
)
def test_codecs(source_path, short_driver, system_ffmpeg, name, codec, sound):
    animate(source_path, short_driver, "--strength", 0, "--end", 0.4, "--codec", codec, "-o", name)
    probed = system_ffmpeg.probe(Path(name))
    assert [stream["codec_name"] for stream in probed["streams"]] == [codec, sound]
    assert "Synthetic" in str(probed["format"]["tags"])
    assert system_ffmpeg.times(Path(name)) == pytest.approx(system_ffmpeg.times(short_driver)[:10], abs=1e-3)
    assert psnr(torch.tensor(system_ffmpeg.pixels(Path(name), 512, 512)), portrait(source_path)[0]) > 33


def test_a_gif_and_a_folder_hold_the_same_frames(source_path, short_driver, system_ffmpeg):
    prepared = animator.Animator(source_path, crop=True)
    prepared.write(short_driver, "out.gif")
    prepared.write(short_driver, "frames")
    frames = torch.stack([media.read_photo(path) for path in sorted(Path("frames").glob("*.png"))])
    times = system_ffmpeg.times(short_driver)
    assert np.loadtxt("frames/times.csv", delimiter=",", skiprows=1, usecols=1) == pytest.approx(times, abs=1e-5)
    assert system_ffmpeg.times(Path("out.gif")) == pytest.approx(times, abs=0.006)
    assert psnr(torch.tensor(system_ffmpeg.pixels(Path("out.gif"), *frames.shape[1:3])), frames) > 31
    with Image.open("out.gif") as gif:
        assert gif.info["loop"] == 0 and b"Synthetic" in gif.info["comment"]

    prepared.write(short_driver, "frames", end=0.1, overwrite=True)
    assert len(list(Path("frames").glob("*.png"))) == 3
    Path("frames/thesis.txt").write_text("mine")
    with pytest.raises(animator.AnimatorError, match="in use"):
        prepared.write(short_driver, "frames", overwrite=True)
    assert sorted(path.name for path in Path().iterdir()) == ["frames", "out.gif"]


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_start_and_end_keep_the_sound_in_step(source_path, short_driver, system_ffmpeg, name):
    beep = "aevalsrc=sin(2*PI*880*t)*gte(t\\,1):d=1.5"
    driver = system_ffmpeg.make("beep.mp4", ffmpeg.input(str(short_driver)).video, beep)
    animate(source_path, driver, "--start", "0:00.5", "--end", 1.25, "-o", name)
    times = system_ffmpeg.times(driver)
    kept = times[(times >= 0.5) & (times < 1.25)]
    assert system_ffmpeg.times(Path(name)) == pytest.approx(kept - kept[0], abs=1e-3)
    assert np.argmax(np.abs(system_ffmpeg.sound(Path(name))) > 0.1) / 48000 == pytest.approx(1 - kept[0], abs=0.01)


@pytest.fixture
def pair(source_path, source2_path):
    picture = torch.cat([portrait(source_path)[0][:, :330], portrait(source2_path)[0][:512, 100:]], 1)
    media.write_photo(Path("pair.png"), picture)
    return picture


@pytest.mark.parametrize(("face", "moved"), [(None, [False, True]), (1, [True, False]), ("all", [True, True])])
def test_faces_are_chosen_from_the_left(pair, face, moved):
    result = torch.from_numpy(animator.Animator("pair.png", face=face).edit(mouth=0.6))
    before, after = (openness.lip_gaps(head_of(Tracker(CPU).locate_all(each)).shape)[:, 4] for each in (pair, result))
    assert (after - before > 0.08).tolist() == moved


def test_the_drivers_face_is_chosen_from_the_left(pair):
    write_video(Path("pair.mp4"), [pair] * 10)
    animate("track", "pair.mp4", "--driver-face", 1)
    assert np.load("pair.motion.npz")["points"][..., 0].max() < 330
    assert "fewer than 3 faces" in animate("track", "pair.mp4", "--driver-face", 3, "-o", "third.npz").stderr


def test_a_video_source_keeps_its_head_and_takes_the_drivers_expression(source_path, source2_path):
    """The source rolls and blinks at 10 fps. The driver, at 30 fps and longer, opens its mouth."""
    source, driver = animator.Animator(source_path), animator.Animator(source2_path)
    Path("source.csv").write_text("time,roll,eyes\n0.4,,0\n0.5,,-1\n0.6,,0\n1,12,")
    Path("driver.csv").write_text("time,mouth,roll\n0.7,0,\n1,0.6,-10\n1.3,0.6,")
    animator.edit(source_path, "source.mp4", keyframes="source.csv", frame_rate=10)
    animator.edit(source2_path, "driver.mp4", keyframes="driver.csv")
    assert animate("source.mp4", "driver.mp4").exit_code == 0
    result = read_video(Path("source--driver.mp4")).pixels
    heads = head_of(tracked(result).points)
    assert len(result) == 40
    assert (heads.angles[-1, 2] - heads.angles[0, 2]).rad2deg() == pytest.approx(12, abs=3)
    gaps, eyes = openness.lip_gaps(heads.shape)[:, 4], openness.eye_heights(heads.shape).mean(1)
    assert gaps[:18].max() < 0.03 and gaps[-1] > 0.12
    assert eyes[15] > 0.6 * eyes[0]
    assert psnr(result[:, 300:], torch.from_numpy(source.edit())[300:]) > 30

    media.write_photo(Path("shout.png"), torch.from_numpy(driver.edit(mouth=0.6)))
    assert animator.animate("source.mp4", "shout.png", crop=True, background="red").frame_count == 11


def test_the_background_is_replaced_in_an_upside_down_photo_too(source_path):
    picture = portrait(source_path)[0]
    upright, turned = (
        torch.from_numpy(animator.Animator(each.numpy(), background="transparent").edit())[..., 3] / 255
        for each in (picture, picture.flip(0, 1))
    )
    assert (upright - turned.flip(0, 1)).abs().mean() < 0.02


def test_after_a_cut_a_video_source_s_second_person_is_animated_as_if_alone(source_path, source2_path):
    first, second = portrait(source_path)[0], portrait(source2_path)[0][:512]
    media.write_photo(Path("shout.png"), torch.from_numpy(animator.Animator(source_path).edit(mouth=0.5)))
    for name, pictures in {"both": [first] * 8 + [second] * 8, "alone": [second] * 8}.items():
        media.Destination(Path(name)).write([Frames(torch.stack(pictures), clock(len(pictures)))], Fraction(30))
        animator.animate(name, "shout.png", f"{name}-out")
    after_cut, alone = (read_video(Path(name)).pixels[-1, 130:330, 170:360] for name in ("both-out", "alone-out"))
    assert psnr(after_cut, alone) > 30 > psnr(second[130:330, 170:360], alone)
