"""Folders of frames, animated WebP and interlaced video, each read as the plain video would be."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import animate, psnr
from PIL import Image
from test_media_video_reader import SKIN, flat_colour, mean_error, read

from animator import media
from animator.core.errors import AnimatorError
from animator.core.options import TimeRange

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def folder_of(*names, size=(8, 6)):
    """Each picture's brightness is its place among the names."""
    (folder := Path("take")).mkdir(exist_ok=True)
    for level, name in enumerate(names):
        Image.new("RGB", size, (level,) * 3).save(folder / name)
    return folder


def save_webp(path, pixels, durations):
    first, *rest = map(Image.fromarray, pixels)
    first.save(path, append_images=rest, duration=durations, lossless=True, method=0)
    return path


def test_numbered_pictures_play_in_natural_order():
    folder = folder_of("v2_9.png", "v2_10.PNG", "v2_011.png", "v2_100.png", "cover.png")
    (folder / "._v2_9.png").write_text("macOS")
    (folder / "notes1.txt").write_text("notes")
    frames = read(folder)
    assert frames.pixels[:, 0, 0, 0].tolist() == [0, 1, 2, 3] and frames.times.tolist() == [0, 0.04, 0.08, 0.12]
    with media.VideoReader(folder, TimeRange(0.04, 0.1)) as reader:
        assert next(reader.batches(8)).pixels[:, 0, 0, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("names", "times", "message"),
    [
        (["me.png", "me2.png"], None, "no series of numbered pictures"),
        (["a1.png", "a2.png", "mask1.png"], None, "several series"),
        (["1.png", "2.png"], "file,seconds\n1.png,0\n2.png,1\n3.png,2", r"only one has 3\.png"),
        (["1.png", "2.png"], "file,seconds\n1.png,1\n2.png,0", "run backwards"),
        (["1.png", "2.png"], "file,seconds\n1.png,0\n2.png,soon", "number of seconds"),
    ],
)
def test_a_folder_that_is_no_video_is_refused(names, times, message):
    folder = folder_of(*names)
    if times:
        (folder / "times.csv").write_text(times)
    with pytest.raises(AnimatorError, match=f"take.*{message}"):
        read(folder)


def test_frames_of_another_size_are_refused():
    folder_of("1.png")
    with pytest.raises(AnimatorError, match="take has pictures of different sizes"):
        read(folder_of("2.png", size=(6, 8)))


@pytest.mark.parametrize("output", ["take", "take/000000.png"])
def test_an_input_folder_is_never_replaced(output):
    (folder_of("000000.png") / "times.csv").write_text("file,seconds\n000000.png,0")
    with pytest.raises(AnimatorError, match="inputs are never replaced"):
        media.Destination(Path(output), overwrite=True).check(inputs=[Path("take")], still=True)


def test_a_webp_s_frames_keep_their_times_and_lie_over_white():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 9, 7, 4), np.uint8)
    pixels[:, :4, :, 3], pixels[:, 4:, :, 3] = 255, 0
    frames = read(path := save_webp(Path("sticker.webp"), pixels, [40, 0, 250, 40]))
    assert frames.times.tolist() == [0, 0.04, 0.14, 0.39]
    assert np.array_equal(frames.pixels[:, :4], pixels[:, :4, :, :3]) and frames.pixels[:, 4:].min() == 255
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(AnimatorError, match=r"sticker\.webp is truncated"):
        read(path)


@pytest.mark.parametrize(
    "job", ["PHOTO VIDEO --size 128 --side-by-side", "VIDEO PHOTO", "remix VIDEO --part nose=PHOTO"]
)
def test_a_folder_or_a_webp_gives_what_its_video_gives(system_ffmpeg, short_driver, source_path, job):
    video = system_ffmpeg.make("clip.mp4", short_driver, vf="scale=320:180,fps=10", vframes=4)
    frames = read(video)
    media.Destination(Path("frames")).write([frames], Fraction(10))
    results = []
    for given in (video, "frames", save_webp(Path("clip.webp"), frames.pixels.numpy(), 100)):
        words = [word.replace("VIDEO", str(given)).replace("PHOTO", str(source_path)) for word in job.split()]
        finished = animate(*words, "-o", "out.mp4", "--overwrite")
        assert finished.exit_code == 0, finished.stderr
        results.append(read(Path("out.mp4")))
    for result in results[1:]:
        assert torch.equal(result.pixels, results[0].pixels) and result.times.tolist() == [0, 0.1, 0.2, 0.3]


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize(("name", "codec"), [("tv.ts", "mpeg2video"), ("tv.mp4", "libx264"), ("tv.mov", "prores_ks")])
def test_interlaced_video_loses_its_combing(system_ffmpeg, source_path, name, codec, order):
    pan = "loop=11:1,setpts=N/50/TB,fps=50,crop=192:192:100+n*6:30,format=yuv420p"
    whole = system_ffmpeg.make("whole.mp4", source_path, vf=pan, qp=0)
    options = {"vf": f"interlace={order}:lowpass=0", "flags": "+ildct+ilme", "top": int(order == "tff"), "q": 2}
    path = system_ffmpeg.make(name, whole, vcodec=codec, **options)
    frames, expected = read(path), read(whole).pixels[::2]
    assert frames.times.tolist() == pytest.approx(system_ffmpeg.times(path), abs=1e-5)
    assert psnr(torch.tensor(system_ffmpeg.pixels(path, 192, 192)), expected) < 23 < 28 < psnr(frames.pixels, expected)


def test_deinterlacing_keeps_colours_through_a_change_of_size(system_ffmpeg):
    tagged = "scale=out_color_matrix=bt709:out_range=pc,format=yuv420p"
    parts = [
        system_ffmpeg.make(f"{n}.h264", f"{flat_colour(size)},{tagged}", colorspace="bt709", color_range="pc", **flags)
        for n, (size, flags) in enumerate(
            [("96x64", {}), ("96x64", {"flags": "+ildct"}), ("48x32", {"flags": "+ildct"})]
        )
    ]
    Path("tv.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    pixels = read(Path("tv.h264")).pixels
    assert pixels.shape == (6, 64, 96, 3) and mean_error(pixels, SKIN) < 2
