"""The detail maps' way from the driver's pixels, through a motion file, to the state that is drawn."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from faces import in_batches, performance, portrait, read_video, retargeted, write_video

import animator
from animator import media
from animator.core.skin import FOLDS_SIDE, SkinMaps
from animator.face import atlas, mouth_map, mouth_patch
from animator.face.mesh import face_vertices
from animator.face.pose import fit_pose
from animator.formats.motion import MotionFile, write_motion
from animator.tracking.features import with_features
from benchmarks import judge


def read(pictures, points):
    return with_features(torch.stack(list(pictures)), performance([points] * len(pictures)))


@pytest.fixture
def smiling_video(source_path, tmp_path):
    write_video(tmp_path / "driver.mp4", [portrait(source_path)[0]] * 3)
    return tmp_path / "driver.mp4"


def test_a_mouth_map_holds_no_skin_colour(source_path):
    picture, points = portrait(source_path)
    tinted = (picture * torch.tensor([0.8, 0.6, 0.45])).byte()
    plain, other = read([picture, tinted], points).mouth.float()
    assert plain[:, :-1].std((1, 2)).min() > 8 and (plain - other).abs().mean() < 1.5


def test_a_tiny_or_missing_face_has_no_mouth_map(source_path):
    picture, points = portrait(source_path)
    assert not read([picture[::8, ::8].contiguous()], points / 8).mouth.any()
    seen = with_features(picture.expand(2, -1, -1, -1), performance([None, points]))
    assert seen.mouth.flatten(1).any(1).tolist() == [False, True]


def test_noise_in_a_still_driver_changes_no_mouth_map(source_path, source2_path):
    picture, points = portrait(source_path)
    torch.manual_seed(0)
    driver = read([(picture + 3 * torch.randn(picture.shape)).clamp(0, 255).byte() for _ in range(20)], points)
    maps = retargeted(portrait(source2_path)[1], in_batches(driver, 7)).mouth
    assert maps[0].any() and (maps == maps[0]).all()


@pytest.mark.parametrize("options", [{"detail": False}, {"regions": ["eyes", "brows"]}])
def test_the_mouth_map_can_be_left_out(source_path, source2_path, options):
    picture, points = portrait(source_path)
    assert not retargeted(portrait(source2_path)[1], [read([picture], points)], **options).mouth.any()


def test_a_motion_file_keeps_the_maps_in_15_kb_a_frame(driver_path, tmp_path):
    animator.track(driver_path, tmp_path / "take.npz", end=0.5)
    (stored,) = MotionFile(tmp_path / "take.npz").batches(64)
    assert stored.mouth.flatten(1).any(1).all() and np.load(tmp_path / "take.npz")["motion_version"] == 2
    assert (tmp_path / "take.npz").stat().st_size < 15_000 * len(stored)


def test_tracking_without_detail_stores_landmarks_alone(smiling_video, tmp_path):
    animator.track(smiling_video, tmp_path / "take.npz", detail=False)
    stored = np.load(tmp_path / "take.npz")
    assert {name for name in stored if stored[name].ndim > 1 and stored[name].any()} == {"points"}


@pytest.mark.parametrize(("name", "has_maps"), [("v1", False), ("v1-cues", False), ("v2", True)])
def test_stored_motion_files_of_each_version_drive(source2_path, tmp_path, name, has_maps):
    path = Path(__file__).parent / "data" / f"{name}.motion.npz"
    (stored,) = MotionFile(path).batches(8)
    animator.animate(source2_path, path, tmp_path / "out.mp4")
    assert (bool(stored.mouth.any()), len(read_video(tmp_path / "out.mp4"))) == (has_maps, len(stored))


def test_mouth_maps_of_another_shape_are_refused(source_path, tmp_path):
    picture, points = portrait(source_path)
    write_motion(tmp_path / "take.npz", [read([picture], points)], Fraction(30))
    np.savez(tmp_path / "wrong.npz", **dict(np.load(tmp_path / "take.npz")) | {"mouth": np.zeros((1, 3), np.uint8)})
    with pytest.raises(animator.AnimatorError, match="its mouth maps are not 1 x 2 x 40 x 56 bytes"):
        list(MotionFile(tmp_path / "wrong.npz").batches(8))


def test_dlib_matches_nothing_in_a_motion_file_to_the_driver(smiling_video, source_path, tmp_path):
    """The mouth is put back in its place on a blank face, with the landmarks drawn, and dlib is told where to look."""
    animator.track(smiling_video, tmp_path / "take.npz")
    (stored,) = MotionFile(tmp_path / "take.npz").batches(8)
    picture = portrait(source_path)[0].numpy()
    face = judge.find_face(picture)
    matrices = mouth_patch.patch_matrices(stored.points)
    green, redness = mouth_map.spread(stored.mouth, mouth_patch.lips_in_patch(stored.points, matrices))[0]
    patch = (140 * torch.stack([green + redness, green, green], 2).exp()).clamp(0, 255).byte().numpy()
    placed = cv2.warpAffine(patch, matrices[0].numpy(), picture.shape[1::-1], borderValue=(140,) * 3)
    drawn = placed.copy()
    drawn[tuple(stored.points[0, :, [1, 0]].long().T.numpy())] = 0
    for decoded in (placed, drawn):
        assert np.linalg.norm(judge.embed(decoded, face) - judge.embed(picture, face)) > 0.6


def test_dlib_matches_no_skin_map_to_the_driver(driver_path, tmp_path):
    """The maps that hold the most are stretched in contrast, and put back on the driver's own landmarks."""
    animator.track(driver_path, tmp_path / "take.npz", end=3)
    (stored,) = MotionFile(tmp_path / "take.npz").batches(200)
    with media.VideoReader(driver_path) as reader:
        picture = next(iter(reader.batches(1))).pixels[0, ..., :3].contiguous().numpy()
    face, (shading, _, trust) = judge.find_face(picture), SkinMaps.unpack(stored.skin.numpy())
    vertices, most = face_vertices(fit_pose(stored.points[0])), shading.std((1, 2)).argmax()
    places = atlas.rasterise_face_values(vertices, atlas.flat_vertices(), *picture.shape[:2])[0][0].numpy()
    # The mean's negative is the first frame's own valleys, as far as they ever move.
    for plane in (shading[most], -shading[most], -shading.mean(0), trust.mean(0) - 1):
        grey = np.clip(140 + 25 * cv2.resize(plane, (FOLDS_SIDE,) * 2) / plane.std(), 0, 255).astype(np.uint8)
        decoded = cv2.remap(np.dstack([grey] * 3), places, None, cv2.INTER_LINEAR, borderValue=(140,) * 3)
        assert np.linalg.norm(judge.embed(decoded, face) - judge.embed(picture, face)) > 0.6
