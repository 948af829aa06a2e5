"""Winks, stares, and eyes that are shut in the source."""

import functools
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from drawings import CARTOON, cartoon
from faces import CPU, acted, animate, followed, head_of, portrait, read_video, tracked, write_video

import animator
from animator import media
from animator.face import openness
from animator.face.fit import FaceFit
from animator.models import store
from animator.tracking import Tracker

SHUT, HAND, OPEN = 24, slice(102, 134, 4), 330  # frames of the example driver
pytestmark = pytest.mark.usefixtures("in_tmp_path")


@functools.cache
def frames_of(path):
    return read_video(path).pixels


def heights_in(picture):
    return FaceFit.from_points(Tracker(CPU).locate(torch.as_tensor(picture))).eye_heights[0]


def around(picture, points, landmark, reach=1):
    x, y = points[landmark, :2].int().tolist()
    return torch.as_tensor(picture)[y - reach : y + reach + 1, x - reach : x + reach + 1].float().mean((0, 1))


@pytest.mark.parametrize("side", [0, 1])
def test_a_wink_behind_glasses_is_tracked_as_shut(source2_path, side):
    wink = animator.Animator(source2_path).edit(**{("left_eye", "right_eye")[side]: -1})
    heights = heights_in(wink)
    assert heights[side].abs() < 0.003 and heights[1 - side] > 0.05


def test_a_hand_at_one_of_two_shut_eyes_gives_no_wink(driver_path):
    heights = FaceFit.from_points(tracked(frames_of(driver_path)[HAND]).points).eye_heights
    assert heights.max() < 0.015


def test_a_covered_eye_does_what_the_other_does(source_path):
    picture, points = portrait(source_path)
    covered, (x, y) = picture.clone(), points[468, :2].int().tolist()
    covered[y - 14 : y + 14, x - 18 : x + 14] = around(picture, points, 50).byte()
    left, right = heights_in(covered)
    assert abs(left - right) < 0.01 and right > 0.07


def test_wide_eyes_show_white_above_the_iris(source_path):
    picture, points = portrait(source_path)
    wide = torch.from_numpy(animator.Animator(source_path).edit(eyes=1)).float().mean(2)
    for x, y in points[[470, 475], :2].int().tolist():  # the tops of the irises
        iris, above = wide[y + 2 : y + 4, x - 2].mean(), wide[y - 1 : y + 1, x - 2].max()
        assert above > iris + 50 and above > picture[y - 1 : y + 1, x - 2].float().mean(1).max() + 20


def test_a_driver_who_stares_throughout_bares_the_white_and_one_who_stops_squinting_does_not(source_path, source2_path):
    source, driver = portrait(source2_path)[1], portrait(source_path)[1]

    def white(faces):
        return openness.white_above_iris(head_of(followed(source, faces)).shape)[-1]

    assert (white([acted(driver, lids=(1.3, 1.3))] * 8) > 0.01).all()
    assert (white([acted(driver, lids=(0.6, 0.6))] * 120 + [acted(driver, lids=(0.9, 0.9))] * 8) < 0.005).all()


def test_shut_eyes_open_with_the_slider_and_stay_shut_without(driver_path):
    photo = frames_of(driver_path)[SHUT]
    shut = animator.Animator(photo.numpy())
    assert (heights_in(shut.edit(eyes=1)) > 0.06).all()
    left, right = heights_in(shut.edit(right_eye=1))
    assert left < 0.01 and right > 0.06
    media.write_photo(Path("shut.png"), photo)
    assert np.array_equal(shut.edit(like="shut.png"), photo) and np.array_equal(shut.edit(), photo)


def blue_eyed(path):
    picture, points = portrait(path)
    picture = picture.numpy().copy()
    for centre in points[[468, 473], :2].int().tolist():
        cv2.circle(picture, centre, 4, (30, 60, 170), -1)
    return picture


def blueness(picture):
    points = Tracker(CPU).locate(torch.as_tensor(picture))
    return torch.stack([(colour := around(picture, points, iris))[2] - colour[0] for iris in (468, 473)])


def test_shut_eyes_open_as_those_of_the_like_photo_and_a_wink_as_the_other_eye(source_path):
    person = animator.Animator(blue := blue_eyed(source_path))
    media.write_photo(Path("open.png"), torch.from_numpy(blue))
    media.write_photo(Path("shut.png"), torch.from_numpy(person.edit(eyes=-1)))
    assert animate("edit", "shut.png", "--like", "open.png", "-o", "out.png").exit_code == 0
    assert (blueness(media.read_photo(Path("out.png"))) > 40).all()
    shut = animator.Animator("shut.png")
    assert (blueness(shut.edit(like="open.png")) > 40).all() and (blueness(shut.edit(eyes=1)) < 10).all()
    assert (blueness(animator.Animator(person.edit(left_eye=-1)).edit(left_eye=1)) > 40).all()


def test_a_video_that_starts_in_a_blink_gets_its_own_open_eyes(source_path):
    blue = torch.from_numpy(blue_eyed(source_path))
    shut = torch.from_numpy(animator.Animator(blue.numpy()).edit(eyes=-1))
    animator.animate(write_video(Path("blink.mp4"), [shut] * 2 + [blue] * 4), source_path, "out.mp4")
    first = read_video(Path("out.mp4")).pixels[0]
    assert (blueness(first) > 30).all() and (heights_in(first) > 0.07).all()


@pytest.mark.parametrize("outline", [0, 2])
@pytest.mark.parametrize("lids_given", [False, True])
def test_a_cartoon_s_large_iris_does_not_peep_under_a_shut_lid(outline, lids_given):
    picture = cartoon()
    for x in (148, 252):
        eye = cv2.ellipse(np.zeros((400, 400), np.uint8), (x, 180), (28, 24), 0, 0, 360, 1, -1) > 0
        picture[eye] = cv2.circle(np.full_like(picture, 255), (x, 186), 19, (30, 40, 230), -1)[eye]
        if outline:
            cv2.ellipse(picture, (x, 180), (28, 24), 0, 0, 360, (0, 0, 0), outline)
    given = {name: at for name, at in CARTOON.items() if lids_given or not name.endswith(("top", "bottom"))}
    Path("cat.csv").write_text("name,x,y\n" + "\n".join(f"{name},{x},{y}" for name, (x, y) in given.items()))
    cat = animator.Animator(picture, landmarks="cat.csv")
    assert cat.edit(eyes=-1)[140:220, 110:290, 2].max() < 130
    assert np.array_equal(cat.edit(), picture)


@pytest.mark.slow
def test_the_lids_train_on_clips_with_blinks(driver_path):
    Path("data").mkdir()
    write_video(Path("data/clip.mp4"), [frames_of(driver_path)[each] for each in [SHUT] * 4 + [OPEN] * 8])
    assert animate("train", "lids", "data", "-o", "run", "--steps", 2, "--from", "shipped").exit_code == 0
    trained, shipped = (store.read(path)[0] for path in ("run/weights.safetensors", store.SHIPPED / "lids.safetensors"))
    assert not torch.equal(trained["layers.7.weight"], shipped["layers.7.weight"])
    Path("open").mkdir()
    media.write_photo(Path("open/a.png"), frames_of(driver_path)[OPEN])
    assert "needs open and shut eyes" in animate("train", "lids", "open", "-o", "other").stderr
