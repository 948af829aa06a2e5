from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from faces import CPU, clock, in_batches, performance, portrait, read_video, tracked

from animator import AnimatorError
from animator.core.batches import Frames, Observations
from animator.models import mediapipe
from animator.runtime import downloads
from animator.tracking import Tracker
from animator.tracking.detection import region_around
from animator.tracking.mesh import MeshEstimator

ORACLE = np.load(Path(__file__).parent / "data" / "mediapipe.npz")


def farthest(first, second):
    return (first - second)[..., :2].norm(dim=-1).max()


@pytest.mark.parametrize("name", ["source", "source2"])
def test_the_same_crop_gives_mediapipes_landmarks(examples, name):
    picture, _ = portrait(examples / f"{name}.jpg")
    passes = torch.from_numpy(ORACLE[name])
    regions = region_around(passes[:-1])
    # MediaPipe counts from pixel centres where we count from corners.
    offset = (1 - regions[:, None, 2:].norm(dim=2, keepdim=True) / 192) / 2
    regions[:, :2] += offset[:, 0]
    points, found = MeshEstimator(mediapipe.load_mediapipe(CPU).mesh)(picture.expand(len(regions), -1, -1, -1), regions)
    assert found.all()
    assert farthest(points - offset, passes[1:]) < 1
    assert (points - passes[1:])[..., 2].abs().max() < 1


def test_a_512_px_portrait_is_within_a_pixel_of_mediapipe(source_path):
    assert farthest(portrait(source_path)[1], torch.from_numpy(ORACLE["source"][1:]).mean(0)) < 1


def test_the_batch_size_does_not_matter(short_driver):
    pictures = read_video(short_driver).pixels[:27]
    expected = tracked(pictures, 8)
    assert expected.found.all()
    for size in (1, 5, 32):
        assert farthest(tracked(pictures, size).points, expected.points) < 0.01


def test_a_still_face_gives_still_landmarks(source_path):
    points = tracked([portrait(source_path)[0]] * 20).points
    assert farthest(points, points[:1]) < 0.01


@pytest.mark.parametrize(("left", "top", "width", "height"), [(1380, 30, 1920, 1080), (40, 1600, 3840, 2160)])
def test_a_small_face_in_a_corner(source_path, left, top, width, height):
    picture, points = portrait(source_path)
    wide = torch.full((height, width, 3), 90, dtype=torch.uint8)
    wide[top : top + 512, left : left + 512] = picture
    assert farthest(Tracker(CPU).locate(wide) - torch.tensor([left, top, 0]), points) < 1.5


def test_a_face_that_fills_a_large_picture(source_path):
    picture, points = portrait(source_path)
    close = cv2.resize(picture[65:185, 165:285].numpy(), None, fx=12, fy=12, interpolation=cv2.INTER_CUBIC)
    assert farthest(Tracker(CPU).locate(torch.from_numpy(close)) / 12 + torch.tensor([165, 65, 0]), points) < 4


def test_frames_without_a_face_are_exactly_the_ones_reported(source_path):
    picture, points = portrait(source_path)
    present = torch.tensor([False] * 3 + [True] * 10 + [False] * 13 + [True] * 9)
    result = tracked([picture * shown for shown in present])
    assert result.found.tolist() == present.tolist()
    assert farthest(result.points[present], points) < 2


def test_the_largest_face_is_kept_and_a_bystander_never_taken(source_path, source2_path):
    small, large = portrait(source_path)[0], portrait(source2_path)[0][:512]
    both, bystander = torch.cat([small, large], 1), torch.cat([small, large * 0], 1)
    result = tracked([both] * 8 + [bystander] * 56 + [both] * 8)
    assert result.found.tolist() == [True] * 8 + [False] * 56 + [True] * 8
    assert result.points[result.found, :, 0].min() > 512


def test_a_cut_to_another_place_is_followed(source_path):
    picture = portrait(source_path)[0]
    left, right = torch.cat([picture, picture * 0], 1), torch.cat([picture * 0, picture], 1)
    result = tracked([left] * 12 + [right] * 12)
    assert result.found.all()
    assert (result.points[:, 1, 0] > 512).tolist() == [False] * 12 + [True] * 12


def from_file(pictures, face=None, batch_size=8):
    frames = Frames(torch.stack(list(pictures)), clock(len(pictures)))
    return Observations.join(list(Tracker(CPU, face).track(in_batches(frames, batch_size))))


def from_camera(pictures, face=None):
    follow = Tracker(CPU, face).follower()
    faces, people = zip(*((follow(picture), follow.person()) for picture in pictures), strict=True)
    return replace(performance(faces), people=torch.tensor(people))


def framed(path, span, x=128, y=128, degrees=0, width=256):
    """A picture 256 px high with the photo's nose at (x, y) and its eyes `span` apart, and the landmarks there."""
    picture, points = portrait(path)
    nose = points[1, :2].numpy()
    matrix = cv2.getRotationMatrix2D(nose.tolist(), degrees, span / float((points[33] - points[263]).norm()))
    matrix[:, 2] += (x, y) - nose
    pixels = cv2.warpAffine(picture.numpy(), matrix, (width, 256), borderMode=cv2.BORDER_REPLICATE)
    return torch.from_numpy(pixels), torch.from_numpy(cv2.transform(points[None, :, :2].numpy(), matrix)[0])


