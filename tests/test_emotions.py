import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import acted, animate, edited, portrait, state_of
from PIL import Image

import animator
from animator import media
from animator.face import atlas, openness
from animator.face.actions import ACTIONS, LEARNED, described_offsets, skin_lines
from animator.face.emotions import EMOTIONS
from animator.face.fit import FaceFit
from animator.motion.sliders import slider_table, with_sliders
from animator.training.tasks import action_fit

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_levels_are_evenly_spaced(source2_path, emotion):
    points = portrait(source2_path)[1]
    own = state_of(points.expand(6, -1, -1))
    state = with_sliders(own, slider_table({emotion: torch.linspace(0, 1, 6)}, 6), FaceFit.from_points(points))
    for values in (state.points, state.folds):
        steps = values.diff(dim=0).flatten(1).norm(dim=1)
        assert 0 < steps.max() < 1.3 * steps.min()


def test_sadness_slants_the_brows_and_takes_a_smile_away(source_path):
    before, after = FaceFit.from_points(edited(portrait(source_path)[1], {"sad": torch.tensor([0, 1])}, 2)).frontal
    inner, outer = (after - before)[[107, 70], 1]
    assert inner < -0.03 and outer > 0
    assert openness.smile((after - before)[None]) < -0.15 and openness.lip_gaps(after[None]).max() < 0.01


def test_tightened_lips_are_thinner(source2_path):
    points = edited(portrait(source2_path)[1], {"AU23": torch.tensor([0, 1])}, 2)
    before, after = points[:, 17, 1] - points[:, 0, 1]
    assert after < 0.75 * before


def test_contempt_is_on_one_side(source2_path):
    moved = edited(portrait(source2_path)[1], {"contemptuous": torch.tensor([0, 1])}, 2).diff(dim=0)[0].norm(dim=1)
    left, right = skin_lines()[list(ACTIONS).index("smirk")].abs().chunk(2, 1)
    assert moved[291] > 2 * moved[61] and right.sum() > 10 * left.sum()


def test_eye_contact_ends_in_one_place_and_holds_through_a_turn(source2_path):
    points = portrait(source2_path)[1]

    def gaze(points, **sliders):
        return FaceFit.from_points(edited(points, sliders | {"eye_contact": 1}, 1)).gaze[0]

    torch.testing.assert_close(gaze(acted(points, gaze=(0.03, 0.01))), gaze(points), atol=2e-3, rtol=0)
    assert gaze(points, yaw=20)[0] < gaze(points)[0] - 0.02


@pytest.mark.parametrize("given", ["glad=1", "happy=60", "happy=", "sad=nan"])
def test_wrong_emotions_are_wrong_calls(source_path, given):
    assert animate("edit", source_path, "--emotion", given).exit_code == 2


def test_the_fit_gives_a_line_to_the_unit_that_came_with_it(monkeypatch):
    monkeypatch.setattr(action_fit, "_ALIGNMENTS", 0)
    frowns, raises = torch.rand(2, 64, generator=torch.Generator().manual_seed(0))
    moves = torch.tensordot(torch.stack([frowns, raises], 1), described_offsets(["AU04", "AU02"]), 1)
    line = atlas.line_zones()[1] * torch.isin(torch.arange(128), torch.tensor([60, 67]))
    fitted = action_fit._fit(action_fit._Changes(moves, -0.1 * frowns[:, None, None] * line, torch.zeros(64, 4)))
    depths = -(fitted.lines * line).sum((1, 2))
    assert LEARNED[depths.argmax()] == "AU04" and depths[LEARNED.index("AU02")] < depths.max() / 4


def test_photos_are_measured_against_a_neutral_one(source2_path):
    (folder := Path("my photos")).mkdir()
    shutil.copy(source2_path, rest := folder / "=rest.jpg")
    prepared = animator.Animator(source2_path, size=384)
    for name, emotion in (("10", "happy"), ("9", "angry")):
        Image.fromarray(prepared.edit(emotion={emotion: 1})).save(folder / f"face {name}.png")
    Image.new("RGBA", (64, 64)).save(folder / "wall.png")
    assert "No face was found in wall.png" in animate("aus", folder, "--neutral", rest).stderr
    rows = list(csv.DictReader(Path("my photos.aus.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == ["'=rest.jpg", "face 9.png", "face 10.png", "wall.png"]
    same, angry, happy, wall = rows
    assert (same["AU12_r"], wall["AU12_r"], wall["success"]) == ("0.000", "", "0")
    assert float(happy["AU12_r"]) > float(angry["AU12_r"]) + 1 and float(angry["AU04_r"]) > float(happy["AU04_r"]) + 0.4


def test_a_lone_photo_needs_no_neutral_one_and_a_video_can_have_one(source_path, source2_path):
    assert animator.action_units(source_path)["AU12"][0] > 1.5
    (folder := Path("frames")).mkdir()
    for number in (1, 2):
        shutil.copy(source_path, folder / f"{number}.jpg")
    held, against = (animator.action_units(folder, neutral=each) for each in (None, source2_path))
    assert not held.photos and np.all(against["AU25"] > held["AU25"] + 0.5)
    assert len(animator.action_units(folder, photos=True).photos) == 2


def test_numbered_pictures_of_different_sizes_are_photos():
    for number in (1, 2):
        Image.new("RGB", (16 * number, 16)).save(f"IMG_{number}.jpg")
    assert not media.holds_frames(Path())
