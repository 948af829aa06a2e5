import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import ffmpeg
import numpy as np
import pytest
import torch
from faces import animate, portrait, psnr, read_video, write_video
from PIL import Image

from animator import media
from animator.models import store

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_the_main_job(source_path, short_driver, system_ffmpeg):
    result = animate(source_path, short_driver)
    assert (result.exit_code, result.stdout) == (0, "")
    probed = system_ffmpeg.probe(Path("source--short.mp4"))
    video, sound = probed["streams"]
    assert [video[key] for key in ("codec_name", "pix_fmt", "width", "height")] == ["h264", "yuv420p", 512, 512]
    assert float(sound["duration"]) == pytest.approx(1.5, abs=0.1)
    assert "synthetic" in str(probed["format"]["tags"]).lower()


def test_a_variable_rate_keeps_its_times(source_path, short_driver, system_ffmpeg):
    uneven = ffmpeg.input(str(short_driver)).video.filter("select", "lt(mod(n,7),4)")
    driver = system_ffmpeg.make("uneven.mp4", uneven, vsync="vfr")
    animate(source_path, driver, "-o", "out.mp4")
    assert system_ffmpeg.times(Path("out.mp4")) == pytest.approx(system_ffmpeg.times(driver), abs=1e-3)


def test_a_motion_file_drives_as_its_video_does(source_path, short_driver):
    assert animate("track", short_driver).exit_code == 0
    animate(source_path, "short.motion.npz")
    animate(source_path, short_driver, "-o", "direct.mp4")
    from_file, direct = read_video(Path("source--short.mp4")), read_video(Path("direct.mp4"))
    assert torch.equal(from_file.times, direct.times)
    assert psnr(from_file.pixels, direct.pixels) > 40


@pytest.mark.parametrize("name", ["source", "source2"])
@pytest.mark.parametrize("mode", ["relative", "absolute"])
def test_a_resaved_copy_gives_the_photo_back(examples, name, mode):
    Image.open(source := examples / f"{name}.jpg").save("copy.jpg", quality=75)
    animate(source, "copy.jpg", "--motion", mode)
    assert psnr(media.read_photo(Path(f"{name}--copy.png")), media.read_photo(source)) >= 45


def test_frames_without_a_face_are_named(source_path):
    picture = portrait(source_path)[0]
    write_video(Path("gaps.mp4"), [picture * 0] * 3 + [picture] * 10 + [picture * 0] + [picture] * 6)
    assert "frames 0-2, 13 " in animate(source_path, "gaps.mp4").stderr
    assert len(read_video(Path("source--gaps.mp4"))) == 20


