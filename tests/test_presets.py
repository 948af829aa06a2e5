"""Ready-made motions: their curves, and the jobs that take them."""

import math
import tracemalloc
from pathlib import Path

import pytest
import torch
from faces import animate, clock, portrait, psnr, read_video

import animator
from animator import media
from animator.batching.jobs import read_jobs
from animator.core.options import RetargetOptions
from animator.core.state import GroupState
from animator.drivers.preset import PresetDriver
from animator.face.fit import FaceFit
from animator.face.gaze import GAZE_DEGREES
from animator.face.sliders import SLIDER_RANGES
from animator.motion.idle import IdleMotion
from animator.motion.performance import Performance
from animator.motion.presets import PRESETS
from animator.motion.retargeter import Retargeter
from animator.motion.sliders import apply_sliders, slider_table

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SMALL = "--size", 128, "--renderer", "warp"


def curves(name, face=0, **options):
    batches = PresetDriver(name, **options).start(None).batches
    return dict(zip(SLIDER_RANGES, torch.cat([batch.sliders_of(face) for batch in batches]).T, strict=True))


def onsets(happens):
    return (happens[1:] & ~happens[:-1]).nonzero()[:, 0] + 1


def test_idle_motion_depends_on_the_seed_and_not_on_batches():
    times, pieces = clock(600), IdleMotion(7)
    whole, parts = IdleMotion(7).at(times), [pieces.at(each) for each in times.split(7)]
    for name, values in whole.items():
        assert torch.allclose(values, torch.cat([part[name] for part in parts]), atol=1e-6)
    assert not torch.allclose(whole["yaw"], IdleMotion(8).at(times)["yaw"], atol=1)
    assert not any(values[0] for values in whole.values()) and not (whole["mouth"].any() or whole["smile"].any())


def test_an_hour_of_idling_stays_in_bounds_and_in_flat_memory():
    motion = IdleMotion()
    tracemalloc.start()
    held = []
    for minute in range(0, 60, 2):
        assert 1 < motion.at(clock(300) + 60 * minute)["yaw"].abs().max() < 12
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[2] + 50_000


def test_blinks_are_whole_and_uneven():
    shut = IdleMotion().at(clock(9000))["AU45"]
    gaps = onsets(shut > 0.5).diff() / 30
    assert len(onsets(shut > 0.97)) == len(gaps) + 1
    assert 12 < 60 / gaps.mean() < 26 and gaps.std() > 0.4 * gaps.mean()


@pytest.mark.parametrize("name", ["idle", "look-around"])
def test_the_eyes_lead_the_head(name):
    values = curves(name, seconds=60)
    look = values["gaze_x"] * GAZE_DEGREES[0] + values["yaw"]
    jumps = onsets(look.diff().abs() > 6)
    assert len(jumps) > 8
    for frame in jumps.tolist():
        early, late = (values["yaw"][frame + later] - values["yaw"][frame] for later in (3, 22))
        way = (look[frame + 3] - look[frame]).sign()
        assert early.abs() < 1.5
        assert late * way > 0 or name == "idle"


@pytest.mark.parametrize("seconds", [None, 1.5, 11])
@pytest.mark.parametrize(
    ("name", "slider", "least"),
    [
        ("smile", "smile", 0.6),
        ("laugh", "mouth", 0.3),
        ("wink", "right_eye", 0.99),
        ("nod", "pitch", 6),
        ("shake", "yaw", 6),
        ("look-around", "yaw", 7),
        ("surprise", "brows", 0.8),
        ("idle", "AU45", 0.99),
    ],
)
def test_each_preset_does_its_act_and_loops_at_any_length(name, slider, least, seconds):
    for seed in range(3):
        values = curves(name, face=seed, seconds=seconds, loop=True, seed=seed, face_count=3)
        table = torch.stack(list(values.values()), 1)
        assert len(table) == round(30 * (seconds or PRESETS[name].seconds))
        steps = table.diff(dim=0).abs()
        assert table[[0, -1]].abs().max() < 1e-4 and (steps[[0, -1]] <= steps[1:-1].amax(0)).all()
        assert values[slider].abs().max() > least or (name, seconds) == ("idle", 1.5)


def test_strength_and_regions_scale_a_preset_and_keep_its_blinks():
    whole, half = (curves("laugh", following=RetargetOptions(strength=each)) for each in (1, 0.5))
    assert torch.allclose(half["pitch"], whole["pitch"] / 2) and torch.equal(half["AU45"], whole["AU45"])
    moved = {name for name, each in curves("laugh", following=RetargetOptions(regions=["mouth"])).items() if each.any()}
    assert moved == {"smile", "mouth", "AU06"}


def test_a_blink_shuts_eyes_that_sliders_have_widened(source_path):
    face, wide = FaceFit.from_points(portrait(source_path)[1]), {"eyes": 0.5, "surprised": 1}
    before, during = FaceFit(apply_sliders(face, slider_table(wide | {"AU45": torch.tensor([0, 1])}, 2))).eye_heights
    assert (before > face.eye_heights).all() and during.max() < 0.01


def test_a_preset_that_never_ends_keeps_acting():
    act, strengths = PresetDriver("wink").actor(math.inf), RetargetOptions().strengths
    later = act(clock(600) + 600, strengths).sliders_of(0)[:, list(SLIDER_RANGES).index("right_eye")]
    assert 3 <= len(onsets(later < -0.9)) <= 6


