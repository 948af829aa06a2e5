"""The built-in estimator, on real and altered videos."""

import base64
import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from faces import write_video

import animator
from animator import media
from animator.analysis.alignment import align_faces
from animator.analysis.consistency import compare
from animator.analysis.estimator import SHIPPED_WEIGHTS, load_network, to_intensities
from animator.cli.main import commands
from animator.face.action_units import CODES, UNITS
from animator.runtime.devices import choose_compute
from animator.tracking import Tracker
from animator.training.data.action_unit_data import LabelledFaces
from animator.training.data.corpus import clips
from animator.training.loop import train
from animator.training.tasks.action_unit_task import ActionUnitTask
from benchmarks.action_units import score_clips

CPU = torch.device("cpu")
MANUAL = Path(__file__).resolve().parent.parent / "docs" / "action-units.md"
QUICK = {"preset": "ultrafast", "crf": 20, "an": None}


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


@pytest.fixture(scope="module")
def driver(driver_path):
    """The example cries with shut eyes for five seconds, and laughs from the twelfth."""
    return animator.action_units(driver_path)


@pytest.fixture(scope="module")
def network():
    return load_network(SHIPPED_WEIGHTS, CPU).eval()


@pytest.fixture(scope="module")
def portrait(source_path):
    picture = media.read_photo(source_path)
    with torch.no_grad():
        return picture[None], Tracker(CPU).locate(picture)[None]


def test_the_units_say_what_the_face_does(driver):
    def mean(code, start, end):
        return np.nanmean(driver[code][(driver.times >= start) & (driver.times < end)])

    assert len(driver) == 472 and driver.times[24] == pytest.approx(1.001)
    assert np.nanmin(driver.intensities) >= 0 and np.nanmax(driver.intensities) <= 5
    assert mean("AU12", 13, 16) > mean("AU12", 7, 9) + 1
    assert mean("AU25", 13, 15) > mean("AU25", 0, 2) + 1
    assert mean("AU45", 1, 3) > mean("AU45", 11, 14) + 1
    assert mean("AU04", 3, 6) > mean("AU04", 13, 16) + 1


@pytest.mark.parametrize(
    ("change", "least", "most"),
    [("scale=426:240", 0.9, 1), ("reverse", -1, 0.35), ("trim=end_frame=1,loop=471:1", -0.1, 0.1)],
    ids=["rescaled", "reversed", "frozen"],
)
def test_altered_copies_get_the_score_that_they_deserve(driver, driver_path, system_ffmpeg, change, least, most):
    copy = animator.action_units(system_ffmpeg.make("copy.mp4", driver_path, vf=change, **QUICK))
    report = compare(driver, copy)
    assert least <= report.consistency <= most
    assert report.measured_share > 0.9


def test_a_delayed_copy_reports_its_lag(driver, driver_path, system_ffmpeg):
    delayed = system_ffmpeg.make("late.mp4", driver_path, vf="tpad=start=5:start_mode=clone", **QUICK)
    report = compare(driver, animator.action_units(delayed))
    assert report.lag_frames == report.units["AU12"].lag_frames == report.units["AU45"].lag_frames == 5


def test_it_reads_pixels_and_not_only_landmarks(network, portrait):
    pictures, points = portrait
    blank = torch.full_like(pictures, 128)
    faces = align_faces(torch.cat([pictures, blank]), points.expand(2, -1, -1), network.template)
    with torch.no_grad():
        smiling, wiped = network(faces.pixels / 255, faces.geometry)[:, CODES.index("AU12")]
    assert smiling > wiped + 1


def test_the_background_is_not_read(network, portrait):
    pictures, points = portrait
    outline = np.zeros(pictures.shape[1:3], np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(points[0, :, :2].int().numpy()), 1)
    elsewhere = pictures * torch.from_numpy(cv2.dilate(outline, np.ones((9, 9))))[..., None]
    first, second = (align_faces(each, points, network.template).pixels for each in (pictures, elsewhere))
    assert first.any() and torch.equal(first, second)


