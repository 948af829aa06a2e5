import json
from pathlib import Path

import numpy as np
import pytest
import torch
from drawings import CARTOON, cartoon
from faces import CPU, animate, edited, head_of, portrait, read_video
from PIL import Image

import animator
from animator import media
from animator.drivers.keyframes import read_keyframes
from animator.face import openness
from animator.face.action_units import CODES
from animator.face.densify import IBUG, face_from_file
from animator.formats.landmarks import read_landmarks
from animator.tracking import Tracker
from benchmarks.judge import find_face

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture(scope="module")
def prepared(source2_path):
    return animator.Animator(source2_path)


@pytest.fixture(scope="module")
def smiling(source_path):
    return animator.Animator(source_path)


def measures(picture):
    """What the tracker sees in a result."""
    head = head_of(Tracker(CPU).locate(torch.as_tensor(picture)))
    yaw, pitch, roll = head.angles[0].rad2deg().tolist()
    (left_eye, right_eye), (gaze_x, gaze_y) = openness.eye_heights(head.shape)[0], openness.gaze(head.shape)[0]
    found = {"smile": openness.smile(head.shape)[0], "mouth": openness.lip_gaps(head.shape)[0, 4]}
    found |= {"left_eye": left_eye, "right_eye": right_eye, "gaze_x": gaze_x, "gaze_y": -gaze_y}
    return found | {"brows": -head.shape[0, [105, 334], 1].mean(), "yaw": -yaw, "pitch": -pitch, "roll": roll}


@pytest.mark.parametrize(
    ("slider", "value", "least"),
    [
        ("smile", -1, 0.1),
        ("mouth", 0.7, 0.1),
        ("mouth", -1, 0.05),
        ("left_eye", -1, 0.04),
        ("right_eye", -1, 0.04),
        ("gaze_x", 1, 0.02),
        ("brows", 1, 0.015),
        ("brows", -1, 0.005),
        ("yaw", 20, 14),
        ("pitch", -15, 9),
        ("roll", 15, 12),
    ],
)
def test_each_slider_is_seen_to_do_what_it_says(smiling, slider, value, least):
    change = measures(smiling.edit(**{slider: value}))[slider] - measures(smiling.edit())[slider]
    assert change * np.sign(value) > least


def test_directions_are_the_pictures(source_path):
    points = portrait(source_path)[1]

    def moved(point, **sliders):
        return (edited(points, {name: torch.tensor([value]) for name, value in sliders.items()}, 1) - points)[0, point]

    assert moved(1, yaw=10.0)[0] > 3 and moved(1, pitch=10.0)[1] < -3 and moved(10, roll=10.0)[0] > 3
    assert moved(159, left_eye=-1.0)[1] > 2 and points[159, 0] < points[386, 0]


def test_no_slider_gives_the_photo_back(prepared, source2_path):
    assert np.array_equal(prepared.edit(smile=0), portrait(source2_path)[0])


def test_every_action_unit_does_something_of_its_own(source2_path):
    points = portrait(source2_path)[1]
    faces = torch.cat([points[None], *(edited(points, {code: torch.ones(1)}, 1) for code in CODES)])
    assert torch.pdist(faces.flatten(1), torch.inf).min() > 0.5


def test_a_smile_by_action_unit_and_from_a_photo(source_path, source2_path):
    before = measures(portrait(source2_path)[0])["smile"]
    assert animate("edit", source2_path, "--au", "12=0.8", "--au", "AU6=0,5").exit_code == 0
    assert animate("edit", source2_path, "--like", source_path, "-o", "like.png").exit_code == 0
    assert all(
        measures(media.read_photo(Path(name)))["smile"] > before + 0.1 for name in ("source2--edited.png", "like.png")
    )


@pytest.mark.parametrize("arguments", ["--au 3=1", "--au 12=4", "--au 12", "--smile 2", "--yaw nan"])
def test_wrong_sliders_are_wrong_calls(source_path, arguments):
    assert animate("edit", source_path, *arguments.split()).exit_code == 2


