"""A result keeps the photo's colours, and no finished result is lost."""

import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from drawings import cartoon
from faces import animate, portrait, psnr, read_video
from PIL import Image
from test_media_photos import display_p3_profile

import animator
from animator import media
from animator.formats import files

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("job", ["edit", "remix", "animate"])
def test_a_display_p3_photo_keeps_its_profile_and_its_untouched_pixels(source_path, source2_path, job):
    stored = portrait(source_path)[0].numpy().copy()
    stored[400:450, 20:70] = 255, 0, 0  # redder than sRGB can show
    Image.fromarray(stored).save("p3.png", icc_profile=(icc := display_p3_profile()))
    arguments = {
        "edit": ["edit", "p3.png", "--mouth", 0.5],
        "remix": ["remix", "p3.png", "--part", f"mouth={source2_path}"],
        "animate": ["p3.png", source2_path],
    }[job]
    assert animate(*arguments, "-o", "out.png").exit_code == 0
    with Image.open("out.png") as result:
        assert result.info["icc_profile"] == icc
        assert np.array_equal(np.array(result)[260:], stored[260:]) and not np.array_equal(result, stored)
    media.write_photo(Path("p3.png"), media.read_photo(Path("p3.png")))
    animate(*arguments, "-o", "srgb.png")
    assert psnr(media.read_photo(Path("out.png")), media.read_photo(Path("srgb.png"))) > 42


@pytest.mark.parametrize("texture", ["receptor", "donor"])
@pytest.mark.parametrize("tone", [(1, 1, 1), (1, 0.85, 0.65)])
def test_a_remix_puts_no_colour_into_a_monochrome_photo(source_path, source2_path, texture, tone):
    photo = (portrait(source2_path)[0][..., 1:2] * torch.tensor(tone)).round().byte()
    result = torch.from_numpy(animator.Remixer({"mouth": source_path}, texture=texture).remix(photo.numpy()))
    assert (result != photo).any(2).sum() > 500
    assert (result - result[..., :1] * torch.tensor(tone)).abs().max() < 3


@pytest.mark.parametrize("name", ["out.mp4", "out.gif", "out", "out.png", "out.npz"])
def test_two_runs_onto_one_new_output_keep_both(source_path, source2_path, name):
    def rival(done, total):
        if not Path(name).exists():
            Path(name).write_text("the other run's")

    with pytest.raises(animator.AnimatorError, match=r"kept as .*out-2"):
        if name == "out.npz":
            animator.track(source2_path, name, progress=rival)
        else:
            animator.animate(source_path, source2_path, name, progress=rival)
    assert Path(name).read_text() == "the other run's"
    assert sorted(path.name for path in Path().iterdir()) == sorted([name, name.replace("out", "out-2")])


def test_a_render_is_kept_when_the_old_output_is_open_in_a_player(source_path, source2_path, monkeypatch):
    def as_on_windows(source, target, replace=os.replace):
        if Path(target).name == "out.mp4":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    Path("out.mp4").write_text("playing")
    monkeypatch.setattr(files.os, "replace", as_on_windows)
    result = animate(source_path, source2_path, "-o", "out.mp4", "--overwrite")
    assert result.exit_code == 1 and "kept as out-2.mp4" in result.stderr
    assert Path("out.mp4").read_text() == "playing" and len(read_video(Path("out-2.mp4"))) == 1


def test_a_drawing_is_told_of_landmarks(source_path):
    media.write_photo(Path("cat.png"), torch.from_numpy(cartoon()[:170]))
    for arguments in (["cat.png", source_path], ["edit", "cat.png"], ["sample", "cat.png"]):
        said = animate(*arguments).stderr
        assert "--landmarks" in said and "well-lit" not in said
    assert "--landmarks" not in animate(source_path, "cat.png").stderr  # they would not help a driver


def test_a_folder_of_frames_is_measured_and_can_stand_for_a_camera(source_path, short_driver):
    media.Destination(Path("take")).write([read_video(short_driver)[:4]], Fraction(24))
    assert len(animator.action_units("take")) == 4
    assert animator.live(source_path, camera="take", window=False)["frames"]
