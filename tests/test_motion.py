from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from faces import acted, followed, followed_live, head_of, in_batches, performance, portrait, retargeted

from animator import AnimatorError
from animator.core.batches import Observations
from animator.core.state import PosedShape, rotation_matrices
from animator.face import openness
from animator.face.topology import SKULL
from animator.formats.motion import MotionFile, write_motion
from animator.models.face import load_face_model
from animator.motion.smoothing import smooth


@pytest.fixture
def smiling(source_path):
    return portrait(source_path)[1]


@pytest.fixture
def serious(source2_path):
    return portrait(source2_path)[1]


def lip_gap(points):
    return openness.lip_gaps(head_of(points).shape)[:, 4]


def eye_heights(points):
    return openness.eye_heights(head_of(points).shape)


def test_alignment_recovers_a_pose():
    torch.manual_seed(0)
    shape = load_face_model().mean.expand(20, -1, -1)
    posed = PosedShape(shape, torch.rand(20, 3) * 2 - 1, torch.rand(20, 3) * 500, torch.rand(20) * 200 + 20)
    for found, expected in zip(head_of(posed.points).tensors(), posed.tensors(), strict=True):
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("mode", ["relative", "absolute"])
def test_a_face_driving_itself_does_not_move(smiling, mode):
    elsewhere = smiling * 1.7 + torch.tensor([300, -20, 0])
    torch.testing.assert_close(followed(smiling, [elsewhere], mode)[0], smiling, atol=1e-3, rtol=0)


def test_relative_keeps_the_sources_face_shape_and_absolute_takes_the_drivers(smiling, serious):
    def distances(mode):
        result = head_of(followed(serious, [smiling] * 3, mode)[1]).shape
        return [(result - head_of(face).shape)[:, SKULL].norm(dim=2).mean() for face in (serious, smiling)]

    to_source, to_driver = distances("relative")
    assert to_source < to_driver / 2
    assert distances("absolute")[1] < 0.002


def test_lips_close_on_a_toothy_source_though_the_driver_starts_open(smiling, serious):
    gaps = lip_gap(followed(smiling, [acted(serious, jaw=0.8)] * 10 + [serious] * 10))
    assert lip_gap(smiling) > 0.05
    assert gaps[2] > 0.15
    assert gaps[-1] < 0.012


def test_an_unbroken_smile_transfers(smiling, serious):
    def width(points):
        shape = head_of(points).shape[0]
        return shape[291, 0] - shape[61, 0]

    result = followed(serious, [smiling] * 10)[5]
    assert lip_gap(result) > 0.8 * lip_gap(smiling)
    assert width(result) > width(serious) + 0.04


@pytest.mark.parametrize("mode", ["relative", "absolute"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_wink_of_one_frame_shuts_one_eye_fully(smiling, serious, side, mode):
    wink = acted(smiling, lids=(0.2, 1.0) if side == 0 else (1.0, 0.2))
    heights = eye_heights(followed(serious, [smiling] * 10 + [wink] + [smiling] * 10, mode))
    assert heights[10, side].abs() < 0.003
    assert heights[10, 1 - side] > 0.95 * heights[0, 1 - side]
    assert heights[9, side] > 0.95 * heights[0, side]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_turns_are_followed_and_then_saturate(smiling, serious, axis):
    def turn(degrees):
        turned = acted(smiling, degrees=[degrees * (each == axis) for each in range(3)])
        result = followed(serious, [smiling] * 20 + [turned] * 9)[-1]
        return (head_of(result).angles - head_of(serious).angles)[0, axis].rad2deg()

    assert turn(12) == pytest.approx(12, abs=1.5)
    assert turn(30) < turn(60) < 42


def test_gaze_is_followed(smiling, serious):
    looks = openness.gaze(head_of(followed(serious, [smiling] * 20 + [acted(smiling, gaze=(0.03, 0))] * 9)).shape)
    assert looks[-1, 0] - looks[0, 0] == pytest.approx(0.03, abs=0.005)


def test_speech_does_not_pump_the_heads_size(smiling, serious):
    scales = head_of(followed(smiling, [acted(serious, jaw=step % 6 / 6) for step in range(30)])).scale
    assert scales.max() / scales.min() < 1.004


def test_a_lost_face_is_held_and_eased_back(smiling, serious):
    left, right = acted(smiling, degrees=(15, 0, 0)), acted(smiling, degrees=(-15, 0, 0))
    result = followed(serious, [None] * 5 + [left] * 15 + [None] * 10 + [right] * 15)
    assert torch.equal(result[4], head_of(serious).points[0])
    assert torch.equal(result[29], result[19])
    yaw = head_of(result).angles[:, 0].rad2deg()
    assert yaw[19] - yaw[-1] > 22
    assert yaw.diff().abs().max() < 7


def test_the_batch_size_does_not_matter(smiling, serious):
    faces = [acted(smiling, jaw=step % 7 / 9, degrees=(step / 9, 0, 0)) if step % 50 else None for step in range(140)]
    for size in (1, 13):
        torch.testing.assert_close(
            followed(serious, faces, batch_size=size), followed(serious, faces), atol=0.01, rtol=0
        )


def test_smoothing_removes_jitter_without_lag(serious):
    torch.manual_seed(0)
    true = torch.stack([serious + torch.tensor([0.5 * step, 0, 0]) for step in range(40)])
    noisy = true + 0.3 * torch.randn_like(true)
    error = Observations.join(list(smooth([performance(list(noisy))]))).points - true
    assert error.std() < 0.2
    assert error[..., 0].mean().abs() < 0.02


def test_a_motion_file_holds_what_was_written(tmp_path, smiling):
    written, path = performance([None, smiling, smiling + 1, None, smiling + 2]), tmp_path / "take.motion.npz"
    write_motion(path, in_batches(written, 2), Fraction(30000, 1001))
    motion = MotionFile(path)
    assert motion.frame_rate == Fraction(30000, 1001)
    assert all(map(torch.equal, Observations.join(list(motion.batches(3))).tensors(), written.tensors()))
    assert np.array_equal(np.load(path)["points"], written.points)


def test_a_version_1_motion_file_still_opens():
    (take,) = MotionFile(Path(__file__).parent / "data" / "v1.motion.npz").batches(8)
    assert take.found.tolist() == [True, False, True]
    assert take.times.tolist() == pytest.approx([0, 1 / 30, 2 / 30])
    assert take.points[0, 1, :2].tolist() == pytest.approx([224, 130], abs=4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"motion_version": 99}, "newer"),
        ({"motion_version": None}, "not a motion file"),
        ({"times": [2.0, 1, 0]}, "out of order"),
        ({"times": np.array([{}, {}, {}])}, "damaged"),
        ({"points": np.zeros((3, 68, 2))}, "478"),
        ({"points": np.full((3, 478, 3), np.nan)}, "holds no face"),
        ({"points": None}, "damaged"),
    ],
)
def test_a_wrong_motion_file_names_its_fault(tmp_path, change, cause):
    arrays = dict(np.load(Path(__file__).parent / "data" / "v1.motion.npz")) | change
    np.savez(path := tmp_path / "wrong.npz", **{name: value for name, value in arrays.items() if value is not None})
    with pytest.raises(AnimatorError, match=rf"wrong\.npz.*{cause}"):
        list(MotionFile(path).batches(2))


