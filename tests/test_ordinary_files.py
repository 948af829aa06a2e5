"""Photos and videos as cameras and editors really save them, through every command that takes one.

Each must give what the clean file gives.
"""

import struct
import sys

import ffmpeg
import numpy as np
import pytest
import torch
from conftest import SystemFfmpeg
from faces import animate, portrait, psnr, read_video, write_video
from PIL import ExifTags, Image
from test_media_photos import display_p3_profile

import animator
from animator import media
from benchmarks.stopwatch import measure

AWKWARD = "照片: [1] %d 'é'"
PRIVATE = "Elm Street"


def succeeds(*words):
    finished = animate(*words)
    assert finished.exit_code == 0, finished.stderr


def in_p3(image):
    linear = ((np.array(image) / 255 + 0.055) / 1.055) ** 2.4
    from_srgb = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
    return Image.fromarray(((1.055 * (linear @ from_srgb.T) ** (1 / 2.4) - 0.055) * 255).round().astype(np.uint8))


def phone_tags():
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Model: PRIVATE})
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = PRIVATE.encode()
    return {"exif": tags.tobytes(), "quality": 98, "icc_profile": display_p3_profile()}


PHOTOS = {
    "phone.jpg": lambda image, path: in_p3(image).rotate(90, expand=True).save(path, **phone_tags()),
    "phone.heic": lambda image, path: in_p3(image).rotate(90, expand=True).save(path, **phone_tags()),
    "web.avif": lambda image, path: image.save(path, quality=98),
    "print.tif": lambda image, path: image.convert("CMYK").save(path),
    "palette.bmp": lambda image, path: image.quantize(dither=Image.Dither.NONE).save(path),
    f"{AWKWARD}.webp": lambda image, path: image.save(path, lossless=True),
    "deep.png": lambda image, path: SystemFfmpeg(path.parent).make(
        path.name, path.with_name("clean.png"), pix_fmt="rgb48be"
    ),
    "grey.png": lambda image, path: Image.fromarray(np.array(image.convert("L")).astype(np.uint16) * 257).save(path),
}


@pytest.fixture(scope="module")
def clean(source_path, source2_path, tmp_path_factory):
    """Its sides are odd."""
    folder = tmp_path_factory.mktemp("ordinary")
    media.write_photo(folder / "clean.png", portrait(source_path)[0][:241, 100:355])
    Image.open(folder / "clean.png").convert("L").convert("RGB").save(folder / "clean-grey.png")
    Image.open(source2_path).resize((256, 300)).save(folder / "other.png")
    write_video(folder / "camera.mp4", [media.read_photo(folder / "other.png")] * 3)
    return folder


def from_photo(photo, clean):
    """Each command's picture."""
    other, out = clean / "other.png", clean / f"from {photo.name}"
    if not out.exists():
        out.mkdir()
        (out / "jobs.csv").write_text(f'source,driver,output\n"{photo}",{other},job.png\n')
        for name, words in {
            "source.png": [photo, other],
            "driver.png": [other, photo],
            "edit.png": ["edit", photo, "--smile", -0.5],
            "like.png": ["edit", other, "--like", photo],
            "background.png": [other, other, "--background", photo],
            "sample.png": ["sample", photo, "--count", 1, "--variety", 0],
            "parse.png": ["parse", photo],
            "receptor.png": ["remix", photo, "--part", f"mouth={other}"],
            "donor.png": ["remix", other, "--part", f"mouth={photo}", "--texture", "donor"],
            "genes.npz": ["genes", photo],
            "from_genes.png": ["remix", other, "--part", f"nose={out / 'genes.npz'}"],
            "batch": ["batch", out / "jobs.csv"],
        }.items():
            succeeds(*words, "-o", out / name)
        succeeds("live", photo, "--camera", clean / "camera.mp4", "--no-window", "--record", out / "live.mp4")
    assert not any(PRIVATE.encode() in path.read_bytes() for path in out.rglob("*.*") if path.is_file())
    assert all(b"Synthetic media" in path.read_bytes() for path in (*out.rglob("*.png"), out / "live.mp4"))
    return {path.stem: media.read_photo(path) for path in out.rglob("*.png")} | {
        "live": read_video(out / "live.mp4").pixels[0]
    }