def test_calibration_removes_the_persons_own_face_but_not_a_held_smile(network):
    scores = np.full((40, 17), 0.7)
    scores[:, CODES.index("AU12")], scores[20:25, CODES.index("AU01")], scores[25] = 3, 2, np.nan
    intensities = to_intensities(scores, network)
    assert np.isnan(intensities).any(1).nonzero()[0].tolist() == [25]
    assert [code for code, value in zip(CODES, intensities[0], strict=True) if value] == ["AU12"]
    assert intensities[24, 0] == pytest.approx(intensities[22, 0]) and intensities[22, 0] >= 1.3


def test_frames_without_a_face_have_no_values(short_driver, system_ffmpeg, tmp_path, monkeypatch):
    hidden = "drawbox=color=gray:t=fill:enable='between(n,10,19)'"
    video = system_ffmpeg.make("gap.ts", short_driver, vf=hidden, vcodec="libx264", **QUICK)  # starts at 1.4 s
    monkeypatch.chdir(tmp_path)
    finished = run("aus", video)
    assert finished.exit_code == 0 and "frames 10-19" in finished.stderr
    rows = list(csv.DictReader(Path("gap.aus.csv").read_text().splitlines()))
    assert [row["success"] for row in rows] == ["1"] * 10 + ["0"] * 10 + ["1"] * 16
    assert all((row[unit.column] == "") == (row["success"] == "0") for row in rows for unit in UNITS)
    assert (rows[0]["frame"], float(rows[0]["timestamp"])) == ("1", 0)
    assert "already exists" in run("aus", video).stderr


def test_what_cannot_be_measured_gets_a_cause(short_driver, source_path, system_ffmpeg, tmp_path):
    empty = system_ffmpeg.make("empty.mp4", "color=gray:size=128x128:duration=1.2", **QUICK)
    frozen = system_ffmpeg.make("frozen.mp4", short_driver, vf="trim=end_frame=1,loop=35:1", **QUICK)
    (tmp_path / "bad.safetensors").write_text("not weights")
    for message, arguments in {
        "empty.mp4 shows no face that": ("aus", empty),
        "empty.mp4 shows no face": ("report", short_driver, empty),
        "frozen.mp4 has no active action unit": ("report", frozen, short_driver),
        "is not a photo": ("aus", source_path, "--neutral", short_driver),
        "does not hold an action-unit network": ("aus", short_driver, "--weights", tmp_path / "bad.safetensors"),
    }.items():
        finished = run(*arguments, "-o", tmp_path / "out.csv")
        assert finished.exit_code == 1 and message in finished.stderr and not finished.stdout
    assert not (tmp_path / "out.csv").exists()


@pytest.fixture
def laugh(driver_path, system_ffmpeg):
    return system_ffmpeg.make("laugh.mp4", driver_path, vf="trim=10.5:13.5,setpts=PTS-STARTPTS", **QUICK)


