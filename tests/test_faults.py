"""Failures in every stage, signals, a full disk, limits and the first run's download."""

import copy
import http.server
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from faces import CPU, animate

import animator
from animator import media
from animator.models import mediapipe
from animator.runtime import downloads
from animator.runtime.pipeline import Pipeline
from animator.sources import opening

EARLIER = b"an earlier result"
JOBS = {  # with the name that each writes, and its stages
    "source.jpg driver.mp4": ("out.mp4", "decode plan track warp paint"),
    "source.jpg driver.mp4 --crop": ("out.gif", "paint"),
    "driver.mp4 source.jpg": ("out.webm", "frame prepare render"),
    "track driver.mp4": ("out.npz", "decode track"),
    "aus driver.mp4": ("out.csv", "read"),
    "remix driver.mp4 --part hair,nose=source.jpg": ("out.mov", "parse transform carry reshape"),
}
STILLS = {
    "edit source.jpg --smile 1": "out.png",
    "sample source.jpg": "out.jpg",
    "parse source.jpg": "out.png",
    "genes source.jpg": "out.npz",
    "remix source.jpg --part nose=source.jpg": "out.png",
}


@pytest.fixture(autouse=True)
def folder(in_tmp_path, source_path, short_driver):
    shutil.copy(source_path, "source.jpg")
    shutil.copy(short_driver, "driver.mp4")


def assert_only_the_earlier(output):
    assert {path.name for path in Path().iterdir()} == {"source.jpg", "driver.mp4", output}
    assert Path(output).read_bytes() == EARLIER
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("animator-")]


@pytest.mark.parametrize(
    ("job", "failing"), [(job, stage) for job, (_, stages) in JOBS.items() for stage in stages.split()]
)
def test_a_failure_in_any_stage_leaves_the_earlier_output(monkeypatch, job, failing):
    def broken(items):
        yield next(iter(items))
        raise MemoryError

    stage, output = Pipeline.stage, JOBS[job][0]
    monkeypatch.setattr(
        Pipeline, "stage", lambda self, name, items: stage(self, name, broken(items) if name == failing else items)
    )
    Path(output).write_bytes(EARLIER)
    finished = animate(*job.split(), "-o", output, "--overwrite")
    assert finished.exit_code == 1 and "Memory ran out" in finished.stderr
    assert_only_the_earlier(output)