@pytest.fixture
def bad_files(source_path, driver_path):
    shutil.copy(source_path, "good.jpg")
    shutil.copy(driver_path, "good.mp4")
    for kind in ("jpg", "mp4"):
        whole = Path(f"good.{kind}").read_bytes()
        Path(f"empty.{kind}").touch()
        Path(f"cut.{kind}").write_bytes(whole[: len(whole) // 2])
        Path(f"text.{kind}").write_text("Dear diary,\n" * 50)
    Path("cut.npz").write_bytes((Path(__file__).parent / "data" / "v1.motion.npz").read_bytes()[:5000])
    Image.fromarray(np.full((200, 300, 3), 120, np.uint8)).save("wall.png")
    write_video(Path("wall.mp4"), [torch.full((64, 64, 3), 120, dtype=torch.uint8)] * 10)


@pytest.mark.parametrize(
    ("arguments", "culprit", "cause"),
    [
        ("missing.jpg good.mp4", "missing.jpg", "does not exist"),
        ("good.jpg missing.mp4", "missing.mp4", "does not exist"),
        ("empty.jpg good.mp4", "empty.jpg", "is empty"),
        ("good.jpg empty.mp4", "empty.mp4", "is empty"),
        ("cut.jpg good.mp4", "cut.jpg", "truncated"),
        ("good.jpg cut.mp4", "cut.mp4", "truncated"),
        ("good.jpg cut.npz", "cut.npz", "incomplete"),
        ("text.jpg good.mp4", "text.jpg", "is not a"),
        ("good.jpg text.mp4", "text.mp4", "is not a"),
        ("cut.mp4 good.jpg", "cut.mp4", "truncated"),
        ("wall.mp4 good.jpg", "wall.mp4", "no face"),
        ("good.mp4 --preset nod", "good.mp4", "needs a photo"),
        ("sample good.mp4", "good.mp4", "is not a photo"),
        ("good.jpg good.mp4 --start 99", "good.mp4", "--start"),
        ("good.jpg good.mp4 --face 2", "good.jpg", "fewer than 2"),
        ("good.jpg good.mp4 --background grean", "grean", "neither a colour"),
        ("good.jpg good.mp4 --background transparent -o out.mp4", "out.mp4", "transparent"),
        ("good.jpg good.jpg --background wall.png -o wall.png --overwrite", "wall.png", "also an input"),
        ("good.jpg good.mp4 --codec prores -o out.mp4", "out.mp4", ".mov"),
        ("good.jpg good.mp4 -o . --overwrite", ".", "in use"),
        ("wall.png good.mp4", "wall.png", "no face"),
        ("good.jpg wall.png", "wall.png", "no face"),
        ("good.jpg wall.mp4", "wall.mp4", "no face"),
        ("track wall.mp4", "wall.mp4", "no face"),
        ("good.jpg good.mp4 --weights text.jpg", "text.jpg", "weights"),
        ("good.jpg good.mp4 -o nowhere/out.mp4", "out.mp4", "cannot be written"),
        ("good.jpg good.mp4 -o out.png", "out.png", "format"),
        ("good.jpg good.mp4 -o wall.mp4", "wall.mp4", "already exists"),
        ("good.jpg good.mp4 -o good.mp4 --overwrite", "good.mp4", "also an input"),
        ("good.jpg wall.png -o good.jpg --overwrite", "good.jpg", "also an input"),
        ("good.jpg wall.mp4 -o cut.mp4 --overwrite", "wall.mp4", "no face"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(bad_files, arguments, culprit, cause):
    before = contents()
    result = animate(*arguments.split())
    (message,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert culprit in message
    assert cause in message
    assert contents() == before


@pytest.mark.parametrize(
    "job",
    [
        "a.jpg a.jpg",
        "a.jpg a.jpg --remix mouth=a.jpg",
        "edit a.jpg",
        "sample a.jpg",
        "live a.jpg --camera b.mp4 --no-window --stats s.json",
        "remix a.jpg --part mouth=a.jpg",
        "parse a.jpg",
        "genes a.jpg",
        "aus b.mp4",
        "report b.mp4 b.mp4",
    ],
)
def test_weights_of_the_wrong_kind_give_one_message(source_path, short_driver, job):
    shutil.copy(source_path, "a.jpg"), shutil.copy(short_driver, "b.mp4")
    torch.save({"weight": torch.ones(2)}, "pickled.pt")
    for weights in (
        Path(__file__).parent / "data" / "v1.safetensors",
        store.SHIPPED / "face.safetensors",
        "pickled.pt",
    ):
        result = animate(*job.split(), "--weights", weights)
        (message,) = result.stderr.splitlines()
        assert result.exit_code == 1 and str(weights) in message and "`animate train" in message


def test_a_wrong_call_exits_with_2(source_path):
    assert animate("--crop").exit_code == 2
    assert animate(source_path, source_path, "--renderer", "best").exit_code == 2


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_nothing(source_path, driver_path, interruption):
    command = [sys.executable, "-m", "animator", source_path, driver_path]
    # A test run that was started in the background ignores SIGINT or SIGHUP, and its children would too.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(interruption, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(size > 1000 for size in written_sizes()):
            time.sleep(0.05)
        process.send_signal(interruption)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "Traceback" not in errors
    assert not contents()


def written_sizes():
    for path in Path().iterdir():
        try:
            yield path.stat().st_size
        except FileNotFoundError:  # the trial file that tests the folder
            continue


def test_help_loads_no_heavy_library():
    report = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "animator", "-h"], capture_output=True, text=True
    )
    assert "--renderer" in report.stdout
    imported = {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "cv2", "av", "numba"}


@pytest.mark.slow
def test_pygame_is_loaded_only_for_a_window(source_path, short_driver):
    job = ["live", source_path, "--camera", short_driver, "--no-window", "--stats", "s.json"]
    command = [sys.executable, "-X", "importtime", "-m", "animator", *job]
    report = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "cv2" in report.stderr and "pygame" not in report.stderr


def run_after(preparation, *arguments):
    """The command, in a process that first runs some code."""
    script = f"{textwrap.dedent(preparation)}\nfrom animator.cli.main import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)


def test_brackets_in_a_name_are_no_pattern_on_windows():
    for name in ("take[1].mp4", "take1.mp4"):
        Path(name).touch()
    as_windows = "import click, os, types; click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})"
    assert "take[1].mp4 is empty" in run_after(as_windows, "track", "take[1].mp4").stderr


@pytest.mark.parametrize(("before", "printed"), [("SIG_DFL", "cleaned\n"), ("SIG_IGN", "went on\ncleaned\n")])
def test_a_second_hang_up_lets_the_cleaning_finish_and_nohup_is_obeyed(before, printed):
    job = f"""
        import animator, signal
        signal.signal(signal.SIGHUP, signal.{before})
        def track(*_, **__):
            try:
                signal.raise_signal(signal.SIGHUP)
                print("went on")
            finally:
                signal.raise_signal(signal.SIGHUP)
                print("cleaned")
        animator.track = track
    """
    assert run_after(job, "track", "a.mp4").stdout == printed


def test_closing_a_windows_console_cleans_up_before_the_process_is_ended():
    # Windows calls the handlers in a new thread, and ends the process as soon as they return.
    job = """
        import animator, click, ctypes, os, rich.progress, signal, sys, threading, time, types
        signal.signal(signal.SIGINT, signal.default_int_handler)
        handlers, ctypes.WINFUNCTYPE = [], ctypes.CFUNCTYPE
        kernel = types.SimpleNamespace(SetConsoleCtrlHandler=lambda handler, add: handlers.append(handler))
        sys.platform, ctypes.windll = "win32", types.SimpleNamespace(kernel32=kernel)
        def close_console():
            any(handler(2) for handler in handlers)
            os._exit(3)
        def track(*_, **__):
            try:
                threading.Thread(target=close_console, daemon=True).start()
                while True:
                    time.sleep(0.01)
            finally:
                print("cleaned", flush=True)
        animator.track = track
    """
    assert run_after(job, "track", "a.mp4").stdout == "cleaned\n"


def test_running_out_of_memory_in_a_photo_does_not_suggest_size(monkeypatch, source_path):
    def too_large(*_, **__):
        raise MemoryError

    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", too_large)
    result = animate("edit", source_path, "--size", 256)
    assert result.exit_code == 1 and "smaller cop" in result.stderr and "--size" not in result.stderr
