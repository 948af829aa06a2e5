"""What moves around the face: the shoulders, hair at the photo's edge, and neighbours."""

import math

import cv2
import numpy as np
import pytest
import torch
from faces import acted, head_of, in_batches, performance, portrait, renderer_of, retargeted

import animator
from animator.models.registry import RenderNetworks
from animator.rendering.layers import extend_layer
from animator.tracking import Tracker


def shoulders(source, faces, batch_size=8, **options):
    return retargeted(source, in_batches(performance(faces), batch_size), **options).shoulders


def nodding(points, frames):
    return [acted(points, degrees=(0, 4 * math.sin(step / 4), 0)) for step in range(frames)]


def test_the_shoulders_follow_a_little_and_the_background_holds_still(source_path):
    picture, points = portrait(source_path)
    picture, (column, row) = picture.clone(), (points[152, :2] + torch.tensor([0, 45])).int()
    picture[row - 2 : row + 3, column - 2 : column + 3] = torch.tensor([0, 255, 0])
    span = float(head_of(points).scale)
    driver = [points] * 6 + [points + torch.tensor([0.3 * span, 0, 0])] * 6
    states = retargeted(points, [performance(driver)], motion="absolute")[torch.tensor([0, 11])]
    first, last = renderer_of(picture, points, RenderNetworks())(states)
    dot = (last[..., 1].int() - last[..., ::2].amax(2) > 150).nonzero().float().mean(0)
    assert torch.equal(first, picture)
    assert 0.1 < (dot[1] - column) / span < 0.22
    assert torch.equal(last[:140, :130], picture[:140, :130])  # the flag
    assert torch.equal(last[:190, 345:], picture[:190, 345:])  # the shuttle


def test_the_chest_breathes_while_the_head_moves_and_then_settles(source2_path):
    points = portrait(source2_path)[1]
    driver = nodding(points, 270) + [points] * 150
    moved = shoulders(points, driver, motion="absolute")
    rise = -moved[:, 1]
    assert rise[180] > 0.02 > 0.003 > rise[240].abs()
    assert rise.diff().abs().max() < 0.003  # no jump
    assert torch.equal(moved[-10], moved[-1])
    torch.testing.assert_close(shoulders(points, driver[:130], 1), shoulders(points, driver[:130], 50))


def test_the_shoulders_rest_under_a_still_driver_or_without_the_pose(source_path, source2_path):
    points, other = portrait(source_path)[1], portrait(source2_path)[1]
    assert not shoulders(points, [other] * 90).diff(dim=0).any()
    assert shoulders(points, nodding(other, 90), regions=("mouth",)).abs().max() < 1e-4


def test_one_edited_picture_keeps_its_shoulders_and_a_film_moves_them(source_path, tmp_path):
    picture = portrait(source_path)[0].numpy()
    still = animator.Animator(source_path, renderer="warp").edit(roll=15, yaw=15)
    assert np.array_equal(still[225:], picture[225:])
    (keys := tmp_path / "keys.csv").write_text("time,roll,yaw\n0,15,15\n0.1,15,15\n")
    animator.edit(source_path, f"{tmp_path}/film/", keyframes=keys, renderer="warp")
    film = animator.media.read_photo(max((tmp_path / "film").glob("*.png"))).numpy()
    assert (film[225:240, 190:260] != picture[225:240, 190:260]).mean() > 0.5


@pytest.mark.parametrize("background", [None, "transparent"])
def test_hair_at_the_photos_edge_grows_no_streaks(source_path, background):
    picture = portrait(source_path)[0][40:].numpy()
    result = animator.Animator(picture, renderer="warp", background=background).edit(pitch=-20)
    hair = result[:6, 210:240, :3].astype(float)
    assert np.abs(np.diff(hair, axis=0)).mean() > 0.4 * np.abs(np.diff(hair, axis=1)).mean()


def test_no_second_head_is_mirrored_beyond_the_edge():
    layer = torch.zeros(60, 60, 4, dtype=torch.uint8)
    layer[:40, 4:50] = 255
    extended, margin = extend_layer(layer, None, 40)
    assert torch.equal(extended[margin:-margin, margin:-margin], layer)
    assert not extended[:, :margin, 3].any()
    widths = (extended[:margin, :, 3] > 0).sum(1)
    assert widths[0] == 0 and widths[-1] > 40 and (widths.diff() >= 0).all()
    # The same pixels, as background that the matte takes in above a crown.
    assert not extend_layer(layer, layer[..., :3], 40)[0][:margin, :, 3].any()


@pytest.fixture(scope="module")
def couple(examples):
    """Two heads that touch, and their landmarks."""
    half = portrait(examples / "source.jpg")[0][:300, 60:272]
    picture = torch.cat([half, half.flip(1)], 1)
    return picture.numpy(), Tracker(torch.device("cpu")).locate_all(picture)


def features(picture, points):
    outline = points[[70, 105, 334, 300, 291, 17, 61], :2].int().numpy()
    return picture[cv2.fillPoly(np.zeros(picture.shape[:2], np.uint8), [outline], 1) > 0].astype(float)


@pytest.mark.parametrize("options", [{}, {"background": "green"}, {"size": 848}])
@pytest.mark.parametrize("face", [1, 2])
def test_a_neighbour_who_holds_still_does_not_bend(couple, face, options):
    picture, faces = couple
    source = animator.Animator(picture, face=face, renderer="warp", **options)
    before, after = source.edit(), source.edit(roll=15 if face == 2 else -15, pitch=-10)
    moving, still = faces[[face - 1, 2 - face]] * len(before) / len(picture)
    assert np.array_equal(features(after, still), features(before, still))
    assert np.abs(features(after, moving) - features(before, moving)).mean() > 10


@pytest.mark.parametrize("roll", [-25, 25])
def test_faces_that_move_together_look_as_each_does_alone(couple, roll):
    picture, faces = couple
    source = animator.Animator(picture, face="all", renderer="warp")
    assert np.array_equal(source.edit(), picture)
    together = source.edit(roll=roll)
    for number, points in enumerate(faces, 1):
        alone = animator.Animator(picture, face=number, renderer="warp").edit(roll=roll)
        posed = acted(points, degrees=(0, 0, roll))
        assert np.abs(features(together, posed) - features(alone, posed)).mean() < 0.3