def test_eyes_narrow_with_a_smile_and_open_without_one(smiling, serious):
    assert (eye_heights(followed(serious, [smiling])) < 0.95 * eye_heights(serious)).all()
    assert (eye_heights(followed(smiling, [serious])) > 1.05 * eye_heights(smiling)).all()


def test_a_driver_who_starts_with_shut_eyes_does_not_stare_later(smiling, serious):
    heights = eye_heights(followed(serious, [acted(smiling, lids=(0.15, 0.15))] * 100 + [smiling] * 40))
    assert heights[50].abs().max() < 0.003
    torch.testing.assert_close(heights[-1], eye_heights(followed(serious, [smiling] * 40))[-1], rtol=0.08, atol=0)
    assert (heights[-1] <= eye_heights(serious)[0]).all()


def two_people(first, second):
    """The first person, the second, who opens their mouth, and the first again, with shut eyes throughout."""
    faces = [first] * 40 + [second] * 36 + [acted(second, jaw=0.1)] * 8 + [acted(first, lids=(0.5, 0.5))] * 12
    return replace(performance(faces), people=torch.tensor([0] * 40 + [1] * 44 + [0] * 12))


def from_motion_file(source, driver, folder):
    write_motion(folder / "driver.npz", [driver], Fraction(30))
    return retargeted(source, MotionFile(folder / "driver.npz").batches(7)).points


def from_live_motion(source, driver, folder):
    return followed_live(source, driver).points


@pytest.mark.parametrize("animated", [from_motion_file, from_live_motion])
def test_a_new_person_gets_their_own_rest_face_and_the_first_gets_theirs_back(smiling, serious, animated, tmp_path):
    driver = two_people(smiling, acted(serious, degrees=(15, 10, 0)))
    whole = animated(smiling, driver, tmp_path)
    assert (whole[60:84] - animated(smiling, driver[40:84], tmp_path)[20:]).abs().max() < 1
    assert (whole[-1] - animated(smiling, driver[driver.people == 0], tmp_path)[-1]).abs().max() < 1


@pytest.mark.parametrize("mode", ["relative", "absolute"])
@pytest.mark.parametrize("degrees", [90.0, 180.0, 235.0])
def test_the_rotation_of_either_picture_does_not_change_the_performance(smiling, serious, mode, degrees):
    source, first = (acted(face, degrees=(0, 0, -head_of(face).angles[0, 2].rad2deg())) for face in (serious, smiling))
    faces = [first] * 6 + [acted(first, jaw=0.1, degrees=(10, 5, roll)) + 9 for roll in (-8, 8)]
    turn, expected = rotation_matrices(torch.tensor([[0, 0, degrees]]).deg2rad())[0], followed(source, faces, mode)
    assert (followed(source, [face @ turn for face in faces], mode) - expected).abs().max() < 0.5
    assert (followed(source @ turn, faces, mode) - expected @ turn).abs().max() < 0.5