def mean_error(faces, expected):
    return (faces[..., :2] - expected[..., :2]).norm(dim=-1).mean(-1).max()


@pytest.mark.parametrize("track", [from_file, from_camera])
@pytest.mark.parametrize("small", [(40, 90, 90), (45, 170, 95), (50, 128, 150)])
def test_each_shot_gets_the_landmarks_that_it_gets_alone_and_its_own_person(source_path, source2_path, small, track):
    wide, close = framed(source_path, *small)[0], framed(source2_path, 150)[0]
    result = track([wide] * 11 + [close] * 3 + [wide] * 4)
    assert result.people.tolist() == [0] * 11 + [1] * 3 + [0] * 4
    assert mean_error(result.points[11:14], track([close] * 3).points) < 1
    assert mean_error(result.points[14:], result.points[:4]) < 1


@pytest.mark.parametrize("track", [from_file, from_camera])
def test_a_closer_shot_or_a_moment_unseen_is_the_same_person(source_path, track):
    (wide, _), (close, points) = framed(source_path, 45, 90, 90), framed(source_path, 130)
    result = track([wide] * 5 + [close] * 5 + [close * 0] * 3 + [close] * 3)
    assert not result.people.any()
    assert result.found.tolist() == [True] * 10 + [False] * 3 + [True] * 3
    assert mean_error(result.points[5:][result.found[5:]], points) < 4


def crossing(behind, in_front, count=30):
    """One head slides right, and the other passes in front of it. Also each one's landmarks."""
    pictures, truth = [], []
    for x in np.linspace(80, 432, count).round():
        picture, faces = np.full((256, 512, 3), 128, np.uint8), []
        for path, place in ((behind, x), (in_front, 512 - x)):
            pixels, points = framed(path, 60, place, width=512)
            head = cv2.ellipse(np.zeros((256, 512), np.uint8), (int(place), 115), (62, 90), 0, 0, 360, 1, -1) > 0
            picture[head] = pixels.numpy()[head]
            faces.append(points)
        pictures.append(torch.from_numpy(picture))
        truth.append(torch.stack(faces))
    return pictures, torch.stack(truth, 1)


@pytest.mark.parametrize("track", [from_file, from_camera])
@pytest.mark.parametrize("twins", [False, True])
def test_people_who_cross_are_each_kept_and_the_hidden_one_is_not_found(source_path, source2_path, track, twins):
    pictures, truth = crossing(source_path, source_path if twins else source2_path)
    behind, in_front = track(pictures, 1), track(pictures, 2)
    assert behind.found[:9].all() and behind.found[-9:].all()
    assert twins or not behind.found[12:18].any()  # at one place and alike, twins cannot be told apart
    assert in_front.found.sum() >= (28 if twins else 30)
    for result, expected in zip((behind, in_front), truth, strict=True):
        assert mean_error(result.points[result.found], expected[result.found]) < (15 if twins else 6)
        assert not result.people.any()


def test_the_batch_size_does_not_matter_in_a_crossing_or_at_a_cut(source_path, source2_path):
    pictures = crossing(source_path, source2_path, 20)[0] + [framed(source2_path, 120, width=512)[0]] * 3
    first, second = from_file(pictures, 1, 3), from_file(pictures, 1, 32)
    assert first.people.tolist() == second.people.tolist() == [0] * 20 + [1] * 3
    assert farthest(first.points, second.points) < 0.01


@pytest.mark.parametrize("degrees", [60, 90, 135, 180, 225, 270])
def test_a_face_is_found_the_right_way_up_at_any_rotation(source_path, source2_path, degrees):
    for path in (source_path, source2_path):
        picture, points = framed(path, 60, degrees=degrees)
        assert mean_error(Tracker(CPU).locate(picture), points) < 3
        (face,) = Tracker(CPU).locate_all(picture)
        assert mean_error(face, points) < 3


@pytest.mark.parametrize("track", [from_file, from_camera])
def test_an_upside_down_video_gets_the_upright_ones_landmarks(short_driver, track):
    pictures = read_video(short_driver).pixels[:12]
    corner = torch.tensor(pictures.shape[2:0:-1])
    assert mean_error(corner - track(pictures.flip(1, 2)).points[..., :2], track(pictures).points) < 1


def test_without_a_network_the_message_says_how_to_install_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(AnimatorError, match=r"pip download .*mediapipe.* put the wheel in"):
        mediapipe.load_mediapipe.__wrapped__(CPU)
    assert not list(tmp_path.iterdir())


def test_a_wheel_with_another_hash_is_refused(tmp_path):
    (wheel := tmp_path / "other.whl").write_bytes(b"something else")
    with pytest.raises(AnimatorError, match="SHA-256"):
        downloads.read_wheel(wheel, "0" * 64, [])
