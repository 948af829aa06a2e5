"""The benchmarks' measures, on cases whose answers are known."""

import json
import shutil
import sys
from pathlib import Path
from subprocess import CalledProcessError

import click
import cv2
import ffmpeg
import numpy as np
import pytest
from skimage.data import astronaut

from animator.core.errors import AnimatorError
from animator.runtime.devices import choose_compute
from animator.training.data.corpus import Clip, Portrait
from benchmarks import device, footage, judge, verification, workload
from benchmarks.footage import read_picture, read_result
from benchmarks.judge import Array, Face, TruthCache
from benchmarks.likeness import compare
from benchmarks.pairs import pair_up
from benchmarks.pictures import Picture
from benchmarks.report import publish
from benchmarks.self_reenactment import ClipScores, flicker, judged, score_clip, summarise
from benchmarks.sheets import telling_frames, write_sheets
from benchmarks.signals import pooled_agreement, read_signals
from benchmarks.stages import stage_shares
from benchmarks.stopwatch import measure

BLANK = np.full((256, 256, 3), 128, np.uint8)
TEXTURE = np.random.default_rng(0).integers(60, 190, (256, 256, 3), np.uint8)


def drawn_face(mouth: float = 10, lids: float = 5, nose: float = 0) -> Array:
    """A square face, 64 to 192, with an eye span of 100 and a mouth 40 wide."""
    points = np.full((68, 2), 128.0)
    points[[0, 7, 9, 16]] = (64, 64), (64, 192), (192, 192), (192, 64)
    points[[2, 30, 14]] = (64, 128), (128 + nose, 128), (192, 128)
    points[[36, 45]] = (78, 100), (178, 100)
    points[[41, 40, 47, 46], 1] += lids
    points[48:60] = [(108, 160)] * 3 + [(108, 150)] + [(148, 150)] * 2 + [(148, 160)] + [(148, 170)] * 4 + [(108, 170)]
    points[66, 1] += mouth
    return points


@pytest.fixture(scope="module")
def portrait() -> Picture:
    return np.ascontiguousarray(astronaut()[:256, 100:356])  # type: ignore[no-untyped-call]


@pytest.fixture(scope="module")
def face(portrait: Picture) -> Face:
    found = judge.find_face(portrait)
    assert found
    return found