@pytest.mark.parametrize("name", PHOTOS)
def test_a_photo_gives_the_clean_one_s_results(clean, system_ffmpeg, name):
    PHOTOS[name](Image.open(clean / "clean.png"), clean / name)
    results, expected = (
        from_photo(clean / name, clean),
        from_photo(clean / f"clean{'-grey' * (name == 'grey.png')}.png", clean),
    )
    assert results["source"].shape == (241, 255, 3) and results["live"].shape == (242, 256, 3)
    assert (results.pop("parse") == expected.pop("parse")).all(2).float().mean() > 0.97
    assert (
        len(results) == 11
        and {job: score for job in results if (score := psnr(results[job], expected[job])) < 29} == {}
    )


def test_alpha_is_kept_by_every_command_that_can(clean):
    picture = media.read_photo(clean / "clean.png")
    alpha = torch.full_like(picture[..., :1], 255).index_fill(1, torch.arange(20), 0)
    media.write_photo(clean / "alpha.png", torch.cat([picture, alpha], 2))
    results = from_photo(clean / "alpha.png", clean)
    for job in ("source", "edit", "receptor", "job"):
        assert results[job][:, :10, 3].max() == 0 and results[job][:, 40:, 3].min() == 255


def turned(path):
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, 1 << 16, 0)  # a mirror, too
    path.write_bytes(data)


LOSSLESS = {"vcodec": "libx264", "qp": 4}
TO_HDR = "format=gbrp,zscale=tin=bt709:pin=bt709:t=arib-std-b67:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
VIDEOS = {
    "phone.mov": {"vf": "transpose=0", "metadata": f"location={PRIVATE}", "metadata:g": f"title={PRIVATE}", **LOSSLESS},
    "anamorphic.ts": {"vf": "scale=240:180,setsar=4/3", "acodec": "mp2", **LOSSLESS},
    "full-range.webm": {
        "vf": "scale=out_color_matrix=bt709:out_range=pc",
        "colorspace": "bt709",
        "color_range": "pc",
        "lossless": 1,
        "deadline": "realtime",
    },
    "hdr.mp4": {
        "vf": TO_HDR,
        "color_trc": "arib-std-b67",
        "color_primaries": "bt2020",
        "colorspace": "bt2020nc",
        "vcodec": "libx265",
        "crf": 8,
        "preset": "ultrafast",
    },
    f"{AWKWARD}.mkv": {"output_ts_offset": 3.2, "acodec": "pcm_s16le", **LOSSLESS},
}


@pytest.fixture(scope="module")
def clean_video(clean, driver_path):
    """At 29.97 fps, with sound."""
    cut = ffmpeg.input(str(driver_path), ss=2.2, t=0.6)
    return SystemFfmpeg(clean).make("clean.mp4", cut, vf="scale=320:180,fps=30000/1001", vframes=12, **LOSSLESS)


def from_video(video, clean):
    photo, out = clean / "clean.png", clean / f"from {video.name}"
    if not out.exists():
        out.mkdir()
        (out / "jobs.csv").write_text(f'source,driver,output\n{photo},"{video}",job.mp4\n')
        for name, words in {
            "driver.mp4": [photo, video, "--side-by-side"],
            "source.mp4": [video, photo],
            "take.npz": ["track", video],
            "remix.mp4": ["remix", video, "--part", f"nose={photo}"],
            "aus.csv": ["aus", video],
            "batch": ["batch", out / "jobs.csv"],
        }.items():
            succeeds(*words, "-o", out / name)
    assert not any(PRIVATE.encode() in path.read_bytes() for path in out.rglob("*.*") if path.is_file())
    return out


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_gives_the_clean_one_s_results(clean, clean_video, system_ffmpeg, name):
    video = SystemFfmpeg(clean).make(name, clean_video, **VIDEOS[name])
    if name == "phone.mov":
        turned(video)
    out, expected = from_video(video, clean), from_video(clean_video, clean)
    for job in ("driver.mp4", "source.mp4", "remix.mp4", "batch/job.mp4"):
        picture, sound = system_ffmpeg.probe(out / job)["streams"]
        ours, theirs = (
            torch.tensor(system_ffmpeg.pixels(each / job, picture["width"], picture["height"]))
            for each in (out, expected)
        )
        assert psnr(ours, theirs) > 28 and (picture["color_space"], sound["codec_name"]) == ("bt709", "aac"), job
        times = system_ffmpeg.times(video)
        assert system_ffmpeg.times(out / job) == pytest.approx(times - times[0], abs=1e-3)
    with np.load(out / "take.npz") as ours, np.load(expected / "take.npz") as theirs:
        assert np.abs(ours["points"] - theirs["points"]).mean() < 0.5
    ours, theirs = (np.loadtxt(each / "aus.csv", delimiter=",", skiprows=1) for each in (out, expected))
    assert np.abs(ours - theirs).mean() < 0.15
    stats = animator.live(clean / "clean.png", camera=video, window=False, record=out / "live.mp4")
    assert (
        stats["frames"] + stats["dropped"] == 12
        and psnr(read_video(out / "live.mp4").pixels[0, :241, :255], media.read_photo(clean / "clean.png")) > 24
    )


