"""The Python API as editors, type checkers and `help()` see it, and drivers behind their one protocol."""

import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from faces import animate, followed_live, portrait, psnr, retargeted, tracked

import animator
from animator import drivers, media
from animator.core.options import RetargetOptions, TimeRange
from animator.core.state import GroupState
from animator.drivers.layered import LayeredDriver
from animator.drivers.opening import open_driver
from animator.drivers.sliders import SliderDriver
from animator.face import openness
from animator.face.fit import FaceFit
from animator.motion.retargeter import Retargeter
from animator.runtime.devices import Compute, choose_compute
from animator.runtime.pipeline import Pipeline
from animator.tracking.setup import TrackerSetup

pytestmark = pytest.mark.usefixtures("in_tmp_path")

JOBS = ["animate", "track", "edit", "sample", "remix", "parse", "genes", "batch", "live", "action_units", "report"]


def test_every_name_and_keyword_can_be_found():
    assert {*JOBS, "Animator", "Remixer", "AnimatorError", "Outcome"} <= set(dir(animator))
    assert [name for name in dir(animator.Animator) if name[0] != "_"] == ["edit", "frames", "write"]
    for job in JOBS:
        function = getattr(animator, job)
        assert "Example:" in function.__doc__ and "Raises:" in function.__doc__
        parameters = inspect.signature(function).parameters
        assert parameters["device"].default == "auto" and "device: auto, cpu" in function.__doc__
        assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())


def test_a_misspelt_keyword_gets_the_nearest_right_one(source_path):
    with pytest.raises(TypeError, match=r"'devise'. Did you mean 'device'"):
        animator.edit(source_path, devise="cpu")


def test_errors_name_keywords_in_python_and_flags_on_the_command_line(source_path):
    Path("taken.png").write_text("mine")
    with pytest.raises(animator.AnimatorError, match="`overwrite=True`"):
        animator.edit(source_path, "taken.png")
    assert "replace it with --overwrite." in animate("edit", source_path, "-o", "taken.png").stderr
    with pytest.raises(ValueError, match="`end` must be after `start`"):
        animator.track(source_path, start=2, end=1)
    refused = animate("track", source_path, "--start", 2, "--end", 1)
    assert refused.exit_code == 2 and "--end must be after --start" in refused.stderr


@pytest.mark.slow
def test_the_manual_s_program_passes_a_strict_type_check_and_a_wrong_one_fails():
    pytest.importorskip("mypy")
    for folder, place in {"animator": "", "models": "models", "cli": "cli"}.items():
        shutil.copytree(ROOT / folder, Path("animator", place), ignore=shutil.ignore_patterns("weights", "__pycache__"))
    Path("right.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1])
    Path("wrong.py").write_text(
        'import animator\nanimator.edit("a", devise="cpu")\nanimator.edit("a", renderer="best")\n'
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        f"--cache-dir={ROOT / '.mypy_cache'}",
    ]
    said = subprocess.run([*command, "right.py", "wrong.py"], capture_output=True, text=True).stdout
    assert re.findall(r"^(\S+): error", said, re.MULTILINE) == ["wrong.py:2", "wrong.py:3"], said


NOD_DRIVER = """
from fractions import Fraction
import torch
from animator.core.streams import BatchStream
from animator.drivers.base import FileDriver
from animator.motion.performance import Performance


class NodDriver(FileDriver):
    @staticmethod
    def accepts(path):
        return path.suffix == ".nod"

    def start(self, pipeline):
        pitch = torch.linspace(0, float(self.path.read_text()), 5)
        return BatchStream([Performance.of_sliders({"pitch": pitch}, torch.arange(5).double() / 25)], Fraction(25))
"""


def test_a_new_kind_of_driver_takes_one_new_file(source_path, tmp_path, monkeypatch):
    Path("kinds").mkdir()
    Path("kinds/nod.py").write_text(NOD_DRIVER)
    monkeypatch.setattr(drivers, "__path__", [*drivers.__path__, str(tmp_path / "kinds")])
    Path("down.nod").write_text("-12")
    assert animate(source_path, "down.nod", "-o", "frames").exit_code == 0
    nodded = torch.from_numpy(animator.Animator(source_path).edit(pitch=-12))
    assert psnr(media.read_photo(Path("frames/000004.png")), nodded) > 50 > psnr(portrait(source_path)[0], nodded)
    assert [each.status for each in animator.batch(source_path, "out", drivers="down.nod")] == ["done"]


def test_sliders_go_on_top_of_a_video(source2_path, short_driver):
    video = open_driver(short_driver, TrackerSetup(choose_compute("cpu")))
    faces = [FaceFit.from_points(portrait(source2_path)[1])]
    with Pipeline() as pipeline:
        plain, turned = (
            GroupState.join(list(Retargeter(faces, RetargetOptions())(driver.start(pipeline)))).faces[0]
            for driver in (video, LayeredDriver(video, SliderDriver({"roll": 10})))
        )
    assert (turned.angles - plain.angles)[:, 2].rad2deg().tolist() == pytest.approx([10] * 36, abs=0.01)
    torch.testing.assert_close(*(openness.lip_gaps(each.shape) for each in (plain, turned)), atol=1e-3, rtol=0)


def test_every_job_that_writes_a_video_offers_it_to_the_card_s_encoder(source_path, short_driver, monkeypatch):
    cards = []
    monkeypatch.setattr(Compute, "card", 7)
    monkeypatch.setattr(
        "animator.media.video_writer.with_nvenc", lambda encoder, card, size: cards.append(card) or encoder
    )
    Path("keys.csv").write_text("time,yaw\n0.1,5")
    animator.animate(source_path, short_driver, end=0.1)
    animator.edit(source_path, keyframes="keys.csv")
    animator.remix(source_path, "morph.mp4", parts={"nose": source_path}, steps=2)
    animator.live(source_path, camera="morph.mp4", window=False, record="live.mp4")
    assert cards == [7] * 4


def test_a_clip_driving_its_first_frame_stays_close_to_the_clip(driver_path):
    with media.VideoReader(driver_path, TimeRange(10.2, 13.4)) as reader:
        truth = next(reader.batches(72)).pixels
    made = torch.from_numpy(
        np.stack(list(animator.Animator(truth[0].numpy()).frames(truth.numpy(), motion="absolute")))
    )
    scores = []
    for frame, points in list(enumerate(tracked(truth).points))[8::8]:
        (left, top), (right, bottom) = (each.int().tolist() for each in points[:, :2].aminmax(dim=0))
        scores.append(
            [
                psnr(each[top:bottom, left:right], truth[frame, top:bottom, left:right])
                for each in (made[frame], truth[0])
            ]
        )
    ours, frozen = torch.tensor(scores).mean(0)
    assert ours > 22.7 and ours > frozen + 6


def test_live_and_file_modes_agree(source2_path, driver_path):
    source = portrait(source2_path)[1]
    with media.VideoReader(driver_path, TimeRange(10, 14.2)) as reader:
        driver = tracked(next(reader.batches(96)).pixels)
    live, filed = followed_live(source, driver)[40:], retargeted(source, [driver])[40:]
    for signal in (
        lambda state: openness.lip_gaps(state.shape)[:, 4],
        lambda state: state.angles[:, 0],
        lambda state: state.angles[:, 2],
    ):
        slope, _ = np.polyfit(signal(filed), signal(live), 1)
        assert np.corrcoef(signal(live), signal(filed))[0, 1] > 0.95 and slope == pytest.approx(1, abs=0.15)
