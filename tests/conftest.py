"""The example files, and the system's FFmpeg as a second opinion on ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import ffmpeg
import numpy as np
import pytest

# As the command does, and before torch loads: spinning threads make the tests crawl on busy cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

ROOT = Path(__file__).resolve().parent.parent
SHORT_DRIVER_SECONDS = 1.5


@pytest.fixture(scope="session")
def examples() -> Path:
    folder = ROOT / "examples"
    if not all((folder / name).exists() for name in ("source.jpg", "source2.jpg", "driver.mp4")):
        subprocess.run([sys.executable, ROOT / "tools" / "fetch_examples.py"], check=True)
    return folder


@pytest.fixture(scope="session")
def source_path(examples: Path) -> Path:
    return examples / "source.jpg"


@pytest.fixture(scope="session")
def source2_path(examples: Path) -> Path:
    return examples / "source2.jpg"


@pytest.fixture(scope="session")
def driver_path(examples: Path) -> Path:
    return examples / "driver.mp4"


@pytest.fixture(scope="session")
def long_haired_path(driver_path: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The driver's first frame."""
    path = tmp_path_factory.mktemp("long_haired") / "long.png"
    with av.open(driver_path) as source:
        next(source.decode(video=0)).to_image().save(path)
    return path


@pytest.fixture(scope="session")
def short_driver(driver_path: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The driver's first 36 frames, with their sound."""
    path = tmp_path_factory.mktemp("short_driver") / "short.mp4"
    with av.open(driver_path) as source, av.open(path, "w") as output:
        picture, sound = source.streams.video[0], source.streams.audio[0]
        size = {"width": picture.codec_context.width, "height": picture.codec_context.height}
        video = output.add_stream("libx264", picture.average_rate, {"crf": "16"}, **size)
        audio = output.add_stream("aac", sound.codec_context.sample_rate)
        for frame in source.decode(picture, sound):
            if frame.time < SHORT_DRIVER_SECONDS:
                output.mux((video if isinstance(frame, av.VideoFrame) else audio).encode(frame))
        output.mux(video.encode(None) + audio.encode(None))
    return path


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class SystemFfmpeg:
    """Makes and inspects files without the product's code or its copy of FFmpeg."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def make(self, name: str, *sources, **options) -> Path:
        """Encode lavfi descriptions, files or ffmpeg-python streams, with the given output options."""
        path = self.folder / name
        streams = [self._input(source) for source in sources]
        ffmpeg.output(*streams, f"file:{path}", **options).run(quiet=True)
        return path

    def probe(self, path: Path) -> dict:
        return ffmpeg.probe(f"file:{path}")

    def times(self, path: Path) -> np.ndarray:
        frames = ffmpeg.probe(f"file:{path}", select_streams="v:0", show_frames=None)["frames"]
        return np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])

    def pixels(self, path: Path, width: int, height: int) -> np.ndarray:
        """(frames, height, width, 3), as displayed."""
        exact = "bilinear+accurate_rnd+full_chroma_int"
        data = self._pipe(path, format="rawvideo", pix_fmt="rgb24", vsync="passthrough", sws_flags=exact)
        return np.frombuffer(data, np.uint8).reshape(-1, height, width, 3)

    def sound(self, path: Path) -> np.ndarray:
        """Mono samples at 48 kHz, from time 0 on the file's own clock."""
        placed = "aresample=48000:async=1:first_pts=0:min_hard_comp=0.002"
        return np.frombuffer(self._pipe(path, format="f32le", ac=1, af=placed, copyts=None), np.float32)

    def _pipe(self, path: Path, **options) -> bytes:
        return self._input(path).output("pipe:", **options).run(quiet=True)[0]

    @staticmethod
    def _input(source):
        if isinstance(source, str):
            return ffmpeg.input(source, format="lavfi")
        return ffmpeg.input(f"file:{source}") if isinstance(source, Path) else source


@pytest.fixture
def system_ffmpeg(tmp_path: Path) -> SystemFfmpeg:
    if not (shutil.which("ffmpeg") and shutil.which("ffprobe")):
        pytest.skip("needs ffmpeg and ffprobe on PATH")
    return SystemFfmpeg(tmp_path)
