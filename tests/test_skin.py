"""The skin's folds: those that the network adds or takes away, and those that come from the driver."""

import zipfile
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pytest
import torch
from faces import (
    CPU,
    edited,
    followed_live,
    head_of,
    in_batches,
    performance,
    portrait,
    renderer_of,
    retargeted,
    state_of,
)
from torch.nn import functional

import animator
from animator.core.skin import FLOW_SIDE, SIDE, SkinMaps
from animator.face import atlas, openness
from animator.formats.motion import MotionFile, write_motion
from animator.models.face import load_face_model
from animator.models.registry import RenderNetworks, load_render_networks
from animator.ops.affine import pixel_centres
from animator.ops.sampling import remap
from animator.tracking import Tracker
from animator.tracking.skin_reader import SkinReader

SNEER = 203, 216  # the landmarks at the ends of the fold beside the nose


def shaded_and_warped(path, state):
    """Return the face with and without the skin's shading, laid flat, as the logarithm of its brightness."""
    renderer = renderer_of(
        *portrait(path), RenderNetworks(skin=load_render_networks("hybrid", CPU, torch.float32).skin)
    )
    warp = renderer.warp(posed := renderer.pose(state))
    frames = renderer.paint(warp.clone(), posed), warp
    return [(atlas.flatten(each[0], state)[:3].float().mean(0) + 10).log() for each in frames]


