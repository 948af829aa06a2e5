import struct
from fractions import Fraction
from pathlib import Path

import ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image

from animator.core.batches import Frames
from animator.core.errors import AnimatorError
from animator.media import VideoInfo, VideoReader, is_photo

# Pale, as FFmpeg versions differ in where they place chroma samples.
PATTERN = "testsrc2=size=96x64:rate=25:duration=2,hue=s=0.1"
TONE = "sine=duration=2"
SKIN = (200, 140, 110)


def read(path):
    with VideoReader(path) as reader:
        frames = Frames.join(list(reader.batches(8)))
    assert frames.pixels.shape[1:] == (reader.info.height, reader.info.width, 3)
    return frames


def mean_error(pixels, expected):
    return np.abs(np.asarray(pixels, float) - expected).mean()


def flat_colour(size="96x64"):
    return f"color=0x{bytes(SKIN).hex()}:size={size}:duration=0.08,format=rgb24"


def test_info_and_batches(short_driver):
    with VideoReader(short_driver) as reader:
        batches = list(reader.batches(16))
    assert reader.info == VideoInfo(640, 360, Fraction(24000, 1001), 36)
    assert [len(batch) for batch in batches] == [16, 16, 4]
    assert (batches[0].pixels.dtype, batches[0].times.dtype) == (torch.uint8, torch.float64)
    assert torch.equal(Frames.join(batches).pixels, read(short_driver).pixels)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h264.mp4", {}),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov", "g": 10}),
        ("hevc.mov", {"vcodec": "libx265", "preset": "ultrafast"}),
        ("prores.mov", {"vcodec": "prores"}),
        ("h264.mkv", {}),
        ("unfinished.mkv", {"live": 1}),
        ("av1.mkv", {"vcodec": "libaom-av1", "cpu-used": 8, "usage": "realtime"}),
        ("vp9.webm", {"deadline": "realtime"}),
        ("h264.ts", {"vcodec": "libx264"}),
        ("mpeg2.mpg", {"vcodec": "mpeg2video"}),
        ("mjpeg.avi", {"vcodec": "mjpeg"}),
        ("h264.avi", {"vcodec": "libx264"}),
        ("mpeg4.avi", {"vcodec": "mpeg4", "bf": 2}),
        ("bare.h264", {}),
        ("moving.gif", {}),
    ],
)
def test_containers_and_codecs(system_ffmpeg, name, options):
    path = system_ffmpeg.make(name, PATTERN, **options)
    frames = read(path)
    assert not is_photo(path)
    assert mean_error(frames.pixels, system_ffmpeg.pixels(path, 96, 64)) < 1.5
    assert np.diff(frames.times) == pytest.approx(np.full(49, 0.04), abs=1e-6)


def test_frame_count_is_estimated_where_the_header_has_none(system_ffmpeg):
    with VideoReader(system_ffmpeg.make("clip.mkv", PATTERN)) as reader:
        assert reader.info.frame_count_from_header == 50


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_variable_rate_and_late_start_are_kept(system_ffmpeg, name):
    uneven = f"{PATTERN},select='lt(mod(n,7),3)'"
    path = system_ffmpeg.make(name, uneven, vcodec="libx264", vsync="passthrough", output_ts_offset=3.2)
    assert read(path).times.tolist() == pytest.approx(system_ffmpeg.times(path), abs=1e-6)
    assert read(path).times[0] >= 3.2


@pytest.mark.parametrize("name", ["trimmed.mp4", "trimmed.mkv"])
def test_a_clip_trimmed_without_encoding_is_whole(system_ffmpeg, name):
    whole = system_ffmpeg.make("whole.mp4", PATTERN, TONE, g=20)
    path = system_ffmpeg.make(name, ffmpeg.input(str(whole), ss=0.5), t=1, codec="copy")
    assert read(path).times.tolist() == pytest.approx(system_ffmpeg.times(path), abs=1e-6)


@pytest.mark.parametrize("name", ["trimmed.mp4", "trimmed.mkv"])
@pytest.mark.parametrize(
    "options",
    [
        {"vcodec": "libx264", "x264-params": "open-gop=1:keyint=14:b-adapt=0:scenecut=0"},
        {"vcodec": "libx265", "x265-params": "keyint=14:b-adapt=0", "preset": "ultrafast"},
        {"vcodec": "mpeg2video", "g": 14, "bf": 2},
    ],
    ids=["h264", "hevc", "mpeg2"],
)
def test_a_clip_trimmed_at_an_open_group_of_pictures_is_whole(system_ffmpeg, name, options):
    whole = system_ffmpeg.make("whole.mp4", PATTERN, **options)
    path = system_ffmpeg.make(name, ffmpeg.input(str(whole), ss=0.7), codec="copy")
    assert mean_error(read(path).pixels[-30:], system_ffmpeg.pixels(whole, 96, 64)[-30:]) < 1.5


def test_a_broadcast_joined_between_keyframes_starts_at_the_next(system_ffmpeg):
    path = system_ffmpeg.make("clip.ts", PATTERN, vcodec="libx264", g=25)
    whole = read(path)
    path.write_bytes(path.read_bytes()[188 * 30 :])
    assert torch.equal(read(path).pixels, whole.pixels[25:])


def test_sound_that_outlasts_the_picture_is_not_truncation(system_ffmpeg):
    assert len(read(system_ffmpeg.make("clip.mkv", PATTERN, "sine=duration=5"))) == 50


