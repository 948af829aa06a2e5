"""Scores and report files, from tables whose right answers are known."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import animator
from animator.analysis.agreement import pooled_correlation
from animator.analysis.consistency import compare
from animator.analysis.face_selection import FaceSelector
from animator.analysis.page import render_page
from animator.analysis.table import UnitTable, write_table
from animator.analysis.wording import cautions
from animator.cli.main import commands
from animator.face.action_units import CODES, UNITS

ACTIVE = ["AU06", "AU12", "AU25"]
TIMES = np.arange(300) / 25


def performance(times):
    """Three units that move widely and do not repeat, and one that moves too little to count."""
    values = np.zeros((len(times), 17))
    for code, pace in zip(ACTIVE, (1.3, 2.1, 3.4), strict=True):
        values[:, CODES.index(code)] = 2 + np.sin(pace * times) + 0.6 * np.sin(2.7 * pace * times + 1)
    values[:, CODES.index("AU01")] = 0.45 + 0.45 * np.sin(times)
    return values


def table(values=None, times=TIMES, name="result.csv", origin="OpenFace table"):
    return UnitTable(Path(name), origin, times, performance(times) if values is None else values)


DRIVER = table(name="driver.csv")


def test_a_copy_is_perfect_and_only_active_units_count():
    values = performance(TIMES)
    values[:, CODES.index("AU01")] = 4
    report = compare(DRIVER, table(values))
    assert (report.consistency, *report.interval) == pytest.approx((1, 1, 1))
    assert [code for code, unit in report.units.items() if unit.active] == ACTIVE
    assert report.units["AU01"].concordance is None
    assert (report.measured_share, report.lag_frames, report.worst_moments) == (1, 0, ())


def test_half_the_movement_keeps_its_correlation_and_loses_concordance():
    values = performance(TIMES)
    smile = compare(DRIVER, table((values + values.mean(0)) / 2)).units["AU12"]
    assert (smile.r, smile.concordance, smile.amplitude_ratio) == pytest.approx((1, 0.8, 0.5))
    assert smile.mean_error == pytest.approx(np.abs(DRIVER["AU12"] - DRIVER["AU12"].mean()).mean() / 2)


def test_a_wrong_level_loses_concordance():
    smile, variance = compare(DRIVER, table(performance(TIMES) + 1)).units["AU12"], DRIVER["AU12"].var()
    assert (smile.r, smile.concordance, smile.mean_error) == pytest.approx((1, 2 * variance / (2 * variance + 1), 1))


def test_a_flat_unit_scores_zero_and_counts():
    values = performance(TIMES)
    values[:, CODES.index("AU12")] = 1.7
    report = compare(DRIVER, table(values))
    assert (report.units["AU12"].r, report.units["AU12"].concordance, report.units["AU12"].lag_frames) == (0, 0, None)
    assert report.consistency == pytest.approx(2 / 3)


@pytest.mark.parametrize(("rate", "seconds", "share"), [(60, 12, 1), (15, 20, 1), (29.97, 6, 0.5)])
def test_frames_are_matched_by_time(rate, seconds, share):
    report = compare(DRIVER, table(times=np.arange(round(rate * seconds)) / rate))
    assert report.consistency > 0.995
    assert report.measured_share == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("frames", [5, -3])
def test_lag_is_in_the_drivers_frames(frames):
    times = np.arange(720) / 60
    report = compare(DRIVER, table(performance(times - frames / 25), times))
    assert [report.lag_frames, *(report.units[code].lag_frames for code in ACTIVE)] == [frames] * 4
    assert report.lag_seconds == pytest.approx(frames / 25)
    assert ("behind" if frames > 0 else "ahead of") in cautions(report)[0]


@pytest.mark.parametrize("gap", ["no face", "no rows"])
def test_a_gap_is_not_bridged(gap):
    values, kept = performance(TIMES), (TIMES < 4) | (TIMES >= 7)
    values[~kept] = np.nan
    report = compare(DRIVER, table(values) if gap == "no face" else table(values[kept], TIMES[kept]))
    assert report.consistency == pytest.approx(1)
    assert report.measured_share == pytest.approx(0.75, abs=0.005)
    assert "were scored" in cautions(report)[0]


def test_losing_the_face_does_not_excuse_a_unit():
    led, followed = performance(TIMES), performance(TIMES)
    led[100:110, CODES.index("AU45")], followed[95:115] = 3, np.nan
    assert compare(table(led), table(followed)).consistency == pytest.approx(3 / 4)


def test_the_interval_holds_the_score_repeats_and_narrows_with_length():
    widths = []
    for frames in (300, 4800):
        times = np.arange(frames) / 25
        noise = np.random.default_rng(1).normal(0, 0.6, (frames // 25, 17)).repeat(25, 0)
        pair = table(times=times), table(performance(times) + noise, times)
        report = compare(*pair)
        assert report.interval[0] < report.consistency < report.interval[1]
        assert report.interval == compare(*pair).interval
        widths.append(report.interval[1] - report.interval[0])
    assert 2 < widths[0] / widths[1] < 8


def test_the_worst_moments_are_distinct_and_in_order():
    values = performance(TIMES)
    values[50:53, CODES.index("AU06")] += [0.8, 1, 0.8]
    values[200, CODES.index("AU25")] += 1.5
    moments = compare(DRIVER, table(values)).worst_moments
    assert [(each.driver_frame, each.unit) for each in moments] == [(200, "AU25"), (51, "AU06")]


def test_pooling_removes_each_clips_level_and_skips_calm_clips():
    wave = np.sin(TIMES)[:, None]
    correlations, counts = pooled_correlation([wave, wave + 2, wave / 4], [wave + 3, wave, -wave])
    assert (correlations[0], counts[0]) == pytest.approx((1, 2))


def test_weak_units_are_marked_only_for_the_built_in_estimator():
    measured = compare(DRIVER, table(origin="built-in"))
    weak = [unit.code for unit in UNITS if unit.weak]
    assert weak and [code for code, unit in measured.units.items() if unit.weak] == weak
    assert render_page(measured, {}, {}).count(b">hard to measure<") == len(weak) + len({*weak} & {*ACTIVE})
    assert not any(unit.weak for unit in compare(DRIVER, table()).units.values())


def test_a_clock_that_jumps_back_is_refused():
    with pytest.raises(animator.AnimatorError, match="times do not rise"):
        compare(DRIVER, table(times=TIMES % 6))


def test_mixing_probabilities_with_intensities_is_pointed_out():
    assert "probabilities" in cautions(compare(DRIVER, table(origin="py-feat table")))[0]


def test_a_long_videos_page_stays_small_and_keeps_a_blink():
    times = np.arange(20_000) / 25
    values = performance(times)
    values[12_345, CODES.index("AU45")] = 4
    page = render_page(compare(table(values, times), table(times=times)), {}, {}).decode()
    assert len(page) < 400_000
    assert re.search(r'id="AU45".*?class="driver" d="[^"]*L617\.3 0\.0', page, re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`animate report` on DRIVER and a result, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run_report(*options, result=None, driver=DRIVER):
        result = result or table(performance(TIMES) / 2)
        for each in (driver, result):
            write_table(each.path, each)
        return CliRunner().invoke(commands, ["report", *options, "--", str(driver.path), str(result.path)])

    return run_report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_every_format_holds_the_same_figures(run):
    names = [f"out.{suffix}" for suffix in ("json", "csv", "html", "png", "svg", "PDF")]
    assert run(*(f"--output={name}" for name in names)).exit_code == 0
    expected, data = animator.report("driver.csv", "result.csv"), json.loads(Path("out.json").read_text())
    rows = {row["unit"]: row for row in csv.DictReader(Path("out.csv").read_text().splitlines())}
    assert list(data["units"]) == list(CODES) and list(rows) == [*CODES, "overall"]
    assert data["consistency"] == float(rows["overall"]["concordance"]) == round(expected.consistency, 4)
    assert data["interval"] == [float(rows["overall"][f"interval_{end}"]) for end in ("low", "high")]
    assert data["units"]["AU12"]["amplitude_ratio"] == float(rows["AU12"]["amplitude_ratio"]) == 0.5
    assert data["units"]["AU09"]["weak"] and not data["units"]["AU12"]["weak"]
    assert data["curves"]["AU12"]["driver"] == pytest.approx(DRIVER["AU12"], abs=1e-3)
    page = Page("out.html")
    assert page.tags.count("svg") == 17 and f"{expected.consistency:.2f} consistency" in page.text
    assert page.text.index(data["verdict"]) < page.text.index("Lip corner puller") < page.text.index("Worst moments")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG") and Path("out.PDF").read_bytes().startswith(b"%PDF")
    figure = Path("out.svg").read_text()
    assert figure.count('id="axes_') == 8 and all(code in figure for code in ACTIVE)


def test_a_report_opens_with_each_action_s_verdict_from_the_best_to_the_worst(run):
    values = performance(TIMES)
    values[:, CODES.index("AU06")] = 1
    values[:, CODES.index("AU12")] *= 0.6
    finished = run(result=table(values))
    lines = (
        "Carried over: parting the lips.",
        "Partly carried over: smiling.",
        "Did not carry over: raising the cheeks.",
    )
    assert tuple(finished.stdout.splitlines()[1:4]) == lines
    words = " ".join(Page("result.report.html").text.split())
    opening = "Parting the lips Carried over 1.00 Smiling Partly carried over 60% of the driver's movement"
    assert 0 < words.index(opening) < words.index("Did not carry over") < words.index("consistency, with")


def test_the_page_lists_the_settings_that_are_not_defaults_as_text(run):
    run()
    settings = {"strength": 1.5, "crop": False, "regions": ("eyes", "mouth"), "background": Path("me/<script>.png")}
    animator.report("driver.csv", "result.csv", "out.html", made_with=settings)
    page = Page("out.html")
    assert all(each in page.text for each in ("strength 1.5", "regions eyes, mouth", "background <script>.png"))
    assert "crop" not in page.text and "script" not in page.tags and "Settings" not in Page("result.report.html").text


def test_a_short_clip_is_told_so():
    short = table(times=TIMES[:100])
    assert "too short to be sure" in cautions(compare(short, short))[0] and not cautions(compare(DRIVER, table()))


@pytest.mark.parametrize("name", ["=1+1 <b onclick='x'>&amp; $x^{ 顔.csv", "-2;@SUM(1).csv"])
def test_file_names_stay_text(run, name):
    assert run("-o", "out.html", "-o", "out.csv", result=table(name=name)).exit_code == 0
    page = Page("out.html")
    assert name in page.text and "script" not in page.tags
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    cell = next(csv.DictReader(Path("out.csv").read_text(encoding="utf-8").splitlines()))["result"]
    assert cell == "'" + name.replace(";@", ";'@")


@pytest.mark.parametrize(("limit", "status"), [(None, 0), ("0.2", 0), ("0.9", 1), ("nan", 2), ("80", 2)])
def test_fail_under_sets_the_exit_status(run, limit, status):
    finished = run(*(["--fail-under", limit] if limit else []))
    assert finished.exit_code == status
    assert Path("result.report.html").exists() == ("Consistency 0." in finished.stdout) == (status != 2)


def only_at(frames):
    values = np.full((len(TIMES), 17), np.nan)
    values[frames] = performance(TIMES)[frames]
    return values


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"driver": table(performance(TIMES) / 4, name="driver.csv")}, "driver.csv has no active action unit"),
        ({"result": table(times=TIMES + 10)}, "hardly overlap in time"),
        ({"result": table(times=TIMES + 100)}, "hardly overlap in time"),
        ({"result": table(times=TIMES[:12])}, "result.csv is too short to score, at 12 frames and 0.5 s"),
        ({"result": table(times=TIMES[:1])}, "result.csv is too short to score"),
        ({"result": table(only_at(slice(5)))}, "both show a face in only 5 of 300 frames"),
    ],
)
def test_what_cannot_be_scored_gets_a_cause_and_no_score(run, files, message):
    finished = run(**files)
    assert finished.exit_code == 1 and message in finished.stderr
    assert not finished.stdout and not Path("result.report.html").exists()


def test_outputs_are_checked_before_any_is_written(run):
    Path("old.json").write_text("earlier")
    assert "already exists" in run("-o", "new.html", "-o", "old.json").stderr
    assert "is also an input" in run("-o", "new.html", "-o", "driver.csv", "--overwrite").stderr
    assert "not a name for a report" in run("-o", "new.html", "-o", "new.docx").stderr
    assert Path("old.json").read_text() == "earlier" and not Path("new.html").exists()
    assert run("-o", "old.json", "--overwrite").exit_code == 0
    assert "consistency" in json.loads(Path("old.json").read_text())


def test_py_feats_faces_are_numbered_from_the_left_and_then_followed():
    follower, faces = FaceSelector(2), np.array([[500.0, 50, 90], [100, 50, 60], [300, 50, 40]])
    assert follower.choose(faces[:1]) is None
    assert follower.choose(faces) == 2
    assert follower.choose(faces[2:] + 5) == 0
