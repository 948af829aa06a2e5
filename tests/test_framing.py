"""Exact sizes and crops of any shape."""

from pathlib import Path

import pytest
import torch
from faces import CPU, animate, portrait, read_video, write_video

import animator
from animator import media
from animator.batching.jobs import read_jobs
from animator.cli.options import with_crop_value
from animator.sources.framing import Framing
from animator.tracking import Tracker

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def wide(source_path):
    """A landscape picture with the face far to the right, and its landmarks."""
    picture, points = portrait(source_path)
    return torch.cat([torch.full_like(picture, 90), picture], 1), points[None] + torch.tensor([512, 0, 0])


@pytest.mark.parametrize(
    ("frame", "size"),
    [
        (Framing(size=(1080, 1920), fit="cover"), (1080, 1920)),
        (Framing(size=(1081, 401), fit="cover"), (1081, 401)),
        (Framing(size=300, fit="cover"), (300, 300)),
        (Framing(crop=True, size=(90, 160), fit="cover"), (90, 160)),
        (Framing(crop="9:16", size=(1080, 1920)), (1080, 1920)),
        (Framing(crop=(4, 5), size=500), (400, 500)),
        (Framing(crop="16:9", size=1920), (1920, 1080)),
    ],
)
def test_a_shape_holds_the_whole_face_unstretched_and_above_the_middle(wide, frame, size):
    picture, (face,) = frame.apply(*wide)
    assert picture.shape[1::-1] == size
    low, high = (face[:, :2] / torch.tensor(size)).aminmax(dim=0)
    assert low.min() > 0.1 and high.max() < 0.9 and (low[1] + high[1]) / 2 < 0.6
    assert (low[0] + high[0]) / 2 == pytest.approx(0.5, abs=0.25 if size[0] > 2 * size[1] else 0.03)
    across, down = (face.std(0) / wide[1][0].std(0))[:2].tolist()
    assert across == pytest.approx(down, rel=0.01)


def test_faces_that_a_shape_cannot_hold(wide, caplog):
    tall, room = Framing(size=(90, 160), fit="cover"), torch.tensor([1024, 512])
    with pytest.raises(animator.AnimatorError, match=r"pair\.jpg lie too far apart.*pad"):
        tall.check_window(torch.cat([wide[1], wide[1] - torch.tensor([500, 0, 0])]), room, "pair.jpg")
    tall.check_window(wide[1], room, "far.jpg")
    Framing(size=(1600, 100), fit="cover").check_window(wide[1], room, "near.jpg")
    assert "near.jpg" in caplog.text and "far.jpg" not in caplog.text


def test_a_wide_window_holds_still_until_the_head_leaves_its_middle(wide):
    frame, window = Framing(size=(90, 160), fit="cover"), torch.tensor([288, 512])
    centre = first = frame.follow(None, wide[1], window)
    assert torch.equal(frame.follow(first, wide[1] + 15, window), first)
    for _ in range(30):
        centre = frame.follow(centre, wide[1] - torch.tensor([200, 0, 0]), window)
    assert 160 < first[0] - centre[0] < 200


def test_bars_stay_straight_and_take_a_new_background(source_path):
    options = {"size": (128, 200), "fit": "pad", "renderer": "warp"}
    plain = torch.from_numpy(animator.Animator(source_path, **options).edit(roll=20))
    inside = torch.from_numpy(animator.Animator(source_path, size=128, renderer="warp").edit(roll=20))
    assert torch.equal(plain[36:164], inside) and not plain[:36].any() and not plain[164:].any()
    navy = torch.from_numpy(animator.Animator(source_path, background="navy", **options).edit())
    assert (navy[:72] == torch.tensor([0, 0, 128])).all()
    assert (
        navy[72:].numpy() == animator.Animator(source_path, size=128, background="navy", renderer="warp").edit()
    ).all()


@pytest.mark.parametrize("fit", ["cover", "pad"])
def test_a_video_source_gets_exactly_the_size(wide, fit):
    write_video(Path("wide.mp4"), [wide[0]] * 3)
    assert animate("edit", "wide.mp4", "--size", "180x320", "--fit", fit, "--renderer", "warp").exit_code == 0
    frames = read_video(Path("wide--edited.mp4")).pixels
    assert frames.shape == (3, 320, 180, 3) and (frames[:, :100].max() < 8) == (fit == "pad")
    assert fit == "pad" or Tracker(CPU).locate(frames[-1])[:, 0].mean() == pytest.approx(90, abs=6)


def test_crop_takes_a_shape_or_nothing_wherever_it_stands(source_path):
    Path("4x5").mkdir()
    for words in (["--crop", "a.jpg", "b.mp4"], ["a.jpg", "--crop"], ["--crop", "4x5"], ["--crop", "-o", "9:16"]):
        assert with_crop_value(words) == [word.replace("--crop", "--crop=") for word in words]
    for name, words, shape in ("a.png", [], (160, 160)), ("b.png", ["9:16"], (160, 90)):
        animate("edit", "--crop", *words, source_path, "--size", 160, "--renderer", "warp", "-o", name)
        assert media.read_photo(Path(name)).shape[:2] == shape
    for words, cause in (["--crop", "0:9"], "not a shape"), (["--fit", "pad"], "--fit needs a --size"):
        result = animate(source_path, *words)
        assert result.exit_code == 2 and cause in result.stderr


def test_a_job_list_s_crop_is_a_flag_or_a_shape_even_as_a_spreadsheet_saves_it():
    cells = {"yes": True, "FALSE": False, "9:16": "9:16", "09:16:00": "09:16:00"}
    Path("jobs.csv").write_text("source,preset,crop\n" + "".join(f"a.jpg,nod,{cell}\n" for cell in cells))
    crops = [job.options["crop"] for job in read_jobs(Path("jobs.csv"), None)]
    assert crops == list(cells.values()) and Framing(crops[-1], 160).fitted(1, 1) == (90, 160)