def test_a_group_keeps_its_own_timing_and_loops_with_its_shoulders(source_path):
    faces = [FaceFit.from_points(portrait(source_path)[1]) for _ in range(2)]
    driver = PresetDriver("nod", seconds=2.5, loop=True, face_count=2).start(None)
    first, second = GroupState.join(list(Retargeter(faces, RetargetOptions())(driver))).faces
    assert second.angles[:, 1].argmax() - first.angles[:, 1].argmax() >= 2
    for state in (first, second):
        assert torch.allclose(state.points[0], state.points[-1], atol=1e-3)
        assert state.shoulders[[0, -1]].abs().max() < 1e-5 < 0.005 < state.shoulders.abs().max()


def test_a_photo_alone_comes_to_life(source_path):
    assert (
        "source--idle.mp4 (30 frames)"
        in animate(source_path, "--seconds", 3, "--frame-rate", 10, "--crop", *SMALL).stderr
    )
    frames = read_video(Path("source--idle.mp4")).pixels
    assert psnr(frames[0], frames[17]) < 30


def test_a_loop_ends_on_its_first_picture_with_sliders_on_top(source_path):
    prepared = animator.Animator(source_path, size=160, crop=True)
    prepared.write(output="frames", preset="laugh", seconds=2, frame_rate=5, loop=True, roll=8, emotion={"sad": 0.5})
    frames = [media.read_photo(path) for path in sorted(Path("frames").glob("*.png"))]
    assert psnr(frames[0], frames[-1]) > 55 and psnr(frames[0], frames[4]) < 30
    assert psnr(frames[0], torch.from_numpy(prepared.edit(roll=8, emotion={"sad": 0.5}))) > psnr(frames[0], frames[4])
    assert psnr(frames[0], torch.from_numpy(prepared.edit())) < 25


def test_the_seed_reaches_a_file_s_driver(source_path, monkeypatch):
    seeds = []

    def start(driver, pipeline):
        seeds.append(driver.seed)
        return PresetDriver("idle").start(pipeline).with_batches([Performance.of_sliders({}, clock(1))])

    monkeypatch.setattr("animator.drivers.photo.PhotoDriver.start", start)
    animate(source_path, source_path, "--seed", 5, *SMALL)
    assert seeds == [5]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("doctr", 2, "Did you mean `animate doctor`?"),
        ("remx a.jpg --part hair=b.jpg", 2, "Did you mean `animate remix`?"),
        ("holiday", 2, "neither a command nor a file"),
        ("missing.jpg", 1, "missing.jpg does not exist"),
        ("PHOTO VIDEO --preset nod", 2, "--preset is for a job with no driver"),
        ("PHOTO VIDEO --seconds 2", 2, "give --end"),
        ("PHOTO --end 2", 2, "--seconds"),
        ("PHOTO --report", 2, "its driver"),
        ("PHOTO --seconds 0.2", 2, "--seconds must be from 1"),
        ("PHOTO -o still.png", 1, "still.png is not a format"),
        ("VIDEO", 1, "moves already"),
        ("VIDEO --preset nod", 1, "--preset nod needs a photo"),
        ("live PHOTO --preset nod --camera 0", 2, "cannot go with --camera"),
    ],
)
def test_a_wrong_call_gets_one_clear_message(source_path, short_driver, arguments, status, words):
    result = animate(*({"PHOTO": source_path, "VIDEO": short_driver}.get(word, word) for word in arguments.split()))
    assert (result.exit_code, words in " ".join(result.stderr.split())) == (status, True), result.stderr
    assert not list(Path().iterdir())


def test_job_lists_and_folders_take_presets(source_path):
    Path("in").mkdir()
    Path("in/a.jpg").write_bytes(source_path.read_bytes())
    Path("jobs.csv").write_text("source,driver,preset,loop,smile\nin/a.jpg,,Wink,yes,-1\nin/a.jpg,in/a.jpg\nin/a.jpg\n")
    short = {"seconds": 1, "frame_rate": 3, "size": 128, "renderer": "warp"}
    wink, photo, neither = animator.batch("jobs.csv", "out", **short)
    assert [(str(each.output), each.status) for each in (wink, photo)] == [
        ("a--wink.mp4", "done"),
        ("a--a.png", "done"),
    ]
    assert "line 4: has no driver or preset" in neither.message
    statuses = [animator.batch("in", "more", preset="nod", seed=seed, **short)[0].status for seed in (0, 0, 1)]
    assert statuses == ["done", "skipped", "done"] and len(read_video(Path("more/a--nod.mp4"))) == 3


def test_a_folder_s_voices_are_drivers_unless_there_is_a_preset():
    for name in ("a.jpg", "b.WAV"):
        Path(name).touch()
    assert [job.driver for job in read_jobs(Path(), None)] == [Path("b.WAV")]
    assert [job.driver for job in read_jobs(Path(), None, {"preset": "nod"})] == [None]


def test_live_mode_acts_a_preset_with_no_camera(source_path):
    stats = animator.live(source_path, preset="idle", seconds=1, roll=9, size=128, window=False, record="live.mp4")
    assert stats["frames"] + stats["dropped"] == 30
    still = torch.from_numpy(animator.Animator(source_path, size=128).edit())
    assert 12 < psnr(read_video(Path("live.mp4")).pixels[-1], still) < 28