def test_a_report_reads_a_phone_s_video_as_the_clean_one(clean, driver_path, system_ffmpeg):
    upright = system_ffmpeg.make("upright.mp4", driver_path, vf="scale=320:180", t=6, **LOSSLESS)
    turned(phone := system_ffmpeg.make(f"{AWKWARD}.mov", upright, **VIDEOS["phone.mov"]))
    assert animator.report(upright, phone).consistency > 0.95


@pytest.mark.parametrize("command", ["track", "aus", "remix", "source"])
def test_frames_without_a_face_are_named_and_kept(clean, clean_video, tmp_path, command):
    frames = read_video(clean_video).pixels
    frames[:2] = frames[4:6] = 90
    video, photo = write_video(tmp_path / "gaps.mp4", frames), clean / "clean.png"
    if command == "aus":
        succeeds("aus", video, "-o", tmp_path / "out.csv")
        assert np.flatnonzero(
            np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)["success"] == 0
        ).tolist() == [0, 1, 4, 5]
        return
    words = {"track": ["track", video], "remix": ["remix", video, "--part", f"nose={photo}"], "source": [video, photo]}[
        command
    ]
    finished = animate(*words, "-o", output := tmp_path / ("out.npz" if command == "track" else "out.mp4"))
    assert "frames 0-1, 4-5" in finished.stderr
    if command != "track":
        assert (read_video(output).pixels[[0, 1, 4, 5]].float() - 90).abs().mean() < 2


@pytest.mark.parametrize("seconds", [0.5, 2])
def test_a_source_video_at_another_rate_and_length_is_aligned_by_time(clean, system_ffmpeg, seconds):
    """A bar at the source's edge says which of its frames is shown."""
    frames = media.read_photo(clean / "clean.png")[:240, :254].repeat(round(seconds * 10), 1, 1, 1)
    frames[:, 225:] = (torch.arange(len(frames)) * 12).byte()[:, None, None, None]
    source = system_ffmpeg.make(
        "source.mp4", ffmpeg.input(str(write_video(clean / "bars.mp4", frames)), r=10), **LOSSLESS
    )
    driver = system_ffmpeg.make("driver.mp4", ffmpeg.input(str(clean / "other.png"), loop=1, framerate=24), t=1)
    succeeds(source, driver, "-o", result := source.with_name("out.mp4"))
    shown = system_ffmpeg.pixels(result, 254, 240)[:, 232:, :30].mean((1, 2, 3)) / 12
    assert np.abs(shown - np.minimum(np.arange(24) / 2.4, len(frames) - 1)).max() < 0.7


def test_memory_does_not_grow_with_a_driver_s_length(clean, clean_video, system_ffmpeg):
    peaks = []
    for times in (20, 200):
        driver = system_ffmpeg.make(
            f"{times}.mp4", ffmpeg.input(str(clean_video), stream_loop=times).video, vcodec="copy"
        )
        job = [clean / "clean.png", driver, "--size", 128, "--renderer", "warp", "-o", driver.with_suffix(".mkv")]
        peaks.append(measure([sys.executable, "-m", "animator", *job]).peak_memory_mb)
    assert peaks[1] < peaks[0] + 100  # holding the longer one's frames would take 400 MB
