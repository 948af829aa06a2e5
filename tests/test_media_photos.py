import struct
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms

from animator.core.errors import AnimatorError
from animator.media import PHOTO_SUFFIXES, decode_photo, is_photo, read_photo, write_photo

COLOURS = np.array([[[200, 60, 50], [60, 180, 70]], [[50, 70, 190], [128, 128, 128]]], np.uint8)
CHART = COLOURS.repeat(32, axis=0).repeat(48, axis=1)
READ_SUFFIXES = [".jpg", ".png", ".webp", ".heic", ".avif", ".tiff", ".bmp", ".gif"]


def patch_colours(pixels):
    height, width = pixels.shape[:2]
    return np.asarray(pixels)[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def save(path, pixels=CHART, **options):
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, **options)
    return path


def display_p3_profile():
    """sRGB's profile with the primaries of Display P3, which has the same curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.51512, 0.24120, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.15710, 0.06657, 0.78407),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
def test_formats_are_known_by_content(tmp_path, suffix):
    path = save(tmp_path / f"photo{suffix}", quality=95).rename(tmp_path / "照片: [1] %d.mp4")
    pixels = read_photo(path)
    assert is_photo(path)
    assert (pixels.shape, pixels.dtype) == (CHART.shape, torch.uint8)
    assert np.abs(patch_colours(pixels) - COLOURS).max() <= 3
    assert torch.equal(decode_photo(path.read_bytes(), "photo"), pixels)


STORED_FOR_ORIENTATION = {
    1: CHART,
    2: CHART[:, ::-1],
    3: CHART[::-1, ::-1],
    4: CHART[::-1],
    5: CHART.swapaxes(0, 1),
    6: np.rot90(CHART),
    7: CHART[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(CHART, -1),
}


@pytest.mark.parametrize("suffix", [".jpg", ".heic", ".avif", ".tiff"])
@pytest.mark.parametrize("orientation", STORED_FOR_ORIENTATION)
def test_photos_are_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = read_photo(save(tmp_path / f"photo{suffix}", STORED_FOR_ORIENTATION[orientation], exif=exif.tobytes()))
    assert pixels.shape == CHART.shape
    assert np.abs(patch_colours(pixels) - COLOURS).max() <= 8


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".heic"])
def test_display_p3_becomes_srgb(tmp_path, suffix):
    linear = ((COLOURS / 255 + 0.055) / 1.055) ** 2.4
    p3_from_srgb = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
    stored = ((1.055 * (linear @ p3_from_srgb.T) ** (1 / 2.4) - 0.055) * 255).round().astype(np.uint8)
    path = save(tmp_path / f"p3{suffix}", stored.repeat(32, 0).repeat(48, 1), icc_profile=display_p3_profile())
    assert np.abs(stored.astype(int) - COLOURS).max() > 20
    assert np.abs(patch_colours(read_photo(path)) - COLOURS).max() <= 5


def test_a_broken_profile_is_ignored(tmp_path):
    assert np.array_equal(read_photo(save(tmp_path / "photo.png", icc_profile=b"nonsense")), CHART)


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", ".jpg"), ("CMYK", ".tiff"), ("P", ".png"), ("RGBA", ".png")])
def test_opaque_colour_modes_become_rgb(tmp_path, mode, suffix):
    Image.fromarray(CHART).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"photo{suffix}")
    assert np.abs(patch_colours(read_photo(tmp_path / f"photo{suffix}")) - COLOURS).max() <= 3


@pytest.mark.parametrize(
    ("white", "dtype", "suffix"),
    [(255, np.uint8, ".png"), (65535, np.uint16, ".png"), (65535, ">u2", ".tiff"), (1, np.float32, ".tiff")],
)
def test_grey_keeps_its_levels_at_any_depth(tmp_path, white, dtype, suffix):
    levels = np.arange(256).reshape(16, 16)
    pixels = read_photo(save(tmp_path / f"grey{suffix}", (levels * white / 255).astype(dtype)))
    assert np.array_equal(pixels, np.dstack([levels] * 3))


def test_16_bit_colour(tmp_path, system_ffmpeg):
    path = system_ffmpeg.make("deep.png", save(tmp_path / "chart.png"), pix_fmt="rgb48be")
    assert np.abs(patch_colours(read_photo(path)) - COLOURS).max() <= 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_kept(tmp_path, mode):
    alpha = np.where(CHART[..., 0] == 200, 0, 255).astype(np.uint8)
    Image.fromarray(np.dstack([CHART, alpha])).convert(mode).save(tmp_path / "cutout.png")
    assert np.array_equal(read_photo(tmp_path / "cutout.png")[..., 3], alpha)


@pytest.mark.parametrize(("suffix", "is_still"), [(".gif", False), (".png", False), (".tiff", True), (".mpo", True)])
def test_animations_are_not_photos_but_pages_and_previews_are(tmp_path, suffix, is_still):
    path = save(tmp_path / f"two{suffix}", save_all=True, append_images=[Image.fromarray(255 - CHART)])
    assert is_photo(path) == is_still


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
@pytest.mark.parametrize("kept", [0.01, 0.6])
def test_truncated_photo(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut{suffix}", np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    assert is_photo(path)
    with pytest.raises(AnimatorError, match=f"cut{suffix} is truncated"):
        read_photo(path)


def test_other_kinds_of_file_are_not_photos(tmp_path, short_driver):
    (tmp_path / "notes.jpg").write_text("notes")
    for path in (tmp_path / "notes.jpg", save(tmp_path / "program.eps"), short_driver):
        assert not is_photo(path)
        with pytest.raises(AnimatorError, match=f"{path.name} is not a photo"):
            read_photo(path)


def test_too_many_pixels_are_refused_from_the_header():
    file = BytesIO()
    Image.new("1", (8, 8)).save(file, "BMP")
    struct.pack_into("<2i", file.getbuffer(), 18, 20_000, 20_000)
    with pytest.raises(AnimatorError, match=r"huge\.bmp has more than 178 million pixels"):
        decode_photo(file.getvalue(), "huge.bmp")


@pytest.mark.parametrize("suffix", PHOTO_SUFFIXES)
def test_written_photos_keep_colour_and_alpha_and_say_they_are_synthetic(tmp_path, suffix):
    path = tmp_path / f"out{suffix.upper()}"
    alpha = np.where(CHART[..., 0] == 200, 128, 255).astype(np.uint8)
    write_photo(path, torch.from_numpy(np.dstack([CHART, alpha])))
    expected = patch_colours(np.dstack([CHART, alpha]))
    with Image.open(path) as image:
        if image.format == "JPEG":
            expected = COLOURS + (255 - COLOURS) * (1 - expected[..., 3:] / 255)
        assert np.abs(patch_colours(np.array(image)) - expected).max() <= 3
        assert "Synthetic" in image.getexif()[ExifTags.Base.ImageDescription]
        assert b"TrainedAlgorithmicMedia" in image.info["xmp"]
    assert list(tmp_path.iterdir()) == [path]


def test_unknown_suffix_lists_the_known_ones(tmp_path):
    with pytest.raises(AnimatorError, match=r"out\.xyz.*\.png, \.jpg"):
        write_photo(tmp_path / "out.xyz", torch.from_numpy(CHART))
    assert not list(tmp_path.iterdir())