def test_a_videos_own_table_stands_in_for_it(laugh, tmp_path):
    animator.action_units(laugh, tmp_path / "laugh.csv")
    animator.report(tmp_path / "laugh.csv", laugh, tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["consistency"] == pytest.approx(1, abs=1e-3)


def test_the_main_command_reports_on_its_result(source_path, laugh, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = run(source_path, laugh, "--renderer", "warp", "--report", "--fail-under", "1")
    assert finished.exit_code == 1 and "under 1" in finished.stderr and "Consistency" in finished.stdout
    stills = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', Path("source--laugh.report.html").read_text())
    assert len(stills) >= 4 and len(stills) % 2 == 0
    for still in stills[:2]:
        with torch.no_grad():
            points = Tracker(CPU).locate(media.decode_photo(base64.b64decode(still), "still"))
        assert (points[:, :2].mean(0) - 160).abs().max() < 60


def test_a_trimmed_result_is_compared_with_that_part_of_the_driver(laugh, system_ffmpeg):
    trimmed = system_ffmpeg.make("trimmed.mp4", laugh, vf="trim=1:2.5,setpts=PTS-STARTPTS", **QUICK)
    assert animator.report(laugh, trimmed, start=1, end=2.5).consistency > 0.9
    with pytest.raises(animator.AnimatorError, match="no frames in the time"):
        animator.report(laugh, trimmed, start=60)


def test_each_person_of_a_video_is_measured_against_their_own_rest_face(source_path, source2_path, tmp_path):
    shots = [[media.read_photo(path)[:512]] * 12 for path in (source_path, source2_path)]
    together = animator.action_units(write_video(tmp_path / "cut.mp4", shots[0] + shots[1]))
    alone = [
        animator.action_units(write_video(tmp_path / f"{n}.mp4", shot)).intensities for n, shot in enumerate(shots)
    ]
    assert np.abs(together.intensities - np.concatenate(alone)).max() < 0.25


def test_a_report_follows_the_animated_face_of_a_group(source_path, source2_path, laugh, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = [cv2.imread(str(path))[:512] for path in (source2_path, source_path, source_path)]
    cv2.imwrite("group.png", cv2.resize(np.hstack(photos), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    options = "--renderer", "warp", "--face", "3", "--driver-face", "1"
    finished = run("group.png", laugh, "-o", "out.mp4", *options, "--report", "asked.json")
    asked = json.loads(Path("asked.json").read_text())
    assert (asked["result_face"], asked["driver_face"]) == (3, 1) and asked["consistency"] > 0.3
    assert "Followed face 1 from the left in the driver" in finished.stdout

    animator.action_units(laugh, "driver.csv")
    finished = run("report", "driver.csv", "out.mp4", "-o", "found.json", "-o", "found.html")
    assert "Followed face 3 from the left in the result" in finished.stdout
    assert "face 3 from the left" in Path("found.html").read_text()
    assert json.loads(Path("found.json").read_text())["consistency"] == pytest.approx(asked["consistency"], abs=0.01)

    run("aus", "out.mp4", "--face", "2", "-o", "still.csv")
    assert animator.report("driver.csv", "still.csv").consistency < 0.1
    assert "is a table" in run("report", "driver.csv", "still.csv", "--face", "2").stderr


def test_a_report_that_cannot_be_made_stops_the_main_command_at_once(source_path, short_driver, tmp_path):
    output = tmp_path / "out.mp4"
    assert "not a name for a report" in run(source_path, short_driver, "-o", output, "--report", "a.doc").stderr
    assert "is a photo" in run(source_path, source_path, "-o", tmp_path / "out.png", "--report").stderr
    assert run(source_path, short_driver, "-o", output, "--fail-under", "0.5").exit_code == 2
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_slow():
    code = "import sys, animator.cli.main; print(*{'torch', 'numpy', 'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_training_learns_and_writes_weights_that_load(network, portrait, tmp_path):
    pictures, points = portrait
    face = align_faces(pictures, points, network.template)
    marked = torch.arange(12) % 2 == 1
    pixels = face.pixels.repeat(12, 1, 1, 1)
    pixels[marked, :, 5:20:4] = 0  # lines on the forehead
    clip = LabelledFaces(pixels, face.geometry.expand(12, -1), marked[:, None].expand(-1, 17) * 2.0)
    torch.manual_seed(0)
    task = ActionUnitTask(type(network)(), [clip], clip, [clip], CPU)
    train(task, tmp_path, choose_compute("cpu"), steps=15)
    with torch.no_grad():
        scores = load_network(tmp_path / "weights.safetensors", CPU).train()(pixels / 255, clip.geometry)
    assert (scores[marked].amin(0) > scores[~marked].amax(0)).all()  # every unit tells the two apart


def test_units_are_weak_by_the_manuals_figures():
    lines = [line for line in MANUAL.read_text().splitlines() if re.match(r"\| AU\d\d ", line)]
    for unit, line in zip(UNITS, lines, strict=True):
        code, name, validation, clip_count, development, _, mark = (cell.strip() for cell in line.split("|")[1:-1])
        assert (code, name) == (unit.code, unit.name)
        assert unit.weak == bool(mark) == (min(float(validation), float(development)) < 0.6 or int(clip_count) < 5)


@pytest.mark.skipif("ANIMATOR_TEST_DATA" not in os.environ, reason="needs the labelled clips in ANIMATOR_TEST_DATA")
def test_it_agrees_with_openface_on_people_it_was_not_trained_on():
    data = Path(os.environ["ANIMATOR_TEST_DATA"])
    figures, failures = score_clips(data, [clip.path for clip in clips(data, "development")[::3]])
    assert not failures
    assert all(figures["units"][code]["r"] > 0.7 for code in ("AU12", "AU25", "AU45"))