def test_keyframes_make_a_video(source_path):
    Path("nod.csv").write_text("time,roll,eyes\n0.5,12,\n1,0,-1\n")
    assert animate("edit", source_path, "--keyframes", "nod.csv", "--frame-rate", 10).exit_code == 0
    video = read_video(Path("source--nod.mp4"))
    assert video.times.tolist() == pytest.approx(np.arange(11) / 10)
    first, middle, last = (measures(video.pixels[index]) for index in (0, 5, 10))
    assert [middle["roll"] - first["roll"], last["roll"] - first["roll"]] == pytest.approx([12, 0], abs=2.5)
    assert last["left_eye"] < first["left_eye"] / 2


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "My nod\n\nTime (s);Smile;Left eye;AU 4;Notes\r\n1,5;0,5;\N{MINUS SIGN}1;;up\r\n;;;;\r\n0,5;1;;1;\r\n",
            "utf-8-sig",
        ),
        ("TIME\tSMILE\tLEFT-EYE\tAU04_r\n0.5\t1\t\t1\n1.5\t.5\t-1\n", "utf-16"),
    ],
)
def test_keyframes_read_as_spreadsheets_save_them(text, encoding):
    Path("clean.csv").write_text("time,smile,left_eye,AU04\n0.5,1,,1\n1.5,0.5,-1,\n")
    Path("saved.csv").write_bytes(text.encode(encoding))
    times = torch.linspace(0, 2, 9, dtype=torch.float64)
    clean, saved = (read_keyframes(Path(name)).at(times) for name in ("clean.csv", "saved.csv"))
    torch.testing.assert_close(saved, clean)
    assert clean["smile"][::2].tolist() == [0, 1, 0.75, 0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,smlie\n1,1", "'smlie', which is no slider"),
        ("time,smile\n1,80", "line 2: smile must be from -1 to 1"),
        ("time,smile\n1,0,5", "decimal commas"),
        ("time,smile\n1,1\n1,0", "line 3: smile is set twice"),
        ("time,smile\n,1", "line 2: the time"),
        ("smile\n1", "needs a header"),
    ],
)
def test_doubtful_keyframes_name_the_cause(text, cause):
    Path("keys.csv").write_text(text)
    with pytest.raises(animator.AnimatorError, match=cause):
        read_keyframes(Path("keys.csv"))


def named_rows(points, separator=","):
    return "\n".join(
        separator.join(map(str, row)) for row in [("name", "x", "y"), *((n, *p) for n, p in points.items())]
    )


def test_a_cartoon_moves_by_its_given_points(short_driver):
    Image.fromarray(cartoon()).save("cat.png")
    Path("cat.csv").write_text(named_rows(CARTOON))
    cat = animator.Animator("cat.png", landmarks="cat.csv")

    def whites(picture):
        return [(picture[150:210, x - 35 : x + 35].min(2) > 230).sum() for x in (148, 252)]

    left, right = np.divide(whites(cat.edit(left_eye=-1)), whites(cartoon()))
    assert left < 0.1 and right > 0.9
    assert cat.edit(mouth=0.8)[285:300, 190:210, 1].mean() < 0.6 * cartoon()[285:300, 190:210, 1].mean()
    assert animate("cat.png", short_driver, "--landmarks", "cat.csv").exit_code == 0


def test_68_points_give_the_face_that_the_tracker_finds(source_path):
    picture, points = portrait(source_path)
    given = find_face(picture.numpy()).points + 0.5
    spellings = {
        "a.pts": "version: 1\nn_points: 68\n{\n" + "\n".join(f"{x} {y}" for x, y in given) + "\n}",
        "b.json": json.dumps(given.tolist()),
        "c.csv": "Point;X;Y\n" + "\n".join(f"{n};{x};{y}".replace(".", ",") for n, (x, y) in enumerate(given)),
        "d.txt": "\n".join(f"{x},{y}" for x, y in given),
        "e.txt": "\n".join(f"{x}, {y}" for x, y in given),
    }
    for name, text in spellings.items():
        Path(name).write_text(text, "utf-8-sig")
        assert read_landmarks(Path(name)).points.tolist() == given.tolist()
    face = face_from_file(read_landmarks(Path("a.pts")))
    assert (face[IBUG[36:], :2] - torch.tensor(given[36:])).norm(dim=1).max() < 0.7
    assert (face - points)[:, :2].norm(dim=1).median() < 2
    assert (head_of(face).angles - head_of(points).angles).rad2deg().abs().max() < 8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (named_rows({name: (400 - x, y) for name, (x, y) in CARTOON.items()}), "mirrored"),
        (named_rows({name: (x / 400, y / 400) for name, (x, y) in CARTOON.items()}), "in pixels"),
        (named_rows({name: (x * 4, y * 4) for name, (x, y) in CARTOON.items()}), "outside the picture"),
        (named_rows(CARTOON).replace("chin", "chn"), "Did you mean chin"),
        (named_rows(dict(list(CARTOON.items())[1:])), "lacks left_eye_outer"),
        ("x,y\n10,20\n200,30", "has 2 points"),
        ("Dear diary", "holds no points"),
    ],
)
def test_doubtful_points_name_the_cause(text, cause):
    Path("cat.csv").write_text(text)
    with pytest.raises(animator.AnimatorError, match=cause):
        animator.Animator(cartoon(), landmarks="cat.csv")