@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
@pytest.mark.parametrize("is_turned", [False, True])
def test_display_matrices(system_ffmpeg, across, down, is_turned):
    path = system_ffmpeg.make("phone.mp4", PATTERN, vframes=2)
    a, b, c, d = (0, down, across, 0) if is_turned else (across, 0, 0, down)
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(data)
    expected = system_ffmpeg.pixels(path, *((64, 96) if is_turned else (96, 64)))
    assert mean_error(read(path).pixels, expected) < 1.5


def test_non_square_pixels_are_stretched_before_turning(system_ffmpeg):
    wide = system_ffmpeg.make("wide.mp4", f"{PATTERN},setsar=3/2", vframes=2)
    turned = system_ffmpeg.make("turned.mp4", wide, codec="copy")
    data = bytearray(turned.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    turned.write_bytes(data)
    stretched = Image.fromarray(system_ffmpeg.pixels(wide, 96, 64)[0]).resize((144, 64), Image.Resampling.BILINEAR)
    assert mean_error(read(wide).pixels[0], np.array(stretched)) < 3
    assert np.array_equal(read(turned).pixels[0], np.rot90(read(wide).pixels[0].numpy(), -1))


def test_a_change_of_size_keeps_the_first_size(system_ffmpeg, tmp_path):
    parts = [system_ffmpeg.make(f"{size}.h264", flat_colour(size)) for size in ("96x64", "48x32")]
    (tmp_path / "call.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    pixels = read(tmp_path / "call.h264").pixels
    assert pixels.shape == (4, 64, 96, 3)
    assert mean_error(pixels, SKIN) < 2


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
def test_tagged_colours(system_ffmpeg, matrix, levels, pixel_format):
    source = f"{flat_colour()},scale=out_color_matrix={matrix}:out_range={levels},format={pixel_format}"
    path = system_ffmpeg.make("clip.mp4", source, colorspace=matrix, color_range=levels, qp=0)
    assert np.abs(read(path).pixels.numpy().astype(int) - SKIN).max() <= 2


@pytest.mark.parametrize(("size", "matrix"), [("640x480", "bt601"), ("1280x720", "bt709")])
def test_untagged_colours_go_by_size(system_ffmpeg, size, matrix):
    source = f"{flat_colour(size)},scale=out_color_matrix={matrix},format=yuv420p"
    path = system_ffmpeg.make("clip.mp4", source, colorspace="unknown", qp=0)
    assert np.abs(read(path).pixels.numpy().astype(int) - SKIN).max() <= 2


@pytest.mark.parametrize("curve", ["smpte2084", "arib-std-b67"])
def test_hdr_comes_back_near_its_sdr_original(system_ffmpeg, curve):
    to_hdr = f"zscale=tin=bt709:pin=bt709:t={curve}:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
    tags = {"color_trc": curve, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    path = system_ffmpeg.make("hdr.mp4", flat_colour(), vf=f"format=gbrp,{to_hdr}", qp=0, **tags)
    assert mean_error(read(path).pixels, SKIN) < 8


def test_cover_art_is_not_the_video(system_ffmpeg):
    cover = system_ffmpeg.make("cover.png", flat_colour("200x200"), vframes=1)
    clip = system_ffmpeg.make("clip.mp4", cover, PATTERN, **{"c:v:0": "png", "disposition:v:0": "attached_pic"})
    song = system_ffmpeg.make("song.m4a", cover, TONE, **{"c:v:0": "png", "disposition:v:0": "attached_pic"})
    assert read(clip).pixels.shape == (50, 64, 96, 3)
    with pytest.raises(AnimatorError, match=r"song\.m4a has no video track"):
        read(song)


@pytest.mark.parametrize("name", ["take:1.mp4", "concat:a.mp4", "frame%d.png", "[a] 视频.mp4", "-"])
def test_names_are_only_names(short_driver, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(short_driver.read_bytes())
    assert len(read(Path(name))) == 36


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.mp4", "These are notes.\n" * 100),
        ("script.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
    ids=["text", "concat", "playlist"],
)
def test_text_is_not_a_video_even_if_it_names_one(system_ffmpeg, tmp_path, name, text):
    system_ffmpeg.make("other.ts", PATTERN)
    (tmp_path / name).write_text(text)
    with pytest.raises(AnimatorError, match=f"{name} is not a video"):
        read(tmp_path / name)


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cut.mp4", {}),
        ("cut.mp4", {"movflags": "+faststart"}),
        ("cut.mkv", {}),
        ("cut.webm", {"deadline": "realtime"}),
        ("cut.avi", {}),
        ("cut.gif", {}),
    ],
)
def test_truncated_video(system_ffmpeg, name, options, kept):
    path = system_ffmpeg.make(name, *([PATTERN] if name == "cut.gif" else [PATTERN, TONE]), **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept) | 1])
    with pytest.raises(AnimatorError, match=f"{name} is truncated"):
        read(path)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_video_cut_exactly_between_frames(system_ffmpeg, name):
    path = system_ffmpeg.make(name, PATTERN, movflags="+faststart")
    packet = ffmpeg.probe(str(path), show_packets=None)["packets"][30]
    path.write_bytes(path.read_bytes()[: int(packet["pos"]) - (8 if name == "cut.avi" else 0)])
    with pytest.raises(AnimatorError, match=f"{name} is truncated"):
        read(path)


@pytest.mark.parametrize("name", ["hole.mp4", "hole.mkv", "hole.ts", "hole.avi"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_video_with_a_hole(system_ffmpeg, name, codec):
    path = system_ffmpeg.make(name, PATTERN, vcodec=codec, g=10)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    path.write_bytes(data)
    with pytest.raises(AnimatorError, match=f"{name} is truncated or damaged"):
        read(path)
