"""Frowns, which the landmarks do not show, from the driver to the result."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import edited, followed_live, in_batches, performance, portrait, retargeted, write_video

import animator
from animator.core import cues
from animator.core.state import GroupState
from animator.formats.motion import MotionFile, write_motion
from animator.tracking.cue_reader import with_cues


def read(pictures, points):
    return with_cues(torch.stack(list(pictures)), performance([points] * len(pictures)))


def with_frown(picture, points):
    painted, (x, y) = picture.numpy().copy(), points[9, :2].int().tolist()
    for column in (x - 4, x + 4):
        painted[y - 2 : y + 12, column - 1 : column + 1] //= 2
    return torch.from_numpy(painted)


@pytest.fixture(scope="module")
def shouting(source2_path):
    picture = torch.from_numpy(animator.Animator(source2_path).edit(mouth=0.5))
    return picture, edited(portrait(source2_path)[1], {"mouth": torch.tensor([0.5])}, 1)[0]


def performed(source, driver, **following):
    prepared = animator.Animator(source)._source
    targets = retargeted(prepared.points[0], [driver], **following)
    return prepared.draw(GroupState([targets])), targets


@pytest.mark.parametrize(("regions", "frowns"), [(["brows"], True), (["eyes", "mouth"], False)])
def test_lines_between_the_drivers_brows_make_a_frown(source_path, regions, frowns):
    picture, points = portrait(source_path)
    driver = read([picture] * 8 + [with_frown(picture, points)] * 6, points)
    frames, targets = performed(source_path, driver, regions=regions)
    lowered = (targets.points[-1] - targets.points[0])[[107, 336], 1].mean()
    lines = read(frames[[0, -1]], points).cues[:, cues.FROWN]
    assert (lowered > 1, lines[1] > 1.1 * lines[0]) == (frowns, frowns)


def test_noise_in_a_still_driver_changes_no_cue(shouting, source_path):
    picture, points = shouting
    torch.manual_seed(0)
    driver = read([(picture + 3 * torch.randn(picture.shape)).clamp(0, 255).byte() for _ in range(20)], points)
    targets = retargeted(portrait(source_path)[1], in_batches(driver, 7))
    assert targets.cues[0].any() and (targets.cues == targets.cues[0]).all()


def test_live_motion_gives_cues_until_the_face_is_lost(shouting, source_path):
    driver = with_cues(shouting[0].expand(40, -1, -1, -1), performance([shouting[1]] * 20 + [None] * 20))
    trust = followed_live(portrait(source_path)[1], driver).cues[:, cues.TRUST]
    assert (trust[19], trust[-1]) == (1, 0)


def test_a_tiny_face_is_not_believed(shouting):
    picture, points = shouting
    assert read([picture[::8, ::8]], points / 8).cues[0, cues.TRUST] == 0
    assert read([picture], points).cues[0, cues.TRUST] == 1


def test_a_motion_file_keeps_them(shouting, tmp_path):
    write_video(tmp_path / "driver.mp4", [shouting[0]] * 3)
    animator.track(tmp_path / "driver.mp4", tmp_path / "take.npz")
    (stored,) = MotionFile(tmp_path / "take.npz").batches(8)
    assert (stored.cues[:, cues.TRUST] == 1).all() and (stored.cues[:, cues.FROWN] > 0).all()


def test_a_stored_motion_file_with_cues_still_opens():
    (take,) = MotionFile(Path(__file__).parent / "data" / "v1-cues.motion.npz").batches(8)
    assert take.cues[0].tolist() == pytest.approx([0.078, 1], abs=1e-3) and not take.mouth.any()


@pytest.mark.parametrize("wrong", [np.zeros((2, cues.COUNT)), np.zeros((1, 3))])
def test_cues_of_another_shape_are_refused(shouting, tmp_path, wrong):
    write_motion(tmp_path / "take.npz", [read(shouting[:1], shouting[1])], Fraction(30))
    np.savez(tmp_path / "wrong.npz", **dict(np.load(tmp_path / "take.npz")) | {"cues": wrong})
    with pytest.raises(animator.AnimatorError, match="its cues are not 1 x 2 floats"):
        list(MotionFile(tmp_path / "wrong.npz").batches(8))