@pytest.fixture(scope="module")
def driver(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the system's FFmpeg")
    folder = tmp_path_factory.mktemp("workload")
    ffmpeg.input("testsrc=size=64x48:rate=25:duration=0.4", f="lavfi").output(str(folder / "in.mp4")).run(quiet=True)
    return workload.make_driver(folder / "in.mp4", 1, folder / "driver.mp4")


def test_a_known_error_gives_known_scores() -> None:
    scores = compare(TEXTURE + 51, TEXTURE, drawn_face() + np.array([3, 4]), drawn_face())
    assert [scores["psnr"], scores["frame_psnr"]] == pytest.approx([-20 * np.log10(0.2)] * 2)
    assert (scores["mouth"], scores["akd"], scores["sharpness"]) == pytest.approx((0.2, 5, 1), abs=1e-3)


def test_only_the_whole_frame_sees_the_background() -> None:
    result = BLANK.copy()
    result[56:200, 56:200] = TEXTURE[56:200, 56:200]
    scores = compare(result, TEXTURE, drawn_face(), drawn_face())
    assert (scores["psnr"], scores["ssim"], scores["sharpness"]) == pytest.approx((100, 1, 1))
    assert scores["frame_psnr"] < 20 and scores["frame_ssim"] < 0.5 and scores["frame_sharpness"] < 0.5


def test_mouth_error_is_taken_inside_the_true_lips() -> None:
    result = TEXTURE + 10
    result[150:171, 108:149] += 41
    assert compare(result, TEXTURE, drawn_face() - 30, drawn_face())["mouth"] == pytest.approx(0.2)


def test_half_the_contrast_is_half_the_sharpness() -> None:
    assert compare(TEXTURE // 2, TEXTURE, drawn_face(), drawn_face())["sharpness"] == pytest.approx(0.5, abs=0.01)


def test_every_eighth_frame_is_judged_at_256_px() -> None:
    pictures = judged([np.full((384, 384, 3), index, np.uint8) for index in range(25)])
    assert [(picture.shape, picture.max()) for picture in pictures] == [(BLANK.shape, index) for index in (8, 16, 24)]


def test_clips_weigh_the_same_whatever_their_length() -> None:
    rows = [ClipScores("a", {"psnr": 10}, 1, 0, 1), ClipScores("b", {"psnr": 30}, 9, 0, 2)]
    summary = summarise([*rows, ClipScores("faceless", {}, 0, 4, 0)])
    assert (summary["psnr"], summary["clips_scored"]) == (20, 2)
    assert (summary["frames_without_face_in_truth"], summary["frames_without_face_in_result"]) == (4, 3)


def test_a_result_without_a_face_is_scored_and_counted(portrait: Picture, face: Face) -> None:
    row = score_clip("clip", [portrait, BLANK, BLANK], [portrait, portrait, BLANK], [face, face, None])
    assert (row.frames_scored, row.frames_without_face_in_result, row.frames_without_face_in_truth) == (2, 1, 1)
    assert row.scores["psnr"] < 60 and row.scores["akd"] > 0


def test_signals_ignore_size_position_and_roll() -> None:
    points = drawn_face(nose=5)
    rotation = np.array([[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]])
    signals = read_signals(np.array([points, 2 * points @ rotation + 7]))
    expected = {"mouth": [0.1] * 2, "smile": [0.4] * 2, "eyes": [0.2] * 2, "yaw": [0.1] * 2, "roll": [0, 0.3]}
    assert signals == {name: pytest.approx(values) for name, values in expected.items()}


@pytest.mark.parametrize(("gain", "correlation"), [(1, 1), (0.1, 1), (-2, -1), (0, 0)])
def test_agreement_ignores_each_clips_mean_but_not_its_gain(gain: float, correlation: float) -> None:
    driven = [np.array([0.0, 1, 3]), np.array([10.0, 14])]
    agreement = pooled_agreement(driven, [gain * driven[0] + 0.7, gain * driven[1] - 90])
    assert agreement == pytest.approx({"correlation": correlation, "slope": gain})


def test_agreement_is_pooled_rather_than_averaged() -> None:
    wide, narrow = np.array([-3.0, 3]), np.array([-1.0, 1])
    assert pooled_agreement([wide, narrow], [wide, -narrow]) == pytest.approx({"correlation": 0.8, "slope": 0.8})


def test_identity_survives_a_change_of_size(portrait: Picture, face: Face) -> None:
    large = np.asarray(cv2.resize(portrait, (512, 512)), np.uint8)
    large_face = judge.find_face(large)
    assert large_face and np.abs(large_face.points / 2 - face.points).mean() < 1.5
    identity = judge.embed(portrait, face)
    assert np.linalg.norm(judge.embed(large, large_face) - identity) < 0.15
    assert np.linalg.norm(judge.embed(TEXTURE, face) - identity) > 0.6


def test_the_cache_goes_by_content(
    portrait: Picture, face: Face, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    TruthCache(tmp_path).faces([portrait, BLANK])
    monkeypatch.setattr(judge, "find_face", lambda picture: None)
    kept, missing = TruthCache(tmp_path).faces([portrait.copy(), BLANK])
    assert kept and kept.box == face.box and np.array_equal(kept.points, face.points) and missing is None
    assert TruthCache(tmp_path).faces([portrait, BLANK + 1]) == [None, None]


def test_pairs_take_london_and_ordinary_photos_by_turns() -> None:
    london = ["london_002_neutral_front", "london_001_smiling_front", "london_001_neutral_front"]
    candidates = [Portrait(key, key, b"") for key in [*london, "ffhq_3", "ffhq_1", "ffhq_2", "celebamask_1"]]
    drivers = [Clip(Path(f"{index}.mp4"), str(index)) for index in range(6)]
    pairs = pair_up(drivers, candidates)
    assert [pair.driver for pair in pairs] == drivers
    assert [pair.source.key for pair in pairs] == [london[2], "ffhq_1", london[0], "ffhq_2", london[2], "ffhq_3"]


def test_telling_frames_are_the_extremes() -> None:
    shapes = [drawn_face(), drawn_face(nose=-9), drawn_face(lids=0), drawn_face(mouth=30), drawn_face(nose=4)]
    chosen = telling_frames([None, *(Face((0, 0, 1, 1), points) for points in shapes)])
    assert [index for _, index, _ in chosen] == [4, 3, 2]


def test_strips_fill_sheets_of_a_bounded_size(tmp_path: Path) -> None:
    write_sheets([[BLANK] * 3] * 15, tmp_path)
    sheets = [read_picture(path) for path in sorted(tmp_path.iterdir())]
    assert [sheet.shape[:2] for sheet in sheets] == [(1536, 1536), (768, 768)]


def test_a_failed_clip_is_recorded_and_fails_the_run(tmp_path: Path) -> None:
    with pytest.raises(click.ClickException, match="no face"):
        publish(tmp_path, {"psnr": 1.0}, ["clip: no face"])
    assert json.loads((tmp_path / "figures.json").read_text()) == {"psnr": 1.0, "failures": ["clip: no face"]}


def test_the_stopwatch_measures_the_command_and_not_its_caller() -> None:
    idle = measure([sys.executable, "-S", "-c", "import time; time.sleep(0.2)"])
    assert idle.seconds >= 0.2 > idle.cpu_seconds and idle.peak_memory_mb < 60
    assert 100 < measure([sys.executable, "-S", "-c", "b'x' * 100_000_000"]).peak_memory_mb < 160
    with pytest.raises(CalledProcessError) as failure:
        measure([sys.executable, "-S", "-c", "raise SystemExit('broken')"])
    assert "broken" in failure.value.stderr


def test_a_long_driver_keeps_its_rate_and_sound(driver: Path, tmp_path: Path) -> None:
    long = workload.repeat_driver(driver, 3, tmp_path / "long.mp4")
    assert [time * 30 for time in workload.frame_times(long)] == list(range(90))
    assert workload.check_output(long, long)["sound_seconds"] == pytest.approx(3, abs=0.05)
    assert workload.check_output(long, driver)["largest_timestamp_error_ms"] is None


def test_late_frames_and_lost_sound_are_noticed(driver: Path, tmp_path: Path) -> None:
    slow = tmp_path / "slow.mp4"
    ffmpeg.input(str(driver), itsscale=2).video.output(str(slow), vcodec="copy").run(quiet=True)
    checks = workload.check_output(slow, driver)
    assert checks["largest_timestamp_error_ms"] == pytest.approx(29 / 30 * 1000) and not checks["has_sound"]


def test_a_result_of_the_wrong_length_is_refused(driver: Path) -> None:
    with pytest.raises(AnimatorError, match="has 30 frames"):
        read_result(driver, 31)


@pytest.mark.parametrize(
    ("distance", "made", "counted"), [(0.3, -0.06, True), (0.7, -0.1, False), (0.0, 0.0, False), (0.3, 0.1, False)]
)
def test_a_verified_result_counts_only_if_it_moved(distance: float, made: float, counted: bool) -> None:
    assert verification.judge(distance, made, -0.1)["counted"] == counted


@pytest.mark.slow
def test_the_device_benchmark_and_the_stages_shares(source_path, short_driver, tmp_path):
    with stage_shares() as shares:
        figures = device.figures(choose_compute("cpu"), source_path, short_driver, tmp_path / "out.mp4")
    assert len(figures) == 3 and len(footage.read_pictures(tmp_path / "out.mp4", 1)) == 36
    assert {"decode", "track", "warp", "paint", "caller"} <= shares.keys()
    assert sum(shares.values()) == pytest.approx(1, abs=0.05)


def test_flicker_is_the_mouths_change_over_the_truths() -> None:
    truths, results = ([BLANK + step * (frame % 2) for frame in range(17)] for step in (4, 6))
    assert flicker(results, truths, [Face((0, 0, 9, 9), drawn_face()), None]) == 1.5