def softened(plane, side):
    return functional.avg_pool2d(plane[None], side, 1, side // 2)[0]


def test_a_shout_unlike_any_in_training_leaves_no_blotches(source_path):
    state = state_of(edited(portrait(source_path)[1], {"mouth": torch.tensor([1.0])}, 1))
    odd = 4 * load_face_model().basis[[6, 10, 12, 16, 17]].sum(0)
    shaded, warped = shaded_and_warped(source_path, replace(state, shape=state.shape + odd))
    change = softened(shaded - warped, 5)[atlas.cheeks_mask() > 0.9]
    assert change.std() < 0.03


def test_a_smile_that_is_taken_away_leaves_no_pale_patches(source_path):
    state = state_of(edited(portrait(source_path)[1], {"smile": torch.tensor([-1.0])}, 1))
    shaded, warped = shaded_and_warped(source_path, state)
    cheeks, change = atlas.cheeks_mask() > 0.9, softened(shaded - warped, 3)
    light_already = cheeks & (softened(warped, 3) > warped[cheeks].median())
    assert change[cheeks].max() > 0.15 and change[light_already].max() < 0.09


def with_lines(picture, points, lines, darkness=0.6, width=2):
    """Return the picture with a dark line between each pair of landmarks."""
    ink = np.zeros(picture.shape[:2], np.float32)
    for pair in lines:
        cv2.line(ink, *points[list(pair), :2].round().int().tolist(), 1, width)
    return (picture * torch.from_numpy(1 - (1 - darkness) * cv2.GaussianBlur(ink, (0, 0), 0.7))[..., None]).byte()


def read(pictures, points, people=None, batch_size=5, **options):
    """Return a driver whose landmarks never move, whatever its pictures show."""
    faces, reader = performance([points] * len(pictures)), SkinReader(**options)
    faces = faces if people is None else replace(faces, people=torch.tensor(people))
    pairs = zip(torch.stack(pictures).split(batch_size), in_batches(faces, batch_size), strict=True)
    return faces.join([reader(*pair) for pair in pairs])


def last_folds(source_path, driver, **options):
    return retargeted(portrait(source_path)[1], [driver], **options).folds[-1]


def near(plane, *landmarks):
    """Return the part of an atlas around the middle of some landmarks."""
    x, y = atlas.flat_vertices()[list(landmarks)].mean(0).int().tolist()
    return plane[y - 3 : y + 4, x - 3 : x + 4]


@pytest.fixture(scope="module")
def calm(source_path):
    """A face that has no smile lines of its own."""
    picture = torch.from_numpy(animator.Animator(source_path).edit(smile=-0.6))
    return picture, Tracker(CPU).locate(picture)


@pytest.fixture(scope="module")
def sneering(calm):
    return read([calm[0]] * 8 + [with_lines(*calm, [SNEER])] * 4, calm[1])


@pytest.mark.parametrize("line", [SNEER, (130, 143), (244, 196), (9, 8)], ids=["sneer", "crow", "nose", "frown"])
@pytest.mark.parametrize("live", [False, True])
def test_a_fold_that_the_landmarks_miss_comes_from_the_driver(calm, source2_path, line, live):
    driver = read([calm[0]] * 8 + [with_lines(*calm, [line])] * 4, calm[1])
    source = portrait(source2_path)[1]
    folds = (followed_live(source, driver) if live else retargeted(source, [driver])).folds
    assert not folds[:4].any() and near(folds[-1], *line).min() < -0.08
    assert folds[-1, :, 75:].abs().max() < 0.03


def test_the_fold_is_drawn_on_the_source(source_path, sneering):
    states = retargeted(portrait(source_path)[1], [sneering])[-1:]
    with_it, without = (
        shaded_and_warped(source_path, replace(states, folds=states.folds * each))[0] for each in (1, 0)
    )
    assert near(with_it - without, *SNEER).min() < -0.04


def test_a_driver_who_starts_with_a_fold_still_lends_it(calm, source_path):
    driver = read([folded := with_lines(*calm, [SNEER])] * 3 + [calm[0]] * 14 + [folded] * 3, calm[1])
    folds = retargeted(portrait(source_path)[1], [driver]).folds
    assert near(folds[-1], *SNEER).min() < -0.08 and folds[10].abs().max() < 0.025


def test_folds_follow_their_regions_strength(source_path, sneering):
    whole = last_folds(source_path, sneering)
    assert near(last_folds(source_path, sneering, regions=["eyes", "brows"]), *SNEER).abs().max() == 0
    assert torch.allclose(last_folds(source_path, sneering, strength=0.5), whole / 2)


def test_jitter_in_the_flow_does_not_shake_the_face(sneering, source_path):
    rows = sneering.skin[:1].repeat(24, 1)
    rows[::2, SIDE**2 : SIDE**2 + FLOW_SIDE**2] = 16  # the upper half jumps by a pixel of the maps
    driver = replace(performance([sneering.points[0]] * 24), skin=rows)
    shapes = retargeted(portrait(source_path)[1], [driver]).shape[6:-6]
    assert shapes.diff(dim=0).abs().max() < 0.001


def test_without_detail_no_folds_come(source_path, sneering):
    assert not last_folds(source_path, sneering, detail=False).any()


def test_a_lifted_lip_that_the_landmarks_miss_moves_the_sources(calm, source2_path):
    picture, points = calm
    span, places = float(head_of(points).scale), pixel_centres(*picture.shape[:2])
    lift = 0.045 * span * (-((places - points[165, :2]).norm(dim=2) / (0.22 * span)).square()).exp()
    lifted = remap(picture, (places + functional.pad(lift[..., None], (1, 0)))[None])[0]
    shapes = retargeted(portrait(source2_path)[1], [read([picture] * 8 + [lifted] * 6, points)]).shape
    this_side, other_side = (shapes[0] - shapes[-1])[[165, 391], 1]
    assert 0.02 < this_side < 0.055 and other_side < this_side / 2
    assert torch.allclose(*openness.lip_gaps(shapes[[0, -1]]), atol=0.003)


def relit(picture, points):
    return (picture * torch.linspace(0.4, 1.1, picture.shape[1])[:, None]).clamp(max=255).byte()


def with_highlight(picture, points):
    return torch.maximum(picture, 255 - with_lines(torch.full_like(picture, 255), points, [SNEER], 0, 4))


def with_spot(picture, points):
    return with_lines(picture, points, [(50, 50)], 0.3, 5)


@pytest.mark.parametrize("change", [relit, with_highlight, with_spot])
def test_light_and_spots_on_the_driver_make_no_folds(calm, source_path, change):
    driver = read([calm[0]] * 8 + [change(*calm)] * 4, calm[1])
    assert last_folds(source_path, driver).abs().max() < 0.05


def test_the_drivers_lasting_lines_and_noise_change_nothing(calm, source_path):
    torch.manual_seed(0)
    aged = with_lines(*calm, [SNEER, (130, 143), (9, 8)])
    driver = read([(aged + 3 * torch.randn(aged.shape)).clamp(0, 255).byte() for _ in range(20)], calm[1])
    states = retargeted(portrait(source_path)[1], [driver])
    assert driver.skin[1:].any() and (states.folds == states.folds[0]).all() and states.folds.abs().max() < 0.02
    assert (states.shape == states.shape[0]).all()


def test_the_rims_of_the_drivers_glasses_make_no_folds(source_path, source2_path):
    picture, points = portrait(source2_path)
    slipped, (top, bottom) = picture.clone(), points[[9, 5], 1].int().tolist()
    slipped[top:bottom] = picture[top - 4 : bottom - 4]
    folds = last_folds(source_path, read([picture] * 8 + [slipped] * 4, points))
    assert folds[36:58, 12:52].abs().max() < 0.04


def test_each_person_is_compared_with_their_own_first_frame(calm):
    driver = read([calm[0]] * 3 + [with_lines(*calm, [SNEER])] * 3, calm[1], people=[0, 0, 0, 1, 1, 1])
    assert not SkinMaps.unpack(driver.skin.numpy()).shading.any()


def test_a_file_s_maps_are_the_same_in_any_batch_of_groups_and_near_those_of_every_frame(calm, sneering):
    pictures = [calm[0]] * 8 + [with_lines(*calm, [SNEER])] * 4
    eights, whole = (read(pictures, calm[1], batch_size=size, in_groups=True).skin.int() for size in (8, 16))
    assert (eights - whole).abs().max() <= 1
    assert torch.cosine_similarity(whole[9].float(), sneering.skin[9].float(), dim=0) > 0.95


def test_the_maps_do_not_depend_on_the_batches(calm, sneering):
    alone = read([calm[0]] * 8 + [with_lines(*calm, [SNEER])] * 4, calm[1], batch_size=1)
    assert (alone.skin.int() - sneering.skin).abs().max() <= 1


def test_a_motion_file_keeps_the_maps_in_few_bytes(examples, tmp_path):
    animator.track(examples / "driver.mp4", tmp_path / "take.npz", end=1)
    (take,) = MotionFile(tmp_path / "take.npz").batches(100)
    assert SkinMaps.unpack(take.skin.numpy()).shading.std() > 0.005
    assert zipfile.ZipFile(tmp_path / "take.npz").getinfo("skin.npy").compress_size < 4500 * len(take)
    write_motion(tmp_path / "again.npz", [take], Fraction(30))
    assert torch.equal(next(MotionFile(tmp_path / "again.npz").batches(100)).skin, take.skin)
