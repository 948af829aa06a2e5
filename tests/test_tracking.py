from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from faces import CPU, portrait, read_video, tracked

from animator import AnimatorError, downloads
from animator.tracking import Tracker, networks
from animator.tracking.detection import region_around
from animator.tracking.mesh import Mesh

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
    points, found = Mesh(networks.load_networks(CPU).mesh)(picture.expand(len(regions), -1, -1, -1), regions)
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


def test_without_a_network_the_message_says_how_to_install_by_hand(tmp_path, monkeypatch):
    monkeypatch.setenv("ANIMATOR_MODELS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(AnimatorError, match=r"pip download .*mediapipe.* put the wheel in"):
        networks.load_networks.__wrapped__(CPU)
    assert not list(tmp_path.iterdir())


def test_a_wheel_with_another_hash_is_refused(tmp_path):
    (wheel := tmp_path / "other.whl").write_bytes(b"something else")
    with pytest.raises(AnimatorError, match="SHA-256"):
        downloads.read_wheel(wheel, "0" * 64, [])
