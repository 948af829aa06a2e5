"""Frowns, which the landmarks do not show, from the driver to the result."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from faces import edited, followed_live, in_batches, performance, portrait, retargeted, write_video

import animator
from animator.core.options import RetargetOptions
from animator.core.streams import BatchStream
from animator.face import atlas
from animator.face.fit import FaceFit
from animator.formats.motion import MotionFile, write_motion
from animator.models import store
from animator.models.registry import read_model
from animator.motion.performance import Performance
from animator.motion.retargeter import Retargeter
from animator.tracking.features import with_features
from animator.training.tasks import frown_task

INNER_BROWS = [107, 336]
STORED = Path(__file__).parent / "data"


def read(pictures, points):
    return with_features(torch.stack(list(pictures)), performance([points] * len(pictures)))


def frowning(points, amounts):
    return replace(performance([points] * len(amounts)), frowns=torch.tensor(amounts))


def lowering(states, points):
    return (states.points - points)[:, INNER_BROWS, 1].mean(1)


def line_depths(states):
    return -(states.folds * atlas.line_zones()[1]).amin((1, 2))


@pytest.fixture(scope="module")
def calm(source_path):
    return portrait(source_path)


@pytest.fixture(scope="module")
def angry(source_path):
    return torch.from_numpy(animator.Animator(source_path).edit(brows=-1))


@pytest.mark.parametrize(("regions", "frowns"), [(["brows"], True), (["eyes", "mouth"], False)])
def test_a_frown_that_the_landmarks_miss_lowers_the_brows_and_draws_lines(calm, angry, regions, frowns):
    picture, points = calm
    states = retargeted(points, [read([picture] * 8 + [angry] * 6, points)], regions=regions)
    assert lowering(states, points)[0].abs() < 0.5 and line_depths(states)[0] == 0
    assert (lowering(states, points)[-1] > 1, line_depths(states)[-1] > 0.05) == (frowns, frowns)


@pytest.mark.parametrize(("held", "own", "shows"), [(0.6, 0, True), (0.12, 0, False), (0.6, 0.6, False)])
def test_a_held_frown_shows_unless_it_is_faint_or_the_source_has_it(calm, held, own, shows):
    points = calm[1]
    driver = BatchStream([Performance.of_face(frowning(points, [held] * 6))], Fraction(30))
    (states,) = next(Retargeter([FaceFit.from_points(points, own)], RetargetOptions())(driver)).faces
    assert (lowering(states, points)[0] > 2, line_depths(states)[0] > 0.1) == (shows, shows)


def test_a_frowning_photo_that_drives_itself_comes_back_unchanged(angry, tmp_path):
    animator.media.write_photo(path := tmp_path / "angry.png", angry)
    assert np.abs(animator.Animator(path).edit(like=path).astype(int) - angry.numpy()).max() <= 1


def test_brows_that_the_landmarks_lower_are_not_lowered_twice(calm):
    points = calm[1]
    seen = performance([points] * 8 + [edited(points, {"brows": torch.tensor([-1.0])}, 1)[0]] * 4)
    both = replace(seen, frowns=torch.tensor([0] * 8 + [0.5] * 4))
    drivers = seen, frowning(points, both.frowns.tolist()), both
    by_landmarks, by_pixels, together = (lowering(retargeted(points, [each]), points)[-1] for each in drivers)
    assert by_landmarks > 1 and together < by_pixels + by_landmarks / 2


def test_raised_brows_line_the_forehead_without_detail(calm):
    points = calm[1]
    driver = performance([points] * 8 + [edited(points, {"brows": torch.tensor([1.0])}, 1)[0]] * 4)
    lines = retargeted(points, [driver], detail=False).folds * atlas.line_zones()[0]
    assert not lines[0].any() and lines[-1].min() < -0.1


def test_noise_in_a_still_driver_changes_no_frown(calm, angry):
    torch.manual_seed(0)
    driver = read([(angry + 3 * torch.randn(angry.shape)).clamp(0, 255).byte() for _ in range(20)], calm[1])
    states = retargeted(calm[1], in_batches(driver, 7))
    assert states.folds[0].any() and (states.folds == states.folds[0]).all() and (states.shape == states.shape[0]).all()


def test_live_motion_frowns_until_the_face_is_lost(calm):
    driver = replace(performance([calm[1]] * 20 + [None] * 20), frowns=torch.full([40], 0.6))
    depths = line_depths(followed_live(calm[1], driver))
    assert depths[19] > 0.1 and depths[-1] == 0


def test_a_tiny_face_is_not_believed(calm, angry):
    assert read([angry[::8, ::8]], calm[1] / 8).frowns == 0 < read([angry], calm[1]).frowns


def test_a_motion_file_keeps_them(angry, tmp_path):
    write_video(tmp_path / "driver.mp4", [angry] * 3)
    animator.track(tmp_path / "driver.mp4", tmp_path / "take.npz")
    (stored,) = MotionFile(tmp_path / "take.npz").batches(8)
    assert (stored.frowns > 0.2).all()


def with_cues(path, points, cues, version):
    write_motion(path, [performance([points] * len(cues))], Fraction(30))
    arrays = {name: values for name, values in np.load(path).items() if name != "frowns"}
    np.savez(path, **arrays | {"cues": cues, "motion_version": version})
    return MotionFile(path)


@pytest.mark.parametrize(("version", "columns"), [(1, 20), (2, 2)])
def test_the_cues_of_older_files_still_frown(calm, tmp_path, version, columns):
    cues = np.ones((14, columns), np.float32)
    cues[:, -2] = [0.4] * 8 + [0.7] * 6
    states = retargeted(calm[1], list(with_cues(tmp_path / "old.npz", calm[1], cues, version).batches(5)))
    assert lowering(states, calm[1])[0].abs() < 0.5 < 2 < lowering(states, calm[1])[-1]
    assert line_depths(states)[0] == 0 and line_depths(states)[-1] > 0.1


def test_a_stored_motion_file_with_cues_still_opens():
    (take,) = MotionFile(STORED / "v1-cues.motion.npz").batches(8)
    assert (take.points.numpy() == np.load(STORED / "v1-cues.motion.npz")["points"]).all() and take.frowns.max() < 0.1


def test_cues_of_another_shape_are_refused(calm, tmp_path):
    with pytest.raises(animator.AnimatorError, match="its cues are not 1 x 2 floats"):
        list(with_cues(tmp_path / "wrong.npz", calm[1], np.zeros((1, 3)), 2).batches(8))


def test_skin_weights_that_hold_line_maps_still_load(tmp_path):
    tensors, settings = store.read(store.SHIPPED / "skin.safetensors")
    older = store.serialise(tensors | {"lines": torch.ones(2, 128, 128)}, settings, torch.half)
    (path := tmp_path / "skin.safetensors").write_bytes(older)
    assert "lines" in safetensors.torch.load(older)
    torch.testing.assert_close(read_model(path).state_dict(), read_model(store.SHIPPED / path.name).state_dict())


def test_training_lends_a_posed_frown_to_other_faces(calm, angry):
    neutral, posed = ((frown_task.brow_patches(each[None], calm[1][None], 6) * 255).byte() for each in (calm[0], angry))
    flow, lines = frown_task._change(neutral[0], posed[0])
    assert flow[..., 1].min() < -1 and lines.min() < -0.03
    changes = (torch.stack([each, 0 * each]) for each in (flow, lines))
    brows = frown_task.Brows(neutral, torch.cat([posed, neutral]), torch.tensor([1.0, 0]), *changes)
    task = frown_task.FrownTask(read_model(store.SHIPPED / "frown.safetensors"), brows, brows, torch.device("cpu"))
    with torch.enable_grad():
        assert task.losses(0)["frown"].requires_grad
    assert task.evaluate(task.network.eval())[0]["development_correlation"] > 0