@pytest.mark.parametrize(("job", "output"), [*((job, output) for job, (output, _) in JOBS.items()), *STILLS.items()])
def test_a_full_disk_leaves_the_earlier_output(job, output):
    Path(output).write_bytes(EARLIER)
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    animator.Animator("source.jpg").edit(mouth=1)  # so that the caches are written already
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        finished = animate(*job.split(), "-o", output, "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert finished.exit_code == 1 and output in finished.stderr and "Free some space" in finished.stderr
    assert_only_the_earlier(output)


@pytest.mark.parametrize(
    ("job", "sent"),
    [
        ("source.jpg driver.mp4", signal.SIGKILL),
        ("track driver.mp4", signal.SIGTERM),
        ("remix driver.mp4 --part hair,nose=source.jpg", signal.SIGTERM),
    ],
)
def test_a_signal_leaves_the_earlier_output(driver_path, job, sent):
    shutil.copy(driver_path, "driver.mp4")
    Path(output := JOBS[job][0]).write_bytes(EARLIER)
    with subprocess.Popen(
        [sys.executable, "-m", "animator", *job.split(), "-o", output, "--overwrite"], stderr=subprocess.PIPE
    ) as process:
        seen = 0
        while process.poll() is None and seen < 3:  # more than the moment of the trial file
            seen += bool(list(Path().glob(".animator-*")))
            time.sleep(0.05)
        process.send_signal(sent)
        assert b"Traceback" not in process.communicate(timeout=300)[1] and process.returncode != 0
    for partial in Path().glob(".animator-*.partial.*") if sent == signal.SIGKILL else ():
        partial.unlink()
    assert_only_the_earlier(output)


def test_an_interruption_inside_a_callback_is_not_lost():
    program = "\n".join(
        [
            "import ctypes, signal, time",
            "from animator.cli.signals import interrupt_on_stop",
            "interrupt_on_stop()",
            "try:",
            "    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()",
            "    [time.sleep(0.1) for _ in range(200)]",
            "except KeyboardInterrupt:",
            "    print('stopped')",
        ]
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.stdout.strip(), run.stderr) == ("stopped", "")


def huge_png(path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", 60_000, 60_000, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


def sparse(path, size):
    with path.open("wb") as file:
        file.write(b"time,smile\n")
        file.truncate(size)


def endless_motion(path):
    np.savez(path, motion_version=1)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("times.npy", "w") as member,
    ):
        for _ in range(17):
            member.write(bytes(10_000_000))


def test_past_a_limit_the_refusal_is_quick_and_takes_little_memory(system_ffmpeg):
    huge_png(Path("huge.png"))
    Path("huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n" + bytes(100))
    system_ffmpeg.make("stretched.mkv", "color=size=640x480:duration=0.1,setsar=r=1000:max=1000")
    system_ffmpeg.make("quick.mp4", "color=size=64x64:rate=5000:duration=0.01")
    sparse(Path("huge.csv"), 3_000_000_000)
    sparse(Path("line.csv"), 1_000_000_000)
    endless_motion(Path("long.npz"))
    Path("jobs.csv").write_text("source,driver\n" + "a.jpg,b.mp4\n" * 100_001)
    causes = {
        "parse huge.png": "178 million pixels",
        "source.jpg huge.y4m": "100 million pixels a frame",
        "aus stretched.mkv": "100 million pixels a frame",
        "track quick.mp4": "2000 frames a second",
        "edit source.jpg --keyframes huge.csv": "larger than 2000 MB",
        "edit source.jpg --keyframes line.csv": "past a million characters",
        "edit source.jpg --landmarks line.csv": "larger than 10 MB",
        "source.jpg long.npz": "20,000,000 frames",
        "batch jobs.csv -o out": "100,000 jobs",
    }
    script = """import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
from click.testing import CliRunner
from animator.cli.main import commands
for job in sys.argv[1:]: print(repr(CliRunner().invoke(commands, job.split()).stderr))"""
    lean = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    finished = subprocess.run(
        [sys.executable, "-c", script, *causes], capture_output=True, text=True, timeout=300, env=lean
    )
    for cause, message in zip(causes.values(), finished.stdout.splitlines(), strict=True):
        assert cause in message


def test_too_many_faces_are_refused(monkeypatch):
    media.write_photo(Path("pair.png"), media.read_photo(Path("source.jpg")).repeat(1, 2, 1))
    monkeypatch.setattr(opening, "MOST_FACES", 1)
    assert "shows 2 faces, and at most 1" in animate("edit", "pair.png", "--face", "all").stderr


class Planted:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_file_that_is_read_can_run_code():
    planted = np.array([Planted()])
    np.savez("take.npz", motion_version=planted, genes_version=planted)
    Path("weights.safetensors").write_bytes(planted.dumps())
    for job in (
        "source.jpg take.npz",
        "remix source.jpg --part nose=take.npz",
        "edit source.jpg --weights weights.safetensors",
        "aus driver.mp4 --weights weights.safetensors",
    ):
        assert animate(*job.split()).exit_code == 1
    assert not Path("ran").exists()


class TestTheFirstRun:
    @pytest.fixture(scope="class")
    @classmethod
    def wheel(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("wheel")
        subprocess.run(
            [sys.executable, "-m", *downloads.download_command("mediapipe==0.10.21").split(), "-q"],
            cwd=folder,
            check=True,
        )
        return next(folder.iterdir())

    @pytest.fixture
    def index(self, wheel, monkeypatch):
        """A package index on this machine, which can hang up part of the way through."""

        class Index(http.server.BaseHTTPRequestHandler):
            cuts_off, data = False, wheel.read_bytes()

            def do_GET(self):
                is_wheel = self.path.endswith(".whl")
                body = self.data if is_wheel else f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body[:100_000] if self.cuts_off else body)

            def log_message(self, *words):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            settings = {
                "PIP_INDEX_URL": f"http://127.0.0.1:{server.server_port}",
                "PIP_EXTRA_INDEX_URL": "",
                "PIP_CONFIG_FILE": os.devnull,
            }
            for name, value in (
                settings
                | {"PIP_NO_CACHE_DIR": "1", "NO_PROXY": "127.0.0.1", "ANIMATOR_MODELS": str(Path("cache").absolute())}
            ).items():
                monkeypatch.setenv(name, value)
            yield Index
            server.shutdown()

    def test_it_survives_being_cut_off_and_a_damaged_cache(self, index):
        index.cuts_off = True
        with pytest.raises(animator.AnimatorError, match="put the wheel in"):
            mediapipe.load_mediapipe.__wrapped__(CPU)
        assert not list(Path("cache").iterdir())
        index.cuts_off = False
        sound = copy.deepcopy(mediapipe.load_mediapipe.__wrapped__(CPU).mesh.state_dict())
        (cache,) = Path("cache").iterdir()
        data = cache.read_bytes()
        for damaged in (data[:-99], data[:-5000] + bytes(1000) + data[-4000:]):
            cache.write_bytes(damaged)
            assert all(
                value.equal(sound[name])
                for name, value in mediapipe.load_mediapipe.__wrapped__(CPU).mesh.state_dict().items()
            )
            assert cache.read_bytes()[-6000:] == data[-6000:]

    def test_two_at_once(self, index):
        runs = [
            subprocess.Popen([sys.executable, "-m", "animator", "genes", "source.jpg", "-o", f"{n}.npz"])
            for n in range(2)
        ]
        assert [run.wait(120) for run in runs] == [0, 0]
        assert len(list(Path("cache").glob("*.*"))) == 1 and not list(Path("cache").rglob(".*"))  # no partial file

    def test_a_wheel_put_there_by_hand_needs_no_network(self, index, wheel):
        index.cuts_off = True
        Path("cache").mkdir()
        shutil.copy(wheel, "cache")
        assert mediapipe.load_mediapipe.__wrapped__(CPU).triangles.shape == (852, 3)
