"""The chin and the upper lip in wide-open mouths."""

import pytest
import torch
from faces import edited, followed, head_of, portrait

import animator
from animator.face import openness
from animator.face.actions import ACTIONS, skin_offsets
from animator.face.fit import FaceFit
from animator.rendering.rig import Rig
from benchmarks import jaw

REAL_SHARE = 0.61  # of the lower lip's drop, by which the chins in benchmarks/jaw_marks.csv drop


def drops(source, target):
    """Of the lower lip and the chin, as they are drawn."""
    rig = Rig(head_of(source))
    return (rig.pose(head_of(target))[0, :, 1] - rig.rest[:, 1])[[17, 152]]


@pytest.mark.parametrize("mode", ["relative", "absolute", "slider"])
def test_the_chin_drops_as_a_real_one_does(source2_path, mode):
    points = portrait(source2_path)[1]
    shout = edited(points, {"mouth": 1}, 1)[0]
    lip, chin = drops(points, shout if mode == "slider" else followed(points, [points] * 9 + [shout] * 9, mode)[-1])
    assert chin / lip == pytest.approx(REAL_SHARE, rel=0.2)


def test_in_calm_speech_the_chin_is_the_trackers(source2_path):
    points = portrait(source2_path)[1]
    target = edited(points, {"mouth": 0.15}, 1)[0]
    assert drops(points, target)[1] == pytest.approx(float(target[152, 1] - points[152, 1]), abs=0.1)


def test_the_upper_lip_stops_short_of_the_nose_and_the_gap_is_kept(source2_path):
    face, gaps = FaceFit.from_points(portrait(source2_path)[1]), 0.4 * openness.LIP_PROFILE[None]
    sneer = 4 * skin_offsets()[[list(ACTIONS).index("AU10")]]
    shape = face.shape(face.head.angles, sneer, gaps, face.eye_heights, torch.zeros(1, 2))
    room, own = (each[0, 0, 1] - each[0, 2, 1] for each in (shape, face.head.shape))
    assert 0.58 < room / own < 0.8
    torch.testing.assert_close(openness.lip_gaps(shape), gaps)


def test_the_benchmark_reads_the_chins_drop_off_the_picture(source2_path):
    picture, points = portrait(source2_path)
    source = jaw.with_dot(picture.numpy())
    seen = jaw.dot_depth(animator.Animator(source, renderer="warp").edit(mouth=1)) - jaw.dot_depth(source)
    drawn = drops(points, edited(points, {"mouth": 1}, 1)[0])[1] / head_of(points).scale
    assert seen == pytest.approx(drawn.item(), abs=0.03)
